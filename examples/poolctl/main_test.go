package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/azpool/azpool/examples/internal/specfile"
	"github.com/azpool/azpool/pool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// outcome is what a run of poolctl gave.
type outcome struct {
	status         int
	stdout, stderr string
}

func poolctl(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	status := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

// want stops the test unless the status is right and the output holds each text.
func (o outcome) want(t *testing.T, status int, texts ...string) outcome {
	t.Helper()
	if o.status != status {
		t.Fatalf("exit status %d, want %d\n%s%s", o.status, status, o.stderr, o.stdout)
	}
	for _, text := range texts {
		if !strings.Contains(o.stdout+o.stderr, text) {
			t.Fatalf("the output lacks %q\n%s%s", text, o.stderr, o.stdout)
		}
	}
	return o
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func sample(name string) string { return filepath.Join("..", "specs", name+".yaml") }

type edit func(*pool.Spec)

func replicas(n int32) edit { return func(s *pool.Spec) { s.Replicas = &n } }

// edited writes a changed sample to a new file.
func edited(t *testing.T, name string, edits ...edit) string {
	t.Helper()
	spec, err := specfile.Load(sample(name))
	if err != nil {
		t.Fatal(err)
	}
	for _, change := range edits {
		change(&spec)
	}
	path := filepath.Join(t.TempDir(), name+".yaml")
	if err := writeFile(path, func(w io.Writer) error { return specfile.Write(w, spec) }); err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// No case here may get as far as a credential, so each that talks to ARM names an endpoint.
func TestBadInputExitsWithTwo(t *testing.T) {
	t.Setenv(tokenVariable, "")
	t.Setenv(subscriptionVariable, "")
	uniform, copied := sample("uniform"), edited(t, "uniform")
	simulate := func(args ...string) []string { return append([]string{"simulate", "--from", uniform}, args...) }
	const endpoint = "--endpoint=https://127.0.0.1:1"
	const set = "/subscriptions/a/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/s"
	for want, args := range map[string][]string{
		"unknown command":       {"simulat"},
		`"from" not set`:        {"simulate"},
		"no such file":          {"simulate", "--from", "absent.yaml"},
		"none of the others":    simulate("--to", uniform, "--delete"),
		"differ in name, kind":  simulate("--to", sample("flexible")),
		"unknown fault":         simulate("--fault", "throtle=0.1"),
		"crash needs":           simulate("--fault", "crash=NaN"),
		"throttle needs":        simulate("--fault", "throttle=2"),
		"no template.spot":      simulate("--fault", "evict=1"),
		"a new template.image":  simulate("--fault", "bad-image"),
		"no spec has that zone": simulate("--fault", "zone-full=4"),
		"--report: ":            simulate("--report", filepath.Join(t.TempDir(), "absent", "r.html")),
		"would overwrite":       {"simulate", "--from", copied, "--trace", copied},
		"replicas: ":            {"simulate", "--from", edited(t, "uniform", replicas(-1))},
		"needs a bearer token":  {"status", "-f", uniform, endpoint},
		"must be text or json":  {"status", "-f", uniform, endpoint, "-o", "xml"},
		"--endpoint must be":    {"plan", "-f", uniform, "--endpoint=http://127.0.0.1:1"},
		"no subscription":       {"plan", "-f", sample("aks"), endpoint},
		"is not of the form":    {"import", "web", endpoint},
		"but the resource is":   {"import", set, endpoint, "--subscription", "b"},
		"--time-scale must":     {"serve", "--time-scale", "0"},
		"--listen must":         {"serve", "--listen", "8443"},
		"--aks-cluster":         {"serve", "--aks-cluster", "demo"},
	} {
		t.Run(want, func(t *testing.T) {
			if got := poolctl(t, "", args...).want(t, exitBadInput, want); got.stdout != "" {
				t.Errorf("standard output holds %q", got.stdout)
			}
		})
	}
}
