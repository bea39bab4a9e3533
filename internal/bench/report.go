package main

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// report collects what the parts measure.
type report struct {
	goals  []goal
	tables []table
	matrix matrix
}

type goal struct {
	figure, target, measured string
	met                      bool
}

func (r *report) goal(figure, target, measured string, met bool) {
	r.goals = append(r.goals, goal{figure, target, measured, met})
}

// String is the report in Markdown that also reads well in a terminal.
func (r *report) String() string {
	goals := table{title: "Goals", head: []string{"Figure", "Goal", "Measured", "Met"}}
	for _, g := range r.goals {
		goals.add(g.figure, g.target, g.measured, map[bool]string{true: "yes", false: "NO"}[g.met])
	}
	var texts []string
	for _, t := range append([]table{goals}, r.tables...) {
		if len(t.rows) > 0 {
			texts = append(texts, t.String())
		}
	}
	return strings.Join(texts, "\n")
}

type table struct {
	title, note string
	head        []string
	rows        [][]string
}

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = fmt.Sprint(cell)
	}
	t.rows = append(t.rows, row)
}

func (t table) String() string {
	rule := make([]string, len(t.head))
	lines := slices.Concat([][]string{t.head, rule}, t.rows)
	for i := range rule {
		width := 3
		for _, line := range lines {
			width = max(width, utf8.RuneCountInString(line[i]))
		}
		rule[i] = strings.Repeat("-", width)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "### %s\n\n", t.title)
	if t.note != "" {
		fmt.Fprintf(&b, "%s\n\n", t.note)
	}
	for _, line := range lines {
		for i, cell := range line {
			fmt.Fprintf(&b, "| %-*s ", len(rule[i]), cell)
		}
		b.WriteString("|\n")
	}
	return b.String()
}
