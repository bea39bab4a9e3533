// Package recordings reads recorded Azure Resource Manager traffic for tests.
//
// The recordings are JSON Lines files, one exchange a line, in the folder that
// the environment variable AZPOOL_RECORDINGS names and in its subfolders. They are
// not part of the repository, so tests that use them sit behind the build tag
// "recordings".
package recordings

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	folderVariable = "AZPOOL_RECORDINGS"
	extension      = ".jsonl"
)

// Exchange is one request and its reply.
type Exchange struct {
	// File is the recording's name, without folder or extension.
	File string
	// Line counts from 1.
	Line   int
	Method string
	// URL is the path and query.
	URL string
	// Request is nil if there was no body or it was not recorded.
	Request json.RawMessage
	Status  int
	// Headers are the reply's.
	Headers http.Header
	// Response is nil if there was no body.
	Response json.RawMessage
}

// String cites the exchange as name:line.
func (e Exchange) String() string { return fmt.Sprintf("%s:%d", e.File, e.Line) }

// Load returns the exchanges of one recording, such as "nic-crud", in order.
func Load(t testing.TB, name string) []Exchange {
	t.Helper()
	name = strings.TrimSuffix(name, extension)
	path, ok := files(t)[name]
	if !ok {
		t.Fatalf("no recording %s in %s", name, folder(t))
	}
	return read(t, name, path)
}

func read(t testing.TB, name, path string) []Exchange {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var exchanges []Exchange
	for text := range bytes.Lines(data) {
		var line struct {
			Method, URL       string
			Status            int
			Headers           map[string]string
			Request, Response json.RawMessage
		}
		if err := json.Unmarshal(text, &line); err != nil {
			t.Fatalf("%s:%d: %v", name, len(exchanges)+1, err)
		}
		headers := http.Header{}
		for key, value := range line.Headers {
			headers.Set(key, value)
		}
		exchanges = append(exchanges, Exchange{
			File: name, Line: len(exchanges) + 1, Method: line.Method, URL: line.URL, Request: body(line.Request),
			Status: line.Status, Headers: headers, Response: body(line.Response),
		})
	}
	return exchanges
}

// All returns the exchanges of every recording, sorted by file and line.
func All(t testing.TB) []Exchange {
	t.Helper()
	paths := files(t)
	var exchanges []Exchange
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		exchanges = append(exchanges, read(t, name, paths[name])...)
	}
	return exchanges
}

// files returns the path of each recording by its name, which is how it is cited and so
// must be unique across the subfolders.
func files(t testing.TB) map[string]string {
	t.Helper()
	root, paths := folder(t), map[string]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != extension {
			return err
		}
		name, path := strings.TrimSuffix(entry.Name(), extension), filepath.Join(root, path)
		if other, taken := paths[name]; taken {
			return fmt.Errorf("%s and %s have the same name", other, path)
		}
		paths[name] = path
		return nil
	})
	if err != nil {
		t.Fatalf("recordings in %s: %v", root, err)
	}
	if len(paths) == 0 {
		t.Fatalf("no recordings in %s", root)
	}
	return paths
}

func folder(t testing.TB) string {
	t.Helper()
	path := os.Getenv(folderVariable)
	if path == "" {
		t.Fatalf("set %s to the folder that holds the recordings", folderVariable)
	}
	return path
}

func body(raw json.RawMessage) json.RawMessage {
	if string(raw) == "null" {
		return nil
	}
	return raw
}
