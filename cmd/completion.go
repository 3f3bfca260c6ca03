package cmd

import (
	"strings"

	"github.com/urfave/cli/v2"
)

// Each script passes the words typed so far to "pgsteel complete-words".
const (
	bashCompletion = `_pgsteel() {
	local IFS=$'\n'
	COMPREPLY=($("$1" complete-words -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _pgsteel pgsteel`

	zshCompletion = `_pgsteel() {
	local -a found
	found=(${(f)"$($words[1] complete-words -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (( $#found )); then compadd -a found; else _files; fi
}
compdef _pgsteel pgsteel`

	fishCompletion = `function __pgsteel
	set -l typed (commandline -opc)
	set -l current (commandline -ct)
	$typed[1] complete-words -- $typed[2..] "$current" 2>/dev/null
end
complete -c pgsteel -f -n '__pgsteel | count >/dev/null' -a '(__pgsteel)'`
)

func (p *program) completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print the completion script for bash, zsh or fish",
		ArgsUsage: "SHELL",
		Description: `Load it from your shell's start-up file.

Examples:
  source <(pgsteel completion bash)
  pgsteel completion fish | source`,
		Action: p.runCompletion,
	}
}

func (p *program) runCompletion(c *cli.Context) error {
	script, ok := map[string]string{"bash": bashCompletion, "zsh": zshCompletion, "fish": fishCompletion}[c.Args().First()]
	if !ok {
		return usagef("the shell must be bash, zsh or fish")
	}
	p.out.printText(script)
	return nil
}

// completeCommand is what the scripts call: it prints the completions of its last word. Package cli's own
// completion appends a flag to the command line, and after a "--" that runs the command.
func (p *program) completeCommand() *cli.Command {
	return &cli.Command{Name: "complete-words", Hidden: true, ArgsUsage: "WORD...", Action: func(c *cli.Context) error {
		app := p.newApp()
		words := c.Args().Slice()
		line := parseCommandLine(app, words[:len(words)-1])
		current := words[len(words)-1]
		choices := commandNames(line.command)
		if strings.HasPrefix(current, "-") {
			choices = append(flagNames(app, line.command), "--help")
		}
		for _, choice := range choices {
			if !line.isValueMissing && strings.HasPrefix(choice, current) {
				p.out.printLine("%s", choice)
			}
		}
		return nil
	}}
}
