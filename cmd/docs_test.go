package cmd

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
)

func newTestApp() *cli.App { return newProgram(nil, nil, nil, nil).newApp() }

// splitWords splits a command line whose only quotes are single ones.
func splitWords(line string) (all []string) {
	for _, word := range regexp.MustCompile(`(?:'[^']*'|[^\s'])+`).FindAllString(line, -1) {
		all = append(all, strings.ReplaceAll(word, "'", ""))
	}
	return all
}

// The manual has a section on each command and no other, which names its flags and no others.
func TestManualCoversTheCommands(t *testing.T) {
	manual := string(scripttest.Read(t, "../docs/cli.md"))
	sections := map[string]string{}
	for _, section := range strings.Split(manual, "\n### ")[1:] {
		name, text, _ := strings.Cut(section, "\n")
		sections[name], _, _ = strings.Cut(text, "\n## ")
	}
	app := newTestApp()
	for _, c := range app.VisibleCommands() {
		var synopses, expected []string
		for _, match := range regexp.MustCompile("(?m)^`(pgsteel [^`]*)`").FindAllStringSubmatch(sections[c.Name], -1) {
			synopses = append(synopses, match[1])
		}
		if len(c.Subcommands) == 0 {
			expected = []string{formatSynopsis("pgsteel", c)}
		}
		for _, sub := range c.Subcommands {
			expected = append(expected, formatSynopsis("pgsteel "+c.Name, sub))
		}
		if !slices.Equal(synopses, expected) {
			t.Errorf("the section \"### %s\" of docs/cli.md needs these lines:\n`%s`", c.Name, strings.Join(expected, "`\n`"))
		}
		delete(sections, c.Name)
	}
	for name := range sections {
		t.Errorf("docs/cli.md describes %s, which is no command", name)
	}
	for _, f := range listAllFlags(app) {
		for _, variable := range f.(cli.DocGenerationFlag).GetEnvVars() {
			if !strings.Contains(manual, "`"+variable+"`") {
				t.Errorf("docs/cli.md does not mention %s", variable)
			}
		}
	}
}

func formatSynopsis(parent string, c *cli.Command) string {
	text := parent + " " + c.Name
	for _, f := range c.Flags {
		text += " [--" + f.Names()[0]
		if usage := strings.Split(f.(cli.DocGenerationFlag).GetUsage(), "`"); len(usage) > 1 {
			text += " " + usage[1]
		}
		text += "]"
	}
	return strings.TrimSpace(text + " " + c.ArgsUsage)
}

// The manual's examples of eval are run, and those of the other commands are checked for usage.
func TestManualExamples(t *testing.T) {
	examples := regexp.MustCompile("(?m)^\\$ pgsteel (.*)\n((?:[^$`].*\n)*)").FindAllStringSubmatch(string(scripttest.Read(t, "../docs/cli.md")), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no examples")
	}
	for _, example := range examples {
		args := splitWords(example[1])
		if _, err := reorderArguments(newTestApp(), args); err != nil {
			t.Errorf("%s: %v", example[1], err)
		}
		if args[0] == "eval" {
			if _, stdout, stderr := runPgsteel(t, "", args...); stdout+stderr != example[2] {
				t.Errorf("%s printed\n%s%s", example[1], stdout, stderr)
			}
		}
	}
}

func TestHelpHasWorkingExamples(t *testing.T) {
	call := regexp.MustCompile(`(?m)(?:^  |\| |<\()pgsteel ((?:'[^']*'|[^'|>)\n])*)`)
	for _, c := range listAllCommands(newTestApp().VisibleCommands()) {
		_, examples, _ := strings.Cut(c.Description, "\nExamples:\n")
		calls := call.FindAllStringSubmatch(examples, -1)
		if len(calls) == 0 {
			t.Errorf("the help of %s has no example", c.Name)
		}
		for _, match := range calls {
			if _, err := reorderArguments(newTestApp(), splitWords(match[1])); err != nil {
				t.Errorf("%s: %v", match[1], err)
			}
		}
	}
}

// A flag may come before its command, so its name alone must say whether a value follows.
func TestFlagsAgreeAcrossCommands(t *testing.T) {
	flags := listAllFlags(newTestApp())
	for _, f := range flags {
		for _, name := range f.Names() {
			if findFlag(flags, name).(cli.DocGenerationFlag).TakesValue() != f.(cli.DocGenerationFlag).TakesValue() {
				t.Errorf("--%s takes a value in one command and none in another", name)
			}
		}
	}
}
