package revision

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/names"
)

// Notes are what a pool must know even if its Status is lost and its lists lag. A set has no
// tag to spare, so they follow the hashes in [TagModel]:
//
//	<fixed>.<model>;<sibling>,<sibling>;<time>:<digest><digest>,<time>:*
type Notes struct {
	// Siblings are the names of the pool's other sets.
	Siblings []string
	// named dates the names that were given for removal, by digest.
	named map[string]time.Time
}

const (
	namedDigest  = 4
	everyName    = "*"
	noteFields   = ";"
	noteElements = ","
)

// ReadNotes returns the notes in a set's tags. What is damaged is left out.
func ReadNotes(tags cloud.Tags) Notes {
	fields := append(strings.SplitN(tags.Get(TagModel), noteFields, 3), "", "")
	n := Notes{Siblings: strings.FieldsFunc(fields[1], func(r rune) bool { return r == ',' }), named: map[string]time.Time{}}
	for group := range strings.SplitSeq(fields[2], noteElements) {
		at, digests, _ := strings.Cut(group, ":")
		nanos, err := strconv.ParseInt(at, 36, 64)
		for ; err == nil && digests != ""; digests = digests[min(len(digests), namedDigest):] {
			n.named[digests[:min(len(digests), namedDigest)]] = time.Unix(0, nanos).UTC()
		}
	}
	return n
}

// Named returns the birth of the newest machine at the time when a name was first given.
func (n Notes) Named(name string) (at time.Time, found bool) {
	if len(n.named) == 0 {
		return time.Time{}, false
	}
	if at, found = n.named[names.Hash(namedDigest, name)]; !found {
		at, found = n.named[everyName]
	}
	return at, found
}

// Lists reports whether a name has an entry of its own.
func (n Notes) Lists(name string) bool {
	if len(n.named) == 0 {
		return false
	}
	_, found := n.named[names.Hash(namedDigest, name)]
	return found
}

// IsWithin reports whether other has an entry for each name that these notes have one for.
func (n Notes) IsWithin(other Notes) bool {
	for digest := range n.named {
		if _, found := other.named[digest]; !found {
			return false
		}
	}
	return true
}

// WithNotes returns tags that record these siblings and the dates of these names. Names for which
// there is no room share the earliest of their dates, which errs toward removing nobody.
func WithNotes(tags cloud.Tags, siblings []string, named map[string]time.Time) cloud.Tags {
	stamp, _, _ := strings.Cut(tags.Get(TagModel), noteFields)
	if stamp == "" {
		return tags
	}
	const roomForRest = len(",0000000000000:*")
	text := stamp + noteFields
	for _, name := range slices.Sorted(slices.Values(siblings)) {
		if len(text)+len(name)+1+roomForRest < maxTagValue {
			text += name + noteElements
		}
	}
	text = strings.TrimSuffix(text, noteElements) + noteFields

	newestFirst := slices.SortedFunc(maps.Keys(named), func(a, b string) int {
		if order := named[b].Compare(named[a]); order != 0 {
			return order
		}
		return strings.Compare(a, b)
	})
	heading := func(name string) string { return noteElements + strconv.FormatInt(named[name].UnixNano(), 36) + ":" }
	for i, name := range newestFirst {
		entry := names.Hash(namedDigest, name)
		if i == 0 || !named[name].Equal(named[newestFirst[i-1]]) {
			entry = heading(name) + entry
		}
		if len(text)+len(entry)+roomForRest > maxTagValue {
			text += heading(newestFirst[len(newestFirst)-1]) + everyName
			break
		}
		text += entry
	}
	text = strings.TrimRight(strings.Replace(text, noteFields+noteElements, noteFields, 1), noteFields)
	if text == tags.Get(TagModel) {
		return tags
	}
	return tags.With(cloud.Tags{TagModel: text})
}
