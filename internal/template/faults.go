package template

import (
	"fmt"
	"slices"
	"strings"

	"github.com/azpool/azpool/cloud"
)

// Faults collects the faults of one input. The zero value is ready for use.
type Faults struct {
	// Path is put before each field's name.
	Path   string
	Errors []error
}

// Add records a fault as a [*cloud.FieldError].
func (f *Faults) Add(field, format string, args ...any) {
	if f.Path != "" {
		field = f.Path + "." + field
	}
	f.Errors = append(f.Errors, &cloud.FieldError{Field: field, Cause: fmt.Sprintf(format, args...)})
}

// AddIf records a fault if bad is true.
func (f *Faults) AddIf(bad bool, field, format string, args ...any) {
	if bad {
		f.Add(field, format, args...)
	}
}

// ID records a fault if id is set and is not the ID of a resource of that type.
func (f *Faults) ID(field string, id cloud.ID, kind cloud.ResourceType) {
	if id == "" {
		return
	}
	if _, err := cloud.ParseID(string(id)); err != nil {
		f.Add(field, "%v", err)
	} else if !id.Is(kind) {
		f.Add(field, "is the ID of another type of resource, not of a %s", kind)
	}
}

// fits reports whether a list is short enough to look into.
func (f *Faults) fits(field string, length, limit int) bool {
	f.AddIf(length > limit, field, "has %d entries; the limit is %d", length, limit)
	return length <= limit
}

func (f *Faults) ids(field string, ids []cloud.ID, kind cloud.ResourceType) {
	for i, id := range ids {
		f.AddIf(id == "", index(field, i), "is empty")
		f.ID(index(field, i), id, kind)
		f.AddIf(id != "" && slices.ContainsFunc(ids[:i], id.Equal), index(field, i), "is listed twice")
	}
}

func oneOf[S ~string](f *Faults, field string, value S, known []S) {
	if value == "" || slices.Contains(known, value) {
		return
	}
	var choices []string
	for _, choice := range known {
		choices = append(choices, string(choice))
	}
	f.Add(field, "%.40q is not one of %s", string(value), strings.Join(choices, ", "))
}

func index(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }
