package azpool_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fence    = regexp.MustCompile("(?ms)^[ \t]*```(\\w*)[^\n]*\n(.*?)^[ \t]*```")
	codeSpan = regexp.MustCompile("`[^`\n]*`")
	link     = regexp.MustCompile(`\]\(([^)\s]+)|\b(?:src|href)="([^"]+)"`)
	heading  = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	notInURL = regexp.MustCompile(`[^\pL\pN_ -]`)
	metric   = regexp.MustCompile("[\"`](azpool\\.(?:pool|azure)\\.[a-z_.]+)[\"`]")
)

func pages(t *testing.T) []string {
	t.Helper()
	top, _ := filepath.Glob("*.md")
	manual, _ := filepath.Glob("docs/*.md")
	if len(manual) == 0 {
		t.Fatal("there are no pages under docs")
	}
	return append(top, manual...)
}

// flatten drops blank lines and evens out white space, and puts each line between line breaks.
func flatten(code string) string {
	var text strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			text.WriteString("\n" + strings.Join(words, " ") + "\n")
		}
	}
	return text.String()
}

// quotes reports whether flattened source holds a block's lines in order, with gaps only
// where the block has a line "// ...".
func quotes(source, block string) (found bool) {
	for run := range strings.SplitSeq(flatten(block), "\n// ...\n") {
		if _, source, found = strings.Cut(source, run); !found {
			break
		}
	}
	return found
}

func TestQuotes(t *testing.T) {
	source := flatten("a := 1\n\n\tb  := 2\nc := 3\n")
	for block, want := range map[string]bool{
		"a := 1\nb := 2": true, "a := 1\n  // ...\nc := 3": true,
		"a := 1\nc := 3": false, "c := 3\n// ...\na := 1": false, "a :=": false,
	} {
		if got := quotes(source, block); got != want {
			t.Errorf("%q is quoted: %t", block, got)
		}
	}
}

func TestGoCodeInTheManualIsCompiled(t *testing.T) {
	var sources []string
	for _, file := range goFiles(t, ".") {
		sources = append(sources, flatten(read(t, file)))
	}
	for _, page := range pages(t) {
		for _, block := range fence.FindAllStringSubmatch(read(t, page), -1) {
			if block[1] == "go" && !slices.ContainsFunc(sources, func(source string) bool { return quotes(source, block[2]) }) {
				t.Errorf("%s: no Go file holds this block; copy it from an Example, with // ... for gaps:\n%s", page, block[2])
			}
		}
	}
}

// anchors spells a page's headings as GitHub does.
func anchors(page string) (all []string) {
	for _, title := range heading.FindAllStringSubmatch(fence.ReplaceAllString(page, ""), -1) {
		all = append(all, strings.ReplaceAll(notInURL.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return all
}

func TestRelativeLinksResolve(t *testing.T) {
	for _, page := range pages(t) {
		prose := codeSpan.ReplaceAllString(fence.ReplaceAllString(read(t, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := match[1] + match[2]
			if strings.Contains(target, ":") {
				continue
			}
			file, anchor, _ := strings.Cut(target, "#")
			if file == "" {
				file = filepath.Base(page)
			}
			file = filepath.Join(filepath.Dir(page), file)
			if _, err := os.Stat(file); err != nil || !filepath.IsLocal(file) {
				t.Errorf("%s links to %s, which is not in the repository", page, target)
			} else if anchor != "" && filepath.Ext(file) == ".md" && !slices.Contains(anchors(read(t, file)), anchor) {
				t.Errorf("%s links to %s, and there is no such heading", page, target)
			}
		}
	}
}

func TestObservabilityPageListsJustTheMetricsThatExist(t *testing.T) {
	names := func(files ...string) (found []string) {
		for _, file := range files {
			for _, match := range metric.FindAllStringSubmatch(read(t, file), -1) {
				found = append(found, match[1])
			}
		}
		slices.Sort(found)
		return slices.Compact(found)
	}
	made, listed := names("pool/telemetry.go", "cloud/azure/telemetry.go"), names("docs/observability.md")
	if len(made) == 0 || !slices.Equal(made, listed) {
		t.Errorf("the code has %v\nand the page %v", made, listed)
	}
}
