package cmd

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/builtin"
	"github.com/pgsteel/pgsteel/plugin"
	"github.com/pgsteel/pgsteel/service"
)

func (p *program) pluginCommand() *cli.Command {
	return &cli.Command{
		Name:  "plugin",
		Usage: "inspect and manage plugins",
		Description: `Plugins are listed in the config file, or compiled into the program.

Examples:
  pgsteel plugin list --config pgsteel.yaml`,
		Subcommands: []*cli.Command{{
			Name:  "list",
			Usage: "show what each plugin may do, without running it",
			Description: `Read this before you trust a plugin.

Examples:
  pgsteel plugin list --config pgsteel.yaml`,
			Flags:  []cli.Flag{configFlag(), jsonFlag()},
			Action: p.runPluginList,
		}, {
			Name:  "check",
			Usage: "start each plugin, and show its functions and hooks",
			Description: `The exit status is 1 if one cannot start.

Examples:
  pgsteel plugin check --config pgsteel.yaml`,
			Flags:  []cli.Flag{configFlag(), jsonFlag()},
			Action: p.runPluginCheck,
		}, {
			Name:  "lock",
			Usage: "pin the plugins' remote modules in their lockfile",
			Description: `Keeps the pins that are there, and runs no plugin code.

Examples:
  pgsteel plugin lock --config pgsteel.yaml`,
			Flags:  []cli.Flag{configFlag()},
			Action: p.runPluginLock,
		}, {
			Name:      "cancel",
			Usage:     "kill a plugin's worker in the running service",
			ArgsUsage: "NAME",
			Description: `The calls in progress fail and are retried, on a new worker.

Examples:
  pgsteel plugin cancel rates`,
			Flags:  []cli.Flag{configFlag()},
			Action: p.withSchema(p.runPluginCancel),
		}},
	}
}

// loadPluginConfig returns the plugins of --config, and the options with which the service would start them.
func (p *program) loadPluginConfig(c *cli.Context) ([]plugin.Config, plugin.Options, error) {
	cfg, err := p.loadConfig(c)
	log := zerolog.New(p.newTextLogWriter()).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	return cfg.Plugins, plugin.Options{BaseDir: cfg.BaseDir, Reserved: builtin.Signatures(), Trusted: cfg.Trusted, Logger: log}, err
}

func (p *program) runPluginList(c *cli.Context) error {
	configs, options, err := p.loadPluginConfig(c)
	if err != nil {
		return err
	}
	plugins, err := plugin.Describe(configs, options)
	if err != nil {
		return err
	}
	p.reportPlugins(c, plugins, func(s plugin.Status) [][]string {
		limits := fmt.Sprintf("%d ms a call", s.TimeoutMs)
		if s.Mode == plugin.ModeIsolated {
			limits += fmt.Sprintf(", %d MB of heap, %s a reply", s.MemoryMb, formatByteSize(int64(s.MaxOutputBytes)))
		}
		if len(s.Permissions) == 0 {
			s.Permissions = []string{"only compute"}
		}
		return append(buildLabelledRows("may", s.Permissions...), []string{"limits", limits})
	})
	return nil
}

func (p *program) runPluginCheck(c *cli.Context) error {
	configs, options, err := p.loadPluginConfig(c)
	if err != nil {
		return err
	}
	plugins, err := plugin.Check(c.Context, configs, options)
	if err != nil {
		return err
	}
	p.reportPlugins(c, plugins, func(s plugin.Status) [][]string {
		if s.State == plugin.StateFailed {
			return buildLabelledRows("error", strings.Split(s.Error, "\n")...)
		}
		var functions []string
		for _, f := range s.Functions {
			functions = append(functions, f.Name+" ("+formatArity(f)+")")
		}
		rows := append(buildLabelledRows("name", s.Name), buildLabelledRows("functions", functions...)...)
		return append(append(rows, buildLabelledRows("hooks", cmp.Or(strings.Join(s.Hooks, ", "), "none"))...), buildLabelledRows("columns", s.Columns...)...)
	})
	for _, s := range plugins {
		if s.State == plugin.StateFailed {
			return errCheckFailed
		}
	}
	return nil
}

// reportPlugins prints a paragraph on each plugin.
func (p *program) reportPlugins(c *cli.Context, plugins []plugin.Status, details func(plugin.Status) [][]string) {
	p.printReport(c, map[string]any{"plugins": append([]plugin.Status{}, plugins...)}, func() {
		if len(plugins) == 0 {
			p.out.printLine("No plugin is configured; --config names the file that lists them.")
		}
		for i, s := range plugins {
			if i > 0 {
				p.out.printLine("")
			}
			p.out.printTable(append([][]string{{"package", s.Package}, {"mode", s.Mode}}, details(s)...))
		}
	})
}

// buildLabelledRows returns a row for each value, with the label on the first.
func buildLabelledRows(label string, values ...string) (rows [][]string) {
	for _, v := range values {
		rows = append(rows, []string{label, v})
		label = ""
	}
	return rows
}

func formatArity(f plugin.FunctionInfo) string {
	switch {
	case f.MaxArgs < 0:
		return fmt.Sprintf("%d or more arguments", f.MinArgs)
	case f.MaxArgs != f.MinArgs:
		return fmt.Sprintf("%d to %d arguments", f.MinArgs, f.MaxArgs)
	case f.MaxArgs == 1:
		return "1 argument"
	}
	return fmt.Sprintf("%d arguments", f.MaxArgs)
}

func (p *program) runPluginLock(c *cli.Context) error {
	configs, options, err := p.loadPluginConfig(c)
	if err != nil {
		return err
	}
	paths, err := plugin.Lock(c.Context, configs, options)
	if err != nil {
		return err
	}
	if len(paths) == 0 {
		p.out.printLine("No plugin has a remote module to pin.")
	}
	for _, path := range paths {
		p.out.printLine("Pinned the remote modules in %s.", path)
	}
	return nil
}

func (p *program) runPluginCancel(c *cli.Context, conn *pgx.Conn) error {
	name := c.Args().First()
	if err := service.CancelPlugin(c.Context, conn, name); err != nil {
		return err
	}
	p.out.printLine("Cancelled %s. Its next call starts a new worker.", name)
	return nil
}
