package armsim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/azpool/azpool/cloud"
)

// maxDepth bounds the nesting of a request. ARM's own documents stay under 20.
const maxDepth = 64

// object is a JSON object. Its values are objects, []any, strings, bools,
// json.Numbers and nil. Paths name nested members with dots. Reading from a nil
// object gives zero values.
type object map[string]any

func parseObject(data []byte) (object, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var root map[string]any
	if err := decoder.Decode(&root); err != nil {
		// The decoder's own text may quote the body, which may hold secrets.
		return nil, errors.New("the body is not a JSON object")
	}
	if _, err := decoder.Token(); root == nil || !errors.Is(err, io.EOF) {
		return nil, errors.New("the body is not exactly one JSON object")
	}
	if _, ok := adopt(root, maxDepth); !ok {
		return nil, fmt.Errorf("the body is nested deeper than %d levels", maxDepth)
	}
	return root, nil
}

// adopt gives every decoded map the type object, in place.
func adopt(value any, depth int) (_ any, ok bool) {
	if depth == 0 {
		return nil, false
	}
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if value[key], ok = adopt(member, depth-1); !ok {
				return nil, false
			}
		}
		return object(value), true
	case []any:
		for i, item := range value {
			if value[i], ok = adopt(item, depth-1); !ok {
				return nil, false
			}
		}
	}
	return value, true
}

// encode marshals values that this package built, which cannot fail.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

func (o object) get(path string) any {
	for {
		name, rest, nested := strings.Cut(path, ".")
		if !nested {
			return o[name]
		}
		o, _ = o[name].(object)
		path = rest
	}
}

func (o object) has(path string) bool { return o.get(path) != nil }

func (o object) child(path string) object {
	child, _ := o.get(path).(object)
	return child
}

func (o object) text(path string) string {
	switch value := o.get(path).(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	}
	return ""
}

func (o object) id(path string) cloud.ID { return cloud.ID(o.text(path)) }

func (o object) flag(path string) bool { return o.get(path) == true }

func (o object) count(path string) int {
	n, _ := strconv.Atoi(o.text(path))
	return n
}

func (o object) children(path string) []object { return itemsOf[object](o.get(path)) }

func (o object) texts(path string) []string { return itemsOf[string](o.get(path)) }

func itemsOf[T any](value any) []T {
	items, _ := value.([]any)
	var typed []T
	for _, item := range items {
		if item, ok := item.(T); ok {
			typed = append(typed, item)
		}
	}
	return typed
}

// ids reads a list of references.
func (o object) ids(path string) []cloud.ID {
	var ids []cloud.ID
	for _, reference := range o.children(path) {
		ids = append(ids, reference.id("id"))
	}
	return ids
}

// dictionary reads an object of strings. It is nil only if the object is absent.
func (o object) dictionary(path string) map[string]string {
	members := o.child(path)
	if members == nil {
		return nil
	}
	texts := make(map[string]string, len(members))
	for key, value := range members {
		texts[key], _ = value.(string)
	}
	return texts
}

// ensure returns the object at path, making what is missing.
func (o object) ensure(path string) object {
	for name := range strings.SplitSeq(path, ".") {
		next, _ := o[name].(object)
		if next == nil {
			next = object{}
			o[name] = next
		}
		o = next
	}
	return o
}

func (o object) put(path string, value any) {
	if at := strings.LastIndexByte(path, '.'); at >= 0 {
		o, path = o.ensure(path[:at]), path[at+1:]
	}
	o[path] = value
}

func (o object) remove(paths ...string) {
	for _, path := range paths {
		at := strings.LastIndexByte(path, '.')
		if at < 0 {
			delete(o, path)
			continue
		}
		delete(o.child(path[:at]), path[at+1:])
	}
}

// set writes a typed field, whose zero value means unset. A zero that the
// document spells out, such as false or [], stays.
func (o object) set(path string, value any) {
	if !isZero(value) {
		o.put(path, value)
	} else if !isZero(o.get(path)) {
		o.remove(path)
	}
}

// setReference writes {"id": id}, or removes the whole reference.
func (o object) setReference(path string, id cloud.ID) {
	if id == "" {
		o.remove(path)
		return
	}
	o.put(path+".id", string(id))
}

// fill adds defaults where the document has no value.
func (o object) fill(defaults object) {
	for path, value := range defaults {
		if !o.has(path) && value != nil {
			o.put(path, cloneValue(value))
		}
	}
}

// inherit copies the members that the document lacks from an older one.
func (o object) inherit(old object, paths ...string) {
	for _, path := range paths {
		o.fill(object{path: old.get(path)})
	}
}

// merge applies a JSON merge patch (RFC 7386) in place.
func (o object) merge(patch object) {
	for key, value := range patch {
		switch value := value.(type) {
		case nil:
			delete(o, key)
		case object:
			child, _ := o[key].(object)
			if child == nil {
				child = object{}
			}
			child.merge(value)
			o[key] = child
		default:
			o[key] = cloneValue(value)
		}
	}
}

// clone returns a deep copy, never nil, without the members that are null.
func (o object) clone() object {
	copied := make(object, len(o))
	for key, value := range o {
		if value != nil {
			copied[key] = cloneValue(value)
		}
	}
	return copied
}

func cloneValue(value any) any {
	switch value := value.(type) {
	case object:
		return value.clone()
	case []any:
		return listOf(value, cloneValue)
	}
	return value
}

func isZero(value any) bool {
	switch value := value.(type) {
	case object:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == "" || value == false || value == json.Number("0")
}

func number[N ~int | ~int32 | ~int64](n N) json.Number {
	return json.Number(strconv.FormatInt(int64(n), 10))
}

func listOf[T, V any](items []T, convert func(T) V) []any {
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = convert(item)
	}
	return list
}

func textList(texts []string) []any { return listOf(texts, func(text string) string { return text }) }

func references(ids []cloud.ID) []any {
	return listOf(ids, func(id cloud.ID) object { return object{"id": string(id)} })
}

func textObject(texts map[string]string) object {
	members := make(object, len(texts))
	for key, value := range texts {
		members[key] = value
	}
	return members
}

// matching returns the item whose member at path has that text, or a new object.
func matching(items []object, path, text string) object {
	if at := slices.IndexFunc(items, func(item object) bool { return strings.EqualFold(item.text(path), text) }); at >= 0 {
		return items[at]
	}
	return object{}
}

// primary returns the NIC or IP configuration that is marked primary, else the
// first, else nil.
func primary(items []object) object {
	if len(items) == 0 {
		return nil
	}
	return items[max(0, slices.IndexFunc(items, func(item object) bool { return item.flag("properties.primary") }))]
}

// ensurePrimary is primary for the list at path, adding a first item if needed.
func (o object) ensurePrimary(path, name string) object {
	item := primary(o.children(path))
	if item == nil {
		item = object{"name": name, "properties": object{"primary": true}}
		o.put(path, []any{item})
	}
	return item
}
