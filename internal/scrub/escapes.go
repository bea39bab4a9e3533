package scrub

import (
	"encoding/json"
	"html"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// maxEscapings covers a request that is quoted in an error that is quoted in another.
const maxEscapings = 3

var escape = regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[[:xdigit:]]{4}|\\u[[:xdigit:]]{4}|\\x[[:xdigit:]]{2}|\\[nrtbf"'/\\]|%[[:xdigit:]]{2}|&#?\w{2,8};|\+`)

// view is a text with some layers of escapes undone.
type view struct {
	text string
	// origin has the offset in the original of each byte, and of the end.
	origin []int
}

// views returns a text as it is, and then with one more layer of JSON, URL and XML escapes
// undone each time. Encoders differ in what they escape, so to decode finds more than to encode.
func views(text string) []view {
	all := []view{{text, make([]int, len(text)+1)}}
	for i := range all[0].origin {
		all[0].origin[i] = i
	}
	for range maxEscapings {
		last := all[len(all)-1]
		next := last.unescaped()
		if next.text == last.text {
			break
		}
		all = append(all, next)
	}
	return all
}

func (v view) unescaped() view {
	var (
		text   strings.Builder
		origin []int
		done   int
	)
	for _, at := range escape.FindAllStringIndex(v.text, -1) {
		escaped := v.text[at[0]:at[1]]
		plain := unescape(escaped)
		if plain == escaped {
			continue
		}
		text.WriteString(v.text[done:at[0]] + plain)
		origin = append(origin, v.origin[done:at[0]]...)
		for range len(plain) {
			origin = append(origin, v.origin[at[0]])
		}
		done = at[1]
	}
	return view{text.String() + v.text[done:], append(origin, v.origin[done:]...)}
}

func unescape(escaped string) string {
	plain := escaped
	switch escaped[0] {
	case '&':
		plain = html.UnescapeString(escaped)
	case '%', '+':
		plain, _ = url.QueryUnescape(escaped) // The pattern admits only valid ones.
	default:
		if json.Unmarshal([]byte(`"`+escaped+`"`), &plain) != nil {
			r, _, _, _ := strconv.UnquoteChar(escaped, '\'') // \' and \x41 are left.
			plain = string([]byte{byte(r)})
		}
	}
	return plain
}
