package azpool_test

import (
	"bytes"
	"encoding/json"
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
