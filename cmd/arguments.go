package cmd

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
)

var (
	// flagPattern does not match "-", "-5" and "->", which are arguments.
	flagPattern = lazyregexp.New(`^--?([a-zA-Z][\w-]*)(=|$)`)
	// safeWordPattern matches what an error message may quote. Anything else could be a DSN, with its password.
	safeWordPattern = lazyregexp.New(`^[\w-]{1,40}$`)
)

// commandLine is a parsed command line.
type commandLine struct {
	// path names command, starting with "pgsteel".
	path      []string
	command   *cli.Command
	flags     []parsedFlag
	arguments []string
	help      bool
	// isValueMissing is true if the last flag lacks its value.
	isValueMissing bool
}

type parsedFlag struct {
	name  string
	words []string
}

// reorderArguments validates a command line with flags in any position, and returns it in the order that package
// cli requires.
func reorderArguments(app *cli.App, args []string) ([]string, error) {
	line := parseCommandLine(app, args)
	name := strings.Join(line.path, " ")
	if len(line.command.Subcommands) > 0 && len(line.arguments) > 0 {
		return nil, unknownNameError("command", line.arguments[0], commandNames(line.command), name)
	}
	if line.help {
		return slices.Concat(line.path[1:], []string{"--help"}), nil
	}
	var global, local []string
	for _, f := range line.flags {
		switch {
		case slices.Contains(cli.VersionFlag.Names(), f.name):
			return []string{"--version"}, nil
		case findFlag(app.Flags, f.name) != nil:
			global = append(global, f.words...)
		case findFlag(line.command.Flags, f.name) != nil:
			local = append(local, f.words...)
		case len(line.command.Subcommands) == 0 || findFlag(listAllFlags(app), f.name) == nil:
			return nil, unknownNameError("option", "--"+f.name, flagNames(app, line.command), name)
		}
	}
	switch {
	case line.isValueMissing:
		return nil, usagef("--%s needs a value", line.flags[len(line.flags)-1].name)
	case len(line.command.Subcommands) > 0:
		return nil, usagef("name a command: %s\nSee \"%s --help\".", strings.Join(commandNames(line.command), ", "), name)
	case !acceptsArgumentCount(line.command.ArgsUsage, len(line.arguments)):
		return nil, usagef("wrong number of arguments; usage: %s", strings.TrimSpace(name+" [options] "+line.command.ArgsUsage))
	}
	return slices.Concat(global, line.path[1:], local, []string{"--"}, line.arguments), nil
}

func parseCommandLine(app *cli.App, args []string) commandLine {
	line := commandLine{path: []string{app.Name}, command: &cli.Command{Subcommands: app.Commands}}
	// A flag can come before its command, so a name takes a value in all commands or in none.
	known := listAllFlags(app)
	for i := 0; i < len(args); i++ {
		arg := args[i]
		match := flagPattern().FindStringSubmatch(arg)
		expectsCommand := len(line.command.Subcommands) > 0 && len(line.arguments) == 0
		switch {
		case arg == "--":
			line.arguments = append(line.arguments, args[i+1:]...)
			return line
		case match != nil && slices.Contains(cli.HelpFlag.Names(), match[1]), expectsCommand && arg == "help":
			line.help = true
		case match != nil:
			given := parsedFlag{match[1], []string{arg}}
			if f, ok := findFlag(known, given.name).(cli.DocGenerationFlag); ok && f.TakesValue() && match[2] == "" {
				i++
				line.isValueMissing = i == len(args)
				if !line.isValueMissing {
					given.words = append(given.words, args[i])
				}
			}
			line.flags = append(line.flags, given)
		case expectsCommand && line.command.Command(arg) != nil:
			line.path = append(line.path, arg)
			line.command = line.command.Command(arg)
		case strings.HasPrefix(line.command.ArgsUsage, "[--]"):
			// The flags that follow a program's name are that program's.
			line.arguments = args[i:]
			return line
		default:
			line.arguments = append(line.arguments, arg)
		}
	}
	return line
}

// acceptsArgumentCount reports whether a usage such as "TABLE [COLUMN]" or "FILE..." allows n arguments.
func acceptsArgumentCount(usage string, n int) bool {
	words := strings.Fields(strings.TrimPrefix(usage, "[--]"))
	minCount := len(words) - strings.Count(strings.Join(words, " "), "[")
	return n >= minCount && (n <= len(words) || strings.Contains(usage, "..."))
}

func listAllFlags(app *cli.App) []cli.Flag {
	flags := slices.Clone(app.Flags)
	for _, c := range listAllCommands(app.Commands) {
		flags = append(flags, c.Flags...)
	}
	return flags
}

func findFlag(flags []cli.Flag, name string) cli.Flag {
	for _, f := range flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}

func flagNames(app *cli.App, c *cli.Command) (names []string) {
	for _, f := range slices.Concat(c.VisibleFlags(), app.Flags) {
		names = append(names, "--"+f.Names()[0])
	}
	return names
}

func commandNames(parent *cli.Command) (names []string) {
	for _, c := range parent.VisibleCommands() {
		names = append(names, c.Name)
	}
	return names
}

func unknownNameError(kind, word string, choices []string, command string) error {
	if !safeWordPattern().MatchString(word) {
		return usagef("unknown %s; see \"%s --help\"", kind, command)
	}
	distance := func(choice string) int { return levenshtein.ComputeDistance(word, choice) }
	if nearest := slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) }); distance(nearest) <= min(len(strings.TrimLeft(nearest, "-"))/2, 2) {
		return usagef("unknown %s %s; did you mean %s?", kind, word, nearest)
	}
	return usagef("unknown %s %s; see \"%s --help\"", kind, word, command)
}
