package specfile

import (
	"reflect"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"

	"github.com/azpool/azpool/pool"
)

// maxKeyLength is above every key, and bounds the cost of looking for a near one.
const maxKeyLength = 40

// field is a struct field under its JSON name.
type field struct {
	name  string
	index []int
	of    reflect.Type
}

type fieldList []field

func fieldsOf(t reflect.Type) fieldList {
	var fields fieldList
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" && name != "-" {
			fields = append(fields, field{name, f.Index, f.Type})
		}
	}
	return fields
}

func (l fieldList) named(key string) (field, bool) {
	for _, f := range l {
		if strings.EqualFold(f.name, key) {
			return f, true
		}
	}
	return field{}, false
}

func (l fieldList) names() []string {
	names := make([]string, len(l))
	for i, f := range l {
		names[i] = f.name
	}
	return names
}

// nearest returns the name that a key most likely misspells, or "".
func (l fieldList) nearest(key string) string {
	if len(key) > maxKeyLength {
		return ""
	}
	key = strings.ToLower(key)
	best, least := "", max(2, len(key)/3)+1
	for _, f := range l {
		if distance := levenshtein.ComputeDistance(key, strings.ToLower(f.name)); distance < least {
			best, least = f.name, distance
		}
	}
	return best
}

// homeOf returns the shortest path at which a misplaced key would be right, or "".
func homeOf(key string) string { return homes()[strings.ToLower(key)] }

var homes = sync.OnceValue(func() map[string]string {
	paths := map[string]string{}
	for queue := (fieldList{{of: reflect.TypeFor[pool.Spec]()}}); len(queue) > 0; queue = queue[1:] {
		parent := queue[0]
		for parent.of.Kind() == reflect.Pointer || parent.of.Kind() == reflect.Slice {
			parent.of = parent.of.Elem()
		}
		if parent.of.Kind() != reflect.Struct {
			continue
		}
		for _, f := range fieldsOf(parent.of) {
			key := strings.ToLower(f.name)
			f.name = join(parent.name, f.name)
			queue = append(queue, f)
			if paths[key] == "" && parent.name == "" {
				paths[key] = f.name + " at the top level"
			} else if paths[key] == "" {
				paths[key] = f.name
			}
		}
	}
	return paths
})
