package armsim

import (
	"slices"

	"github.com/azpool/azpool/cloud"
)

// Long lists are written by appending to one buffer, from fragments that are
// encoded once. These are the tools for that.

// memoSize bounds a memo at some tens of megabytes.
const memoSize = 1 << 14

// memo keeps encoded resources. It forgets all of them when it is full.
type memo[K comparable, V any] map[K]*V

func (m *memo[K, V]) keep(key K, value *V) {
	if *m == nil || len(*m) >= memoSize {
		*m = memo[K, V]{}
	}
	(*m)[key] = value
}

func appendString(text []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '\\' {
			return append(text, encode(s)...)
		} else if c == '"' {
			return appendQuoted(text, s)
		}
	}
	return append(append(append(text, '"'), s...), '"')
}

// appendQuoted spares the encoder for a Compute ETag, which is in quotes.
func appendQuoted(text []byte, s string) []byte {
	if len(s) < 2 || s[0] != '"' || s[len(s)-1] != '"' || slices.ContainsFunc([]byte(s[1:len(s)-1]), func(c byte) bool { return c < '0' || c > '9' }) {
		return append(text, encode(s)...)
	}
	return append(append(append(text, `"\"`...), s[1:len(s)-1]...), `\""`...)
}

// appendMember appends a comma and a member, unless its value is empty.
func appendMember(text []byte, name, value string) []byte {
	if value == "" {
		return text
	}
	return appendString(append(append(append(text, `,"`...), name...), `":`...), value)
}

// appendTags appends a comma and the tags in order, unless there are none.
func appendTags(text []byte, tags cloud.Tags) []byte {
	if len(tags) == 0 {
		return text
	}
	keys := make([]string, 0, 16)
	for key := range tags {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	text = append(text, `,"tags":{`...)
	for _, key := range keys {
		text = append(appendString(append(appendString(text, key), ':'), tags[key]), ',')
	}
	text[len(text)-1] = '}'
	return text
}

// storedDoc parses a document that this package encoded. A resource that was
// made through the fake has none.
func storedDoc(data []byte) object {
	if doc, err := parseObject(data); err == nil {
		return doc
	}
	return object{}
}

// identify writes the members that every tracked resource has.
func identify(doc object, id cloud.ID, kind cloud.ResourceType, location string, tags cloud.Tags) {
	doc["id"], doc["name"], doc["type"], doc["location"] = string(id), id.Name(), string(kind), location
	doc.set("tags", textObject(tags))
}
