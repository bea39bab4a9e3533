package fake_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"regexp"
	"testing"

	"github.com/azpool/azpool/cloud/fake"
)

// go doc shows no field of an alias, so its comment has to.
func TestTheCommentOfEachAliasNamesEveryField(t *testing.T) {
	comments := map[string]string{}
	for _, name := range []string{"fake.go", "inspect.go", "requestfaults.go"} {
		for _, decl := range must(parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)).Decls {
			if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.TYPE {
				for _, spec := range group.Specs {
					alias := spec.(*ast.TypeSpec)
					comments[alias.Name.Name] = group.Doc.Text() + alias.Doc.Text()
				}
			}
		}
	}
	for name, value := range map[string]any{
		"Options": fake.Options{}, "Durations": fake.Durations{}, "Distribution": fake.Distribution{}, "Switches": fake.Switches{},
		"Event": fake.Event{}, "VM": fake.VM{}, "Counts": fake.Counts{}, "Budget": fake.Budget{}, "Violation": fake.Violation{}, "Request": fake.Request{},
	} {
		for field := range reflect.TypeOf(value).Fields() {
			if !regexp.MustCompile(`\b` + field.Name + `\b`).MatchString(comments[name]) {
				t.Errorf("the comment of %s leaves out %s", name, field.Name)
			}
		}
	}
}
