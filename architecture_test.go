package azpool_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/mod/modfile"
)

const module = "github.com/azpool/azpool"

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// listedPackage is what go list says of a package, tests apart. Deps are transitive.
type listedPackage struct {
	ImportPath    string
	Doc           string
	Standard      bool
	Imports, Deps []string
}

var listPackages = sync.OnceValues(func() (map[string]listedPackage, error) {
	list := exec.Command("go", "list", "-deps", "-json=ImportPath,Doc,Standard,Imports,Deps", "./...")
	list.Stderr = os.Stderr
	out, err := list.Output()
	all := map[string]listedPackage{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		var p listedPackage
		err = decoder.Decode(&p)
		all[p.ImportPath] = p
	}
	return all, err
})

func packages(t *testing.T) map[string]listedPackage {
	t.Helper()
	// Walking the tree makes go test's cache depend on it, which go list alone does not.
	goFiles(t, ".")
	all, err := listPackages()
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func ours(t *testing.T, dir string) listedPackage {
	t.Helper()
	p, found := packages(t)[module+"/"+dir]
	if !found {
		t.Fatalf("there is no package %s", dir)
	}
	return p
}

func within(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

func TestPurePackagesNeedOnlyTheStandardLibrary(t *testing.T) {
	all := packages(t)
	for _, dir := range []string{"cloud", "rollout"} {
		for _, dep := range ours(t, dir).Deps {
			if !all[dep].Standard && dep != module+"/cloud" {
				t.Errorf("%s depends on %s", dir, dep)
			}
		}
	}
	for _, path := range ours(t, "rollout").Imports {
		if slices.ContainsFunc([]string{"context", "net", "os", "sync", "math/rand", "log"}, func(root string) bool { return within(path, root) }) {
			t.Errorf("rollout is pure, and imports %s", path)
		}
	}
}

func TestDependenciesPointOneWay(t *testing.T) {
	const (
		sdk, azure, armsim = "github.com/Azure", module + "/cloud/azure", module + "/cloud/armsim"
		world, pool        = module + "/internal/world", module + "/pool"
		planner, revision  = module + "/rollout", module + "/internal/revision"
	)
	for dir, banned := range map[string][]string{
		"machine":         {sdk, world, pool, planner},
		"vmo":             {sdk, world, pool, planner},
		"pool":            {sdk, world},
		"cloud/cloudtest": {sdk, world, pool},
		"cloud/azure":     {armsim, world, pool, planner},
		// What checks the product shares no decision or converter with it.
		"cloud/fake":   {sdk, pool, planner, revision},
		"cloud/armsim": {azure, pool, planner, revision},
	} {
		for _, dep := range ours(t, dir).Deps {
			if slices.ContainsFunc(banned, func(root string) bool { return within(dep, root) }) {
				t.Errorf("%s depends on %s", dir, dep)
			}
		}
	}
	if !slices.ContainsFunc(ours(t, "cloud/azure").Deps, func(dep string) bool { return within(dep, sdk) }) {
		t.Errorf("cloud/azure does not depend on %s, so the bans above are of the wrong path", sdk)
	}
}

func TestExamplesAndKubeUseOnlyThePublicAPI(t *testing.T) {
	for _, file := range slices.Concat(goFiles(t, "examples"), goFiles(t, "kube")) {
		parsed, err := parser.ParseFile(token.NewFileSet(), file, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range parsed.Imports {
			if path, _ := strconv.Unquote(spec.Path.Value); within(path, module+"/internal") {
				t.Errorf("%s imports %s", file, path)
			}
		}
	}
}

func TestRootModuleHasNoKubernetesAndNoReplace(t *testing.T) {
	mod, err := modfile.Parse("go.mod", []byte(read(t, "go.mod")), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range mod.Replace {
		t.Errorf("go.mod replaces %s", r.Old.Path)
	}
	for _, r := range mod.Require {
		// That YAML library needs nothing of Kubernetes.
		if strings.Contains(r.Mod.Path, "k8s.io/") && r.Mod.Path != "sigs.k8s.io/yaml" {
			t.Errorf("go.mod requires %s", r.Mod.Path)
		}
	}
}

func TestEveryPackageIsDocumented(t *testing.T) {
	for path, p := range packages(t) {
		if within(path, module) && p.Doc == "" {
			t.Errorf("%s has no doc comment", path)
		}
		dir, below := strings.CutPrefix(path, module+"/")
		if !below || within(dir, "internal") || within(dir, "examples") {
			continue
		}
		tests, _ := filepath.Glob(filepath.Join(dir, "*_test.go"))
		if !slices.ContainsFunc(tests, func(file string) bool { return strings.Contains(read(t, file), "// Output:") }) {
			t.Errorf("%s has no Example with checked output", dir)
		}
	}
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// goFiles lists the Go files below a folder, those of nested modules included.
func goFiles(t *testing.T, root string) (files []string) {
	t.Helper()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go"):
			files = append(files, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// source is a parsed file, with the path of each import by its local name.
type source struct {
	*ast.File
	name    string
	imports map[string]string
}

func parse(t *testing.T, name, text string) source {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), name, text, 0)
	if err != nil {
		t.Fatal(err)
	}
	s := source{file, filepath.ToSlash(name), map[string]string{}}
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		local := filepath.Base(path)
		if spec.Name != nil {
			local = spec.Name.Name
		}
		s.imports[local] = strings.TrimPrefix(path, module+"/")
	}
	return s
}

// qualified spells a name of another package, such as "time.Now", whatever the import is called. Otherwise it is "".
func (s source) qualified(n ast.Node) string {
	if selector, ok := n.(*ast.SelectorExpr); ok {
		if x, ok := selector.X.(*ast.Ident); ok && s.imports[x.Name] != "" {
			return s.imports[x.Name] + "." + selector.Sel.Name
		}
	}
	return ""
}

// forbid reports what find objects to in the folders' files, tests apart. It must object to each of the samples.
func forbid(t *testing.T, dirs []string, find func(source, ast.Node) string, samples ...string) {
	t.Helper()
	findAll := func(s source) (found []string) {
		for n := range ast.Preorder(s.File) {
			if what := find(s, n); what != "" {
				found = append(found, what)
			}
		}
		return found
	}
	for _, sample := range samples {
		if len(findAll(parse(t, "sample.go", "package p; "+sample))) == 0 {
			t.Errorf("the check misses %s", sample)
		}
	}
	for _, dir := range dirs {
		for _, file := range goFiles(t, dir) {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			for _, what := range findAll(parse(t, file, read(t, file))) {
				t.Errorf("%s has %s", file, what)
			}
		}
	}
}

func TestPolicyAndInventoryHaveNoClientClockLockOrGoroutine(t *testing.T) {
	packages := []string{"context", "sync", "log", "os", "net", "math/rand", "crypto/rand", "internal/backend", "internal/request", "internal/observe", "internal/driver"}
	impure := []string{
		"cloud.Cloud", "cloud.Clock", "cloud.Machines", "cloud.Instances", "cloud.Parts", "cloud.AgentPools", "internal/supply.Market", "github.com/google/uuid.New",
		"time.Now", "time.Since", "time.Until", "time.Sleep", "time.After", "time.AfterFunc", "time.Tick", "time.NewTimer", "time.NewTicker",
	}
	forbid(t, []string{"internal/policy", "internal/inventory"}, func(s source, n ast.Node) string {
		switch n := n.(type) {
		case *ast.GoStmt:
			return "a go statement"
		case *ast.ImportSpec:
			path, _ := strconv.Unquote(n.Path.Value)
			// A dot import would hide names from these checks.
			if n.Name != nil && n.Name.Name == "." || slices.ContainsFunc(packages, func(root string) bool { return within(strings.TrimPrefix(path, module+"/"), root) }) {
				return "an import of " + path
			}
		}
		if name := s.qualified(n); slices.Contains(impure, name) {
			return name
		}
		return ""
	}, `import "log/slog"`, `import "math/rand/v2"`, `import "`+module+`/internal/driver/aks"`, `import . "time"`,
		`import clock "time"; var now = clock.Now`, `func f() { go f() }`, `import "`+module+`/cloud"; var c cloud.Cloud`)
}

func TestPolicyNamesNoKind(t *testing.T) {
	kinds := []string{
		"internal/revision.UniformSet", "internal/revision.FlexibleSet", "internal/revision.NoSet", "internal/revision.AgentPool", "cloud.Uniform", "cloud.Flexible",
	}
	forbid(t, []string{"internal/policy"}, func(s source, n ast.Node) string {
		if name := s.qualified(n); slices.Contains(kinds, name) {
			return name
		}
		return ""
	}, `import "`+module+`/internal/revision"; var k = revision.NoSet`, `import c "`+module+`/cloud"; var k = c.Flexible`)
}

// Without types, an Ending's Conditions look like a Conclusion's, so only conditions.go may touch either.
func TestOnlyConditionsGoReadsThePreviousConditions(t *testing.T) {
	forbid(t, []string{"internal/policy"}, func(s source, n ast.Node) string {
		if selector, ok := n.(*ast.SelectorExpr); ok && selector.Sel.Name == "Conditions" && s.name != "internal/policy/conditions.go" {
			return "a use of Conditions"
		}
		return ""
	}, `func f(e Ending) int { return len(e.Conditions) }`)
}

// holdsMessage reports whether an expression has a Message field or an error's text in it, or a variable that was declared from one.
func holdsMessage(e ast.Node, copies map[string]bool) bool {
	for n := range ast.Preorder(e) {
		switch n := n.(type) {
		case *ast.SelectorExpr:
			if strings.HasSuffix(n.Sel.Name, "Message") || n.Sel.Name == "Error" {
				return true
			}
		case *ast.Ident:
			if copies[n.Name] {
				return true
			}
		}
	}
	return false
}

func TestNothingAboveTheBackendMatchesAnErrorsMessage(t *testing.T) {
	matchers := []string{"Contains", "Has", "Index", "LastIndex", "Cut", "EqualFold", "Compare", "Count", "Split", "Fields", "Match", "Find"}
	dirs := []string{"pool", "machine", "vmo", "internal/provision", "internal/driver", "internal/observe", "internal/request", "internal/policy", "internal/inventory"}
	forbid(t, dirs, func(s source, decl ast.Node) string {
		if _, ok := decl.(ast.Decl); !ok {
			return ""
		}
		copies := map[string]bool{}
		for n := range ast.Preorder(decl) {
			switch n := n.(type) {
			case *ast.AssignStmt:
				for i, value := range n.Rhs {
					call, isCall := value.(*ast.CallExpr)
					_, isField := value.(*ast.SelectorExpr)
					if name, ok := n.Lhs[i].(*ast.Ident); ok && (isField || isCall && strings.HasPrefix(s.qualified(call.Fun), "strings.")) && holdsMessage(value, copies) {
						copies[name.Name] = true
					}
				}
			case *ast.CallExpr:
				// A method counts as well, since it may be that of a compiled pattern.
				fun, ok := n.Fun.(*ast.SelectorExpr)
				onlySorts := ok && s.name == "pool/agentpool_validate.go" && s.qualified(fun) == "strings.Compare"
				if ok && !onlySorts && !strings.HasPrefix(s.qualified(fun), "slices.") && slices.ContainsFunc(matchers, func(m string) bool { return strings.HasPrefix(fun.Sel.Name, m) }) &&
					slices.ContainsFunc(n.Args, func(arg ast.Expr) bool { return holdsMessage(arg, copies) }) {
					return "a call of " + fun.Sel.Name + " on a message"
				}
			}
		}
		return ""
	}, `import "strings"; func f() bool { return strings.Contains(e.Message, "drain") }`,
		`import "strings"; func f() bool { text := strings.ToLower(vm.FailureMessage); return strings.HasPrefix(text, "drain") }`,
		`var f = func() bool { return pattern.MatchString(e.Message) }`)
}

func TestTheLayersOfPoolDependOnlyDownward(t *testing.T) {
	layers := [][]string{
		{"pool"}, {"internal/driver/uniform", "internal/driver/vms", "internal/driver/aks"}, {"internal/driver"},
		{"internal/observe"}, {"internal/request"}, {"internal/policy"}, {"internal/inventory"},
	}
	for i, layer := range layers {
		for _, dir := range layer {
			deps := ours(t, dir).Deps
			for j, others := range layers {
				for _, other := range others {
					switch depends := slices.Contains(deps, module+"/"+other); {
					case j <= i && depends:
						t.Errorf("%s depends on %s", dir, other)
					case j == i+1 && !depends:
						t.Errorf("%s does not depend on %s, so the layers here are out of date", dir, other)
					}
				}
			}
		}
	}
}
