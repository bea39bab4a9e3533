// Package scrub takes secrets out of text that Azure sends, which may echo a request or
// the output of a bootstrap script.
//
// A secret that has been rotated is no longer known, so matching is only one of three
// defences. What a guest printed is withheld whole, and what has the shape of a
// credential goes wherever it stands.
package scrub

import (
	"errors"
	"strings"

	"github.com/azpool/azpool/cloud"
)

const (
	// MaxBytes is how much of a text is kept.
	MaxBytes = 2048
	// maxRead lets a secret be recognized that starts before the cut and ends after it.
	maxRead = 2 * MaxBytes

	redacted = "[redacted]"
)

// Text bounds a text from outside, and takes out of it the secrets and whatever has the
// shape of one.
func Text(text string, secrets []string) string {
	read := text[:min(len(text), maxRead)]
	hidden := make([]bool, len(read))
	known := spellings(secrets)
	for _, v := range views(read) {
		hide := func(from, to int) {
			for i := v.origin[from]; i < v.origin[to]; i++ {
				hidden[i] = true
			}
		}
		findEchoes(v.text, known, hide)
		findCredentials(v.text, hide)
	}
	var clean strings.Builder
	for i := range min(len(read), MaxBytes) {
		if !hidden[i] {
			clean.WriteByte(read[i])
		} else if i == 0 || !hidden[i-1] {
			clean.WriteString(redacted)
		}
	}
	if len(text) > MaxBytes {
		clean.WriteString("...")
	}
	return strings.ToValidUTF8(clean.String(), "")
}

// Message is [Text] for the message of an ARM code, less what a guest printed.
func Message(code, message string, secrets []string) string {
	return Text(WithoutGuestOutput(code, message), secrets)
}

// Error returns a copy of a failure whose message holds no guest's output and none of the
// templates' secrets.
func Error(failure *cloud.Error, templates ...cloud.Template) *cloud.Error {
	if failure == nil {
		return nil
	}
	clean := *failure
	clean.Message = Message(failure.Code, failure.Message, secretsOf(templates))
	return &clean
}

// Any is [Error] for an error that may wrap a failure. It returns err itself if there is
// nothing to take out.
func Any(err error, templates ...cloud.Template) error {
	if failure, ok := errors.AsType[*cloud.Error](err); ok && failure != nil {
		if clean := Error(failure, templates...); clean.Message != failure.Message {
			return clean
		}
	}
	return err
}
