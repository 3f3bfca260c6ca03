package cmd

import (
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/vet"
)

// scriptSource is a script's text, and its name in messages.
type scriptSource struct{ name, text string }

// readScript reads a file, or standard input for "-".
func (p *program) readScript(c *cli.Context, path string) (scriptSource, error) {
	name, r := "<stdin>", p.stdin
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return scriptSource{}, usageError{err}
		}
		defer f.Close() //nolint:errcheck // It is only read.
		name, r = path, f
	}
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		// This is enough for vetting to see that a script is too long, whatever its line ends.
		text, err = io.ReadAll(io.LimitReader(r, 3*syntax.MaxBytes))
		done <- err
	}()
	select {
	case <-c.Done():
		return scriptSource{}, c.Err()
	case err := <-done:
		if err != nil {
			return scriptSource{}, usageError{err}
		}
		return scriptSource{name, string(text)}, nil
	}
}

// openPlugins starts the plugins of --config and those compiled in. The caller closes the set.
func (p *program) openPlugins(c *cli.Context) (*plugin.Set, *vet.Names, error) {
	configs, options, err := p.loadPluginConfig(c)
	if err != nil {
		return nil, nil, err
	}
	set, err := plugin.Open(c.Context, configs, options)
	if err != nil {
		return nil, nil, err
	}
	return set, vet.NewNames(append(builtin.Signatures(), set.Signatures()...)...), nil
}

// printProblems prints each of a script's problems, with its line and a caret.
func (p *printer) printProblems(s scriptSource, problems vet.Problems) {
	for _, problem := range problems {
		p.printLine("%s:%d:%d: %s [%s]", s.name, problem.Line, problem.Col, problem.Message, problem.Stage)
		if excerpt := vet.Excerpt(s.text, problem.Line, problem.Col); excerpt != "" {
			p.printText(excerpt)
		}
		if problem.Hint != "" {
			p.printLine("hint: %s", problem.Hint)
		}
	}
}
