package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
)

// choice is a flag that takes one of a few words, in any letter case.
type choice struct {
	value   string
	allowed []string
}

// register adds the flag to a command. The first word is the default.
func (c *choice) register(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) {
	*c = choice{allowed[0], allowed}
	cmd.Flags().VarP(c, name, shorthand, usage)
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(text string) error {
	if c.value = strings.ToLower(text); !slices.Contains(c.allowed, c.value) {
		return fmt.Errorf("must be %s", strings.Join(c.allowed, " or "))
	}
	return nil
}

// output is the -o flag.
type output struct{ choice }

func (o *output) register(cmd *cobra.Command, readable string) {
	o.choice.register(cmd, "output", "o", "format of the result", readable, "json")
}

// print writes value as JSON if that was asked for, and else what readable makes.
func (o *output) print(cmd *cobra.Command, value any, readable func(*text)) error {
	if o.value == "json" {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	}
	var page text
	readable(&page)
	_, err := io.WriteString(cmd.OutOrStdout(), page.String())
	return err
}

// text gathers readable output.
type text struct{ strings.Builder }

func (t *text) linef(format string, args ...any) {
	t.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
}

// table writes a blank line, a title if there is one, and aligned rows. Without
// rows it writes nothing.
func (t *text) table(title string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	t.linef("")
	if title != "" {
		t.linef("%s", title)
	}
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			_, _ = io.WriteString(columns, printable(cell)+"\t")
		}
		_, _ = io.WriteString(columns, "\n")
	}
	_ = columns.Flush() // A Builder takes every write.
	for line := range strings.Lines(aligned.String()) {
		t.linef("  %s", strings.TrimRight(line, " \n"))
	}
}

// printable keeps a tag or a message from steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
