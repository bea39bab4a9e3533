package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
)

const (
	pagePath  = "docs/performance.md"
	chartPath = "docs/images/bench.svg"

	beginMarker = "<!-- begin: written by go run ./internal/bench -write -->\n"
	endMarker   = "<!-- end -->\n"
)

// publish rewrites the generated part of the page, and its chart.
func publish(r *report, args []string) error {
	before, after, err := readPage()
	if err != nil {
		return err
	}
	page := fmt.Sprintf("%s%s\nMeasured by `go run ./internal/bench %s` with %s.\n\n%s\n%s%s",
		before, beginMarker, strings.Join(args, " "), hardware(), r, endMarker, after)
	return errors.Join(os.WriteFile(pagePath, []byte(page), 0o644), os.WriteFile(chartPath, []byte(r.matrix.chart()), 0o644))
}

// readPage returns what stands around the generated part.
func readPage() (before, after string, err error) {
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return "", "", err
	}
	before, rest, begins := strings.Cut(string(page), beginMarker)
	_, after, ends := strings.Cut(rest, endMarker)
	if !begins || !ends {
		return "", "", fmt.Errorf("%s needs the line %q and then %q", pagePath, beginMarker, endMarker)
	}
	return before, after, nil
}

var cpuModel = regexp.MustCompile(`model name\s*: (.+)`)

func hardware() string {
	text := fmt.Sprintf("%s on %s/%s, %d cores", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	info, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if found := cpuModel.FindSubmatch(info); found != nil {
		text += " of " + string(found[1])
	}
	return text
}
