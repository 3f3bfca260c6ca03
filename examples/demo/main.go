// Command demo shows pgsteel at work on a small shop, in a private PostgreSQL
// cluster that it removes again. `make demo` runs it.
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/rs/zerolog"

	"github.com/pgsteel/pgsteel/internal/pgdev"
	"github.com/pgsteel/pgsteel/migrations"
	"github.com/pgsteel/pgsteel/service"
)

var (
	//go:embed shop.sql
	shopSQL string
	//go:embed scripts.sql
	scriptsSQL string
	//go:embed writes.sql
	writesSQL string
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := runDemo(ctx, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func runDemo(ctx context.Context, out io.Writer) (err error) {
	cluster, err := pgdev.Start(ctx, pgdev.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()

	dsn := cluster.DSN("postgres")
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close(ctx)) }()
	if _, err := migrations.Install(ctx, conn, migrations.Options{}); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, shopSQL); err != nil {
		return err
	}
	return withService(ctx, dsn, func() error {
		if err := runStep(ctx, conn, out, "1. Register five scripts on tables that already have rows.", scriptsSQL); err != nil {
			return err
		}
		if err := runStep(ctx, conn, out, "2. Write as any application would. The totals and the stock follow.", writesSQL); err != nil {
			return err
		}
		_, err := fmt.Fprintln(out, "To try your own, see docs/tutorial.md.")
		return err
	})
}

// withService calls work once the service is ready, and then stops the service.
func withService(ctx context.Context, dsn string, work func() error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	starting, started := context.WithCancel(ctx)
	defer started()
	logger := zerolog.New(zerolog.ConsoleWriter{Out: os.Stderr}).Level(zerolog.WarnLevel)
	done := make(chan error, 1)
	go func() { done <- service.Run(ctx, service.Config{DSN: dsn, Logger: logger, Ready: started}) }()

	select {
	case err := <-done:
		return errors.Join(err, ctx.Err())
	case <-starting.Done():
		err := work()
		stop()
		return errors.Join(err, <-done)
	}
}

// runStep runs some SQL, waits for its effects and prints the tables.
func runStep(ctx context.Context, conn *pgx.Conn, out io.Writer, title, sql string) error {
	if _, err := fmt.Fprintf(out, "%s\n\n%s\n", title, sql); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, sql); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, "SELECT steel.wait()"); err != nil {
		return err
	}
	for _, shown := range []struct{ title, query string }{
		{"products", "TABLE products ORDER BY id"},
		{"orders", "TABLE orders ORDER BY id"},
		{"lines", "TABLE lines ORDER BY id"},
		{"steel.ledger_entries", "SELECT account, delta, name, row_key, reason FROM steel.ledger_entries ORDER BY account, posted_at, name, row_key"},
	} {
		if err := printQuery(ctx, conn, out, shown.title, shown.query); err != nil {
			return err
		}
	}
	return nil
}

// printQuery prints a query's rows in PostgreSQL's own text.
func printQuery(ctx context.Context, conn *pgx.Conn, out io.Writer, title, query string) error {
	result := conn.PgConn().ExecParams(ctx, query, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return result.Err
	}
	t := table.NewWriter()
	t.SetStyle(table.StyleLight)
	t.SetTitle(title)
	var header table.Row
	for _, field := range result.FieldDescriptions {
		header = append(header, field.Name)
	}
	t.AppendHeader(header)
	for _, values := range result.Rows {
		var row table.Row
		for _, value := range values {
			row = append(row, string(value))
		}
		t.AppendRow(row)
	}
	_, err := fmt.Fprintf(out, "%s\n\n", t.Render())
	return err
}
