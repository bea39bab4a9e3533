package azure

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
	"github.com/azpool/azpool/internal/scrub"
)

// document is a JSON object as ARM spells it. Unlike an SDK model it keeps the
// fields that it does not know. Paths are keys joined by dots.
type document map[string]any

func parseDocument(data []byte) (document, error) {
	if !json.Valid(data) {
		return nil, errors.New("is not JSON")
	}
	var doc document
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&doc) != nil || doc == nil {
		return nil, errors.New("is not a JSON object")
	}
	return doc, nil
}

// render turns an SDK model into a document.
func render(model json.Marshaler) (document, error) {
	data, err := model.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return parseDocument(data)
}

// locate returns the object that holds the path's last key, or nil, and that key.
func (d document) locate(path string) (document, string) {
	for {
		key, rest, more := strings.Cut(path, ".")
		if !more {
			return d, key
		}
		d, _ = d[key].(map[string]any)
		path = rest
	}
}

func (d document) at(path string) any {
	parent, key := d.locate(path)
	return parent[key]
}

// object returns the object at a path, or nil.
func (d document) object(path string) document {
	object, _ := d.at(path).(map[string]any)
	return object
}

// objects returns the objects in the array at a path.
func (d document) objects(path string) []document {
	array, _ := d.at(path).([]any)
	var objects []document
	for _, element := range array {
		if object, ok := element.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// put sets a field if the object that would hold it exists.
func (d document) put(path string, value any) {
	if parent, key := d.locate(path); parent != nil {
		parent[key] = value
	}
}

func (d document) drop(paths ...string) {
	for _, path := range paths {
		parent, key := d.locate(path)
		delete(parent, key)
	}
}

// reset turns the flags at the paths off, empties the lists and drops the rest.
// Azure keeps some of what a PUT omits, so omitting a flag or list may not clear it.
func (d document) reset(paths ...string) {
	for _, path := range paths {
		switch d.at(path).(type) {
		case bool:
			d.put(path, false)
		case []any:
			d.put(path, []any{})
		default:
			d.drop(path)
		}
	}
}

// walk visits every value that is neither an object nor an array, in order.
func (d document) walk(visit func(path string, value any)) { walk("", map[string]any(d), visit) }

func walk(path string, value any, visit func(string, any)) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			walk(strings.TrimPrefix(path+"."+key, "."), value[key], visit)
		}
	case []any:
		for i, element := range value {
			walk(fmt.Sprintf("%s[%d]", path, i), element, visit)
		}
	default:
		visit(path, value)
	}
}

// merge applies a JSON merge patch (RFC 7386), in which arrays of objects with a
// name merge by that name. Keys and names match in any letter case, as they do in
// ARM. The patch is left alone.
func (d document) merge(patch document) {
	spelling := make(map[string]string, len(d))
	for _, key := range slices.Sorted(maps.Keys(d)) {
		spelling[strings.ToLower(key)] = key
	}
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		value := patch[key]
		if _, exact := d[key]; !exact {
			if known, ok := spelling[strings.ToLower(key)]; ok && !hasKey(patch, known) {
				key = known
			}
		}
		if value == nil {
			delete(d, key)
		} else {
			d[key] = merged(d[key], value)
		}
	}
}

func hasKey(d document, key string) bool {
	_, ok := d[key]
	return ok
}

func merged(base, patch any) any {
	switch patch := patch.(type) {
	case map[string]any:
		object, ok := base.(map[string]any)
		if !ok {
			object = map[string]any{}
		}
		document(object).merge(patch)
		return object
	case []any:
		array, _ := base.([]any)
		if len(patch) == 0 || slices.ContainsFunc(patch, func(element any) bool { return nameOf(element) == "" }) {
			return clone(patch)
		}
		position := make(map[string]int, len(array))
		for i, element := range array {
			position[nameOf(element)] = i
		}
		for _, element := range patch {
			at, known := position[nameOf(element)]
			if !known {
				at, array = len(array), append(array, nil)
				position[nameOf(element)] = at
			}
			array[at] = merged(array[at], element)
		}
		return array
	}
	return patch
}

func nameOf(element any) string {
	object, _ := element.(map[string]any)
	name, _ := object["name"].(string)
	return strings.ToLower(name)
}

func clone(value any) any {
	switch value := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, field := range value {
			object[key] = clone(field)
		}
		return object
	case []any:
		array := make([]any, len(value))
		for i, element := range value {
			array[i] = clone(element)
		}
		return array
	}
	return value
}

// override merges, in order, the overrides that are aimed at the target.
func (d document) override(overrides []cloud.Override, target cloud.OverrideTarget) error {
	for i, o := range overrides {
		if o.Target != target {
			continue
		}
		patch, err := parseDocument(o.Patch)
		if err != nil {
			return badField(fmt.Sprintf("template.overrides[%d].patch", i), "%v", err)
		}
		d.merge(patch)
	}
	return nil
}

// setBody makes the request's body from an SDK model and the overrides for it.
func (r *request) setBody(model json.Marshaler, overrides []cloud.Override, target cloud.OverrideTarget) {
	body, err := render(model)
	if err == nil {
		err = body.override(overrides, target)
	}
	r.body, r.secrets = body, scrub.InOverrides(overrides)
	r.refuse(err)
}
