package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// Azure may echo a part of a secret, so any run of this many of its bytes goes.
	secretWindow = 12
	// A secret shorter than this cannot be told from ordinary text.
	shortestSecret = 4
	// shortestToken is the length of the ID of a kubeadm token.
	shortestToken = 6
)

// findEchoes calls hide for each run of the text that is one of the spellings, or a part of one.
func findEchoes(text string, spellings []string, hide func(from, to int)) {
	// The text is short and secrets may be long, so it is the text that is indexed.
	runs := map[int]map[string][]int{}
	for _, spelling := range spellings {
		width := min(len(spelling), secretWindow)
		if runs[width] == nil {
			runs[width] = map[string][]int{}
			for at := 0; at+width <= len(text); at++ {
				runs[width][text[at:at+width]] = append(runs[width][text[at:at+width]], at)
			}
		}
		unseen := runs[width]
		for i := 0; i+width <= len(spelling); i++ {
			if places, found := unseen[spelling[i:i+width]]; found {
				for _, at := range places {
					hide(at, at+width)
				}
				delete(unseen, spelling[i:i+width])
			}
		}
	}
}

// spellings lists the forms in which the secrets can stand in a view of a text.
func spellings(secrets []string) (all []string) {
	for _, secret := range slices.Compact(slices.Sorted(slices.Values(secrets))) {
		if len(secret) < shortestSecret {
			continue
		}
		short := slices.DeleteFunc(tokensOf(secret), func(token string) bool { return len(token) >= secretWindow })
		for _, part := range append(short, secret) {
			// What looks like an escape in a secret is undone along with the real ones.
			for _, v := range views(part) {
				all = append(all, v.text)
			}
			digits := hex.EncodeToString([]byte(part))
			all = append(append(all, digits, strings.ToUpper(digits)), inBase64(part)...)
		}
	}
	return slices.DeleteFunc(all, func(spelling string) bool { return len(spelling) < shortestSecret })
}

// inBase64 spells a secret alone, and at each alignment that it can have inside a longer text.
func inBase64(secret string) []string {
	all := []string{base64.StdEncoding.EncodeToString([]byte(secret))}
	for shift := range 3 {
		whole := []byte(secret[shift : len(secret)-(len(secret)-shift)%3])
		if len(whole) > 3 {
			all = append(all, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
		}
	}
	return all
}

var (
	field       = regexp.MustCompile(`[^\s"'=:,;()\[\]{}/]+`)
	plainWords  = regexp.MustCompile(`^[\pL_.-]*$|^[\d.-]*$`)
	assignments = regexp.MustCompile(`(?i)(?:(?:pass|pwd|secret|token|key)\w*["']?[ \t]*[=:]|--[\w-]*(?:password|secret|token|key) )[ \t]*["']?([^\s"',;]+)`)
)

// tokensOf returns the words of a script that could be credentials: those that are neither
// plain words nor numbers, and those that are assigned to a name such as token.
func tokensOf(script string) (tokens []string) {
	for _, word := range field.FindAllString(script, -1) {
		if !plainWords.MatchString(word) && strings.ContainsFunc(word, unicode.IsLetter) {
			tokens = append(append(tokens, word), strings.Split(word, ".")...)
		}
	}
	for _, match := range assignments.FindAllStringSubmatch(script, -1) {
		tokens = append(append(tokens, match[1]), strings.Split(match[1], ".")...)
	}
	slices.Sort(tokens)
	return slices.DeleteFunc(slices.Compact(tokens), func(token string) bool { return len(token) < shortestToken })
}
