package scrub

import (
	"regexp"
	"slices"
	"strings"
)

const withheld = "[guest output withheld]"

var (
	// guestCode matches the failures that a guest reports and Azure relays.
	guestCode = regexp.MustCompile(`(?i)extension|OSProvisioning|VMAgent|VMApplication|RunCommand|CloudInit|Bootstrap|\bCSE`)
	// relayed matches where the message of another code starts to quote such a failure.
	relayed = regexp.MustCompile(`(?i)VM has reported a failure|\bOS ?Provisioning (?:for|failed)|\bCSE (?:failed|error)|\bError message:`)
	// guestSign matches what only a guest's output has, wherever that began.
	guestSign = regexp.MustCompile(`(?i)\bstd(?:out|err)\b|\bcloud-init[:\[]|\bcloud-init (?:\w+ )?(?:fail|error|exit|output|report)|\bexit (?:status|code)\b`)
	// alreadyWithheld is no such sign. A backend and its caller both clean a message.
	alreadyWithheld = regexp.MustCompile(regexp.QuoteMeta(withheld) + ` \(exit status \d+\)`)

	// phrase is a word, a label with the name that Azure quotes after it, or a link to help.
	phrase     = regexp.MustCompile(`^[\s(]*(?:(?:VM|extension|handler|publisher|type|application) '[\w.-]{1,80}'|` + helpLink.String() + `|([A-Za-z]+))[).,]*(?::|\s|$)`)
	helpLink   = regexp.MustCompile(`https://aka\.ms/[A-Za-z/-]{1,60}\b`)
	exitStatus = regexp.MustCompile(`(?i)\bexit (?:status|code)[ =:]{1,2}(\d{1,3})\b`)
)

// vocabulary has the words with which Azure explains a guest's failure. The list is closed,
// so no secret can be spelled with it.
var vocabulary = strings.Fields(`a additional after again agent allotted also an and application are at available be because
	become been before being boot but by can cannot check complete completed configuration connections correctly could cse
	currently deployment details did due during enable encountered ensure error errors establish execute extension extensions
	fail failed failure finish first for from generalized guest handler has have healthy however if image in information install
	instructions internal invalid is it its last later linux long make may message more multiple no node not occurred of on
	operation or os other out outbound please power prepared processing properly provision provisioned provisioning ready refer
	remediation reported retry run running see start state status still storage succeeded successfully sure take taken that the this
	time timed timeout to too troubleshooting try up verify visit vm vms was were when which while will windows with within`)

// WithoutGuestOutput keeps Azure's explanation of a failure, and of what came from inside a
// guest only the exit status. A guest may print any secret that it was ever given, in any form.
func WithoutGuestOutput(code, message string) string {
	start, sign := 0, guestSign.FindStringIndex(alreadyWithheld.ReplaceAllString(message, ""))
	switch quote := relayed.FindStringIndex(message); {
	case guestCode.MatchString(code):
	case quote != nil && (sign == nil || quote[0] < sign[0]):
		start = quote[0]
	case sign == nil:
		return message
	}
	end := start + explanation(message[start:])
	output := message[end:]
	if strings.TrimSpace(output) == "" {
		return message
	}
	clean := strings.TrimSpace(strings.TrimSpace(message[:end]) + " " + withheld)
	if status := exitStatus.FindStringSubmatch(output); status != nil {
		clean += " (exit status " + status[1] + ")"
	}
	if link := helpLink.FindString(output); link != "" {
		clean += " See " + link
	}
	return clean
}

// explanation returns how many bytes at the start of a message are Azure's own words. A colon
// ends them, since what follows one is quoted.
func explanation(message string) (length int) {
	for length < MaxBytes && !strings.HasSuffix(message[:length], ":") {
		next := phrase.FindStringSubmatch(message[length:])
		if next == nil || next[1] != "" && !slices.Contains(vocabulary, strings.ToLower(next[1])) {
			break
		}
		length += len(next[0])
	}
	return length
}
