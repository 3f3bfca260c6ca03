// Package cmd is the pgsteel command line. Import it to build pgsteel with trusted plugins:
//
//	func main() { cmd.Main(luhn.Plugin{}) }
//
// Each command has a file that holds its flags and its output; behaviour lives in other packages.
package cmd

import (
	"context"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/plugin"
)

// Version is what --version prints. The linker sets it; if it is empty, the build information is used.
var Version string

// Main runs the command that os.Args names, with these trusted plugins, and exits.
func Main(plugins ...plugin.Plugin) {
	tuneGC()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends a shutdown that hangs.
	context.AfterFunc(ctx, stop)
	os.Exit(newProgram(os.Stdin, os.Stdout, os.Stderr, plugins).runCommandLine(ctx, os.Args[1:]))
}

// tuneGC trades memory for CPU, up to a limit, unless the environment has its own settings. The heap is nearly all
// one batch, so by default it would be collected several times a batch. A short command then needs no collection at all.
func tuneGC() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(160 << 20)
	}
}

// program is one invocation: its streams and its plugins.
type program struct {
	stdin    io.Reader
	out, err *printer
	trusted  []plugin.Plugin
}

func newProgram(stdin io.Reader, stdout, stderr io.Writer, trusted []plugin.Plugin) *program {
	return &program{stdin: stdin, out: &printer{w: stdout}, err: &printer{w: stderr}, trusted: trusted}
}

// listCommands lists the commands in the order of the help. A command's ArgsUsage also says how
// many arguments it takes, its Description ends with examples, and docs/cli.md has a section on it.
func (p *program) listCommands() []*cli.Command {
	return []*cli.Command{
		p.devCommand(),
		p.installCommand(),
		p.uninstallCommand(),
		p.runCommand(),
		p.execCommand(),
		p.statusCommand(),
		p.doctorCommand(),
		p.verifyCommand(),
		p.dumpCommand(),
		p.slotCommand(),
		p.vetCommand(),
		p.evalCommand(),
		p.tryCommand(),
		p.explainCommand(),
		p.graphCommand(),
		p.pluginCommand(),
		p.completionCommand(),
		p.completeCommand(),
	}
}

const appDescription = `Declare a column's formula in SQL, and the service keeps it up to date.
Exit status: 0 success, 1 refused or a check failed, 2 bad usage or no connection.

Examples:
  pgsteel dev
  pgsteel install --dsn postgres://admin@localhost/shop --grant app
  pgsteel run --dsn postgres://app@localhost/shop
  pgsteel help slot reset`

func (p *program) newApp() *cli.App {
	app := &cli.App{
		Name:                      "pgsteel",
		Usage:                     "computed columns, roll-ups and a ledger for PostgreSQL",
		UsageText:                 "pgsteel COMMAND [options] [arguments]",
		Description:               appDescription,
		Version:                   getVersion(),
		Flags:                     []cli.Flag{dsnFlag()},
		Commands:                  p.listCommands(),
		Writer:                    p.out,
		ErrWriter:                 p.err,
		HideHelpCommand:           true,
		DisableSliceFlagSeparator: true,
		ExitErrHandler:            func(*cli.Context, error) {}, // runCommandLine turns errors into the exit status.
	}
	for _, c := range listAllCommands(app.Commands) {
		c.HideHelpCommand = true
		c.OnUsageError = func(_ *cli.Context, err error, _ bool) error { return usageError{err} }
		c.CustomHelpTemplate = cli.CommandHelpTemplate
		if len(c.Subcommands) > 0 {
			c.CustomHelpTemplate = cli.SubcommandHelpTemplate
		}
		c.CustomHelpTemplate += "\nGLOBAL OPTIONS:\n   " + app.Flags[0].String() + "\n"
	}
	return app
}

// listAllCommands returns the commands, each followed by its subcommands.
func listAllCommands(commands []*cli.Command) (all []*cli.Command) {
	for _, c := range commands {
		all = append(append(all, c), listAllCommands(c.Subcommands)...)
	}
	return all
}

// runCommandLine runs a command line, without the program's name, and returns the exit status.
func (p *program) runCommandLine(ctx context.Context, args []string) int {
	app := p.newApp()
	args, err := reorderArguments(app, args)
	if err == nil {
		err = app.RunContext(ctx, append([]string{app.Name}, args...))
	}
	if err == nil {
		err = p.out.writeErr
	}
	return p.reportError(ctx, err)
}

func getVersion() string {
	const module = "github.com/pgsteel/pgsteel"
	if Version != "" {
		return Version
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		// In a build with trusted plugins, pgsteel is a dependency.
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
