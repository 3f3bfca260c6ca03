package builtin

import (
	"fmt"
	"strings"
)

// ManualExamples returns the manual's examples, each "EXPRESSION => RESULT".
func ManualExamples() (examples []string) {
	for _, s := range listSections() {
		for _, d := range s.definitions {
			examples = append(examples, d.example)
		}
	}
	return examples
}

const manualHeader = `# Builtin functions

<!-- Generated from internal/builtin by: go test ./internal/builtin -run TestManualIsCurrent -update -->

These are all the functions that a script can call, apart from those of plugins. For syntax, and for reading columns
and child rows, see [the script language](language.md).

A parameter is shown as its type, or as ~name:type~. ~[x]~ is optional and ~x...~ is any number of them. A wrong type is an
error. NULL for a parameter makes the result NULL, except where the type is ~any~ or a bound, and in a posting.

| Type | Takes |
| --- | --- |
| ~any~, ~value~ | Any value |
| ~index~ | An integer that is not negative |
| ~decimal~ | A number, or a string that spells one |
| ~amount~ | A number or money |
| ~word~ | A string or a symbol |
| ~time~ | A date, a timestamp or a timestamptz |
| ~when~ | A time, or a string that spells one in ISO 8601 |
| ~ordered~ | A number, money, a time, an interval or a range |
| ~bound~, ~integer-bound~ | A number, a time, an interval or NULL; an integer or NULL |

`

// Manual returns docs/builtins.md.
func Manual() string {
	var contents []string
	var body strings.Builder
	for _, s := range listSections() {
		anchor := strings.NewReplacer(",", "", " ", "-").Replace(strings.ToLower(s.title))
		contents = append(contents, fmt.Sprintf("- [%s](#%s)\n", s.title, anchor))
		fmt.Fprintf(&body, "\n## %s\n\n", s.title)
		if s.intro != "" {
			body.WriteString(s.intro + "\n\n")
		}
		body.WriteString("| Function | What it does | Example |\n| --- | --- | --- |\n")
		for _, d := range s.definitions {
			body.WriteString(manualRow(d))
		}
	}
	return strings.ReplaceAll(manualHeader, "~", "`") + strings.Join(contents, "") + body.String()
}

func manualRow(d definition) string {
	call, others, _ := strings.Cut(d.names, " ")
	if !d.Constant {
		call = "(" + strings.TrimSpace(call+" "+d.usage) + ")"
	}
	if others != "" {
		others = ", also `" + strings.ReplaceAll(others, " ", "` `") + "`"
	}
	expression, result, _ := strings.Cut(d.example, " => ")
	return fmt.Sprintf("| `%s`%s | %s | `%s` → `%s` |\n", call, others, d.summary, expression, result)
}
