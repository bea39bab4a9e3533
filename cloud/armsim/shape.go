package armsim

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxItems bounds every list and dictionary that the simulator interprets.
const maxItems = 1000

// shape is the JSON type that ARM expects at one place in a request.
type shape struct {
	// name is the type as an error message calls it.
	name    string
	accepts func(value any) bool
	// values are those of an enumeration.
	values []string
	// item is the shape of a list's items or of a dictionary's values.
	item *shape
	// members are keyed in lower case, since ARM reads names without case.
	members map[string]member
	// closed refuses members that are not listed.
	closed bool
}

type member struct {
	name string
	*shape
}

// fields maps space-separated member names to the shape that they share.
type fields map[string]*shape

var (
	aText    = &shape{name: "string", accepts: is[string]}
	aFlag    = &shape{name: "boolean", accepts: is[bool]}
	aDecimal = &shape{name: "number", accepts: func(value any) bool {
		n, _ := value.(json.Number)
		_, err := n.Float64()
		return err == nil
	}}
	aCount = &shape{name: "integer", accepts: func(value any) bool {
		n, _ := value.(json.Number)
		_, err := strconv.ParseInt(n.String(), 10, 32)
		return err == nil
	}}
	anything    = &shape{accepts: func(any) bool { return true }}
	anObject    = open(nil)
	aList       = &shape{name: "array", accepts: is[[]any]}
	aReference  = open(fields{"id": aText})
	aDictionary = dictionaryOf(aText)
)

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func oneOf(values ...string) *shape {
	return &shape{name: "string", accepts: is[string], values: values}
}

func many(item *shape) *shape { return &shape{name: "array", accepts: is[[]any], item: item} }

func dictionaryOf(item *shape) *shape {
	return &shape{name: "object", accepts: is[object], item: item}
}

// open is an object whose further members pass through unchecked.
func open(groups ...fields) *shape {
	s := &shape{name: "object", accepts: is[object], members: map[string]member{}}
	for _, group := range groups {
		for names, inner := range group {
			for name := range strings.FieldsSeq(names) {
				s.members[strings.ToLower(name)] = member{name, inner}
			}
		}
	}
	return s
}

func closed(groups ...fields) *shape {
	s := open(groups...)
	s.closed = true
	return s
}

// named is a list of child resources, each with a name and properties.
func named(properties fields) *shape {
	return many(open(fields{"name id": aText, "properties": open(properties)}))
}

// misfit is a value that does not have its shape. It never quotes the value.
type misfit struct{ path, cause string }

func (m *misfit) Error() string { return fmt.Sprintf("%s. Path '%s'.", m.cause, m.path) }

// conform checks a value, and respells member names and enumerations in place
// as ARM does. Null fits everything but a list's item.
func (s *shape) conform(value any, path string) (any, *misfit) {
	if value == nil {
		return nil, nil
	}
	if !s.accepts(value) {
		return nil, &misfit{path, "Error converting value to type '" + s.name + "'"}
	}
	switch value := value.(type) {
	case string:
		return s.conformText(value, path)
	case []any:
		return value, s.conformItems(value, path)
	case object:
		return value, s.conformMembers(value, path)
	}
	return value, nil
}

func (s *shape) conformText(text, path string) (any, *misfit) {
	if s.values == nil {
		return text, nil
	}
	at := slices.IndexFunc(s.values, func(known string) bool { return strings.EqualFold(known, text) })
	if at < 0 {
		return nil, &misfit{path, "The value is not one of " + strings.Join(s.values, ", ")}
	}
	return s.values[at], nil
}

func (s *shape) conformItems(items []any, path string) (bad *misfit) {
	if s.item == nil {
		return nil
	}
	if len(items) > maxItems {
		return &misfit{path, fmt.Sprintf("The array has more than %d items", maxItems)}
	}
	for i, item := range items {
		at := path + "[" + strconv.Itoa(i) + "]"
		if item == nil {
			return &misfit{at, "An array item cannot be null"}
		}
		if items[i], bad = s.item.conform(item, at); bad != nil {
			return bad
		}
	}
	return nil
}

func (s *shape) conformMembers(members object, path string) *misfit {
	if s.item != nil && len(members) > maxItems {
		return &misfit{path, fmt.Sprintf("The object has more than %d members", maxItems)}
	}
	if path != "" {
		path += "."
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		known, listed := s.members[strings.ToLower(key)]
		switch {
		case s.item != nil:
			known = member{key, s.item}
		case !listed && s.closed:
			return &misfit{path + key, "Could not find member '" + key + "'"}
		case !listed:
			continue
		}
		value, bad := known.conform(members[key], path+known.name)
		if bad != nil {
			return bad
		}
		delete(members, key)
		members[known.name] = value
	}
	return nil
}
