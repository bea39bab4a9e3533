//go:build recordings

package armsim_test

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/azpool/azpool/internal/recordings"
)

// tally compares replies, and counts what it compared and what it let pass.
type tally struct {
	*testing.T
	exchanges, fields int
	// gaps and excuses count uses by reason.
	gaps, excuses map[string]int
	// differences holds an example of each one that no gap covers.
	differences map[string]string
}

func newTally(t *testing.T) *tally {
	return &tally{T: t, gaps: map[string]int{}, excuses: map[string]int{}, differences: map[string]string{}}
}

func (t *tally) excused(e, origin recordings.Exchange) bool {
	for reason, applies := range excuses {
		if applies(e, origin) {
			t.excuses[reason]++
			return true
		}
	}
	return false
}

var (
	listKey  = regexp.MustCompile(`^value\[.*?\]\.|\[.*?\]`)
	identity = regexp.MustCompile(`userAssignedIdentities\..*\.`)
	// generated fields must be there, with any value.
	generated = regexp.MustCompile(`(?i)(etag|timeCreated|uniqueId|vmId|resourceGuid|principalId|clientId|Time|exactVersion|message|` +
		`privateIPAddress|ipAddress|internalDomainNameSuffix|nextLink|nodeImageVersion|vmAgentVersion|hyperVGeneration|` +
		`(osDisk|dataDisks\[\d+\])\.(name|managedDisk\.id))$`)
	// modelled items keep their key, so that the gaps about other items miss them.
	modelled    = regexp.MustCompile(`\[(cores|lowprioritycores|vcpus|memorygb|premiumio|ultrassdavailable|ephemeralosdisksupported|acceleratednetworkingenabled)\]`)
	bucketCount = regexp.MustCompile(`;\d+`)
)

// compare requires the recorded status, and each recorded header and field.
func (t *tally) compare(e recordings.Exchange, got answer) {
	t.exchanges++
	if got.status != e.Status {
		t.Errorf("%s: %s got %d, recorded %d: %.300s", e, e.Method, got.status, e.Status, got.body)
		return
	}
	kind := e.Method + " " + kindOf(e.URL) + " "
	for name := range e.Headers {
		if got.header.Get(name) == "" && e.Headers.Get(name) != "0" {
			t.differ(e, kind+"header "+name, e.Headers.Get(name), "")
		}
	}
	// Recorders drop other headers, so only these can be required to be absent.
	for _, name := range []string{"Azure-Asyncoperation", "Location"} {
		if got.header.Get(name) != "" && e.Headers.Get(name) == "" {
			t.differ(e, kind+"extra header "+name, "", got.header.Get(name))
		}
	}
	buckets := func(text string) string {
		return strings.Join(slices.Sorted(strings.SplitSeq(bucketCount.ReplaceAllString(text, ""), ",")), ",")
	}
	const remaining = "x-ms-ratelimit-remaining-resource"
	if want, have := buckets(e.Headers.Get(remaining)), buckets(got.header.Get(remaining)); strings.Contains(want, "Maximum") && want != have {
		t.differ(e, kind+"buckets", want, have)
	}

	want, have := keyed(string(e.Response)), keyed(got.body)
	for path, value := range want {
		t.fields++
		actual, present := have[path]
		isOperationName := path == "name" && strings.Contains(kind, "operations")
		if value == "null" || strings.EqualFold(value, actual) && present || present && (generated.MatchString(path) || isOperationName) {
			continue
		}
		if !modelled.MatchString(path) {
			path = listKey.ReplaceAllString(identity.ReplaceAllString(path, "userAssignedIdentities."), "")
		}
		t.differ(e, kind+path, value, actual)
	}
}

// keyed flattens JSON into paths in which a list's item is known by what names
// it, in lower case, so that neither order nor extra items matter.
func keyed(body string) map[string]string {
	all, renamed := leaves(body), map[string]string{}
	for path, value := range all {
		var position, name string
		for part := range strings.SplitSeq(path, ".") {
			position += part + "."
			if _, err := strconv.Atoi(part); err != nil {
				name += "." + part
				continue
			}
			kind, _, _ := strings.Cut(all[position+"code"], "/")
			key := cmp.Or(all[position[:len(position)-1]], all[position+"lun"], all[position+"instanceId"], all[position+"name"],
				all[position+"name.value"], all[position+"type"], kind, part)
			if name == ".value" {
				key = cmp.Or(all[position+"id"], key)
			}
			name += "[" + strings.ToLower(key) + "]"
		}
		renamed[strings.TrimPrefix(name, ".")] = value
	}
	return renamed
}

// kindOf names a request by the types on its path.
func kindOf(link string) string {
	_, rest, _ := strings.Cut(pathOf(link), "/providers/microsoft.")
	var kinds []string
	for i, segment := range strings.Split(rest, "/") {
		if i%2 == 1 && segment != "locations" || i == 0 && strings.Contains(rest, "operation") {
			kinds = append(kinds, segment)
		}
	}
	return strings.Join(kinds, "/")
}

func (t *tally) differ(e recordings.Exchange, what, want, got string) {
	subject := what + " @" + e.String()
	if got == "" {
		subject += " absent"
	}
	for _, gap := range gaps {
		if gap.pattern.MatchString(subject) {
			t.gaps[gap.reason]++
			return
		}
	}
	t.differences[what] = e.String() + ": recorded " + want[max(0, len(want)-60):] + ", got " + got[max(0, len(got)-60):]
}

func (t *tally) report() {
	for _, what := range slices.Sorted(maps.Keys(t.differences)) {
		t.Errorf("%s: %s", what, t.differences[what])
	}
	t.Logf("compared %d exchanges and %d fields", t.exchanges, t.fields)
	for _, gap := range gaps {
		t.Logf("%5d fields differ: %s", t.gaps[gap.reason], gap.reason)
		if t.gaps[gap.reason] == 0 {
			t.Errorf("this gap has closed: %s", gap.reason)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(excuses)) {
		t.Logf("%5d exchanges not replayed: %s", t.excuses[reason], reason)
	}
}
