package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// clientCount is how many connections pgbench writes on.
const clientCount = 16

// runPgbench runs pgbench and returns its report. A deadlock's victim is retried.
func (db *database) runPgbench(ctx context.Context, args ...string) (string, error) {
	config, err := pgconn.ParseConfig(db.bench.cluster.DSN(db.name))
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, db.bench.cluster.Bin("pgbench"),
		"-n", "-M", "prepared", "-c", strconv.Itoa(clientCount), "-j", "2", "--max-tries", "100",
		"-h", config.Host, "-p", fmt.Sprint(config.Port), "-U", config.User)
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = append(os.Environ(), "PGDATABASE="+db.name, "PGPASSWORD="+config.Password, "PGAPPNAME=pgbench", "LC_ALL=C")
	report, err := runCommand(cmd)
	if err != nil {
		return "", err
	}
	if failed, err := parseMetric(report, "number of failed transactions: "); err != nil || failed > 0 {
		return "", fmt.Errorf("pgbench did not finish every transaction:\n%s", getLastLines(report))
	}
	return report, nil
}

// runTransactions times transactionsPerClient transactions on each client, leaving out the time taken to connect.
// Equal seeds give every contender the same transactions.
func (db *database) runTransactions(ctx context.Context, transactionsPerClient, seed int, args ...string) (timing, error) {
	var report string
	t, err := db.measureWork(ctx, func() (err error) {
		report, err = db.runPgbench(ctx, append([]string{"-t", strconv.Itoa(transactionsPerClient), "--random-seed", strconv.Itoa(seed)}, args...)...)
		return err
	})
	if err != nil {
		return t, err
	}
	connectingMillis, err := parseMetric(report, "initial connection time = ")
	if err != nil {
		return t, err
	}
	retries, err := parseMetric(report, "total number of retries: ")
	return timing{t.committed - connectingMillis/1000, t.settled - connectingMillis/1000, int(retries)}, err
}

// parseMetric returns the number that follows a label in pgbench's report.
func parseMetric(report, label string) (float64, error) {
	match := regexp.MustCompile(regexp.QuoteMeta(label) + `([\d.]+)`).FindStringSubmatch(report)
	if match == nil {
		return 0, fmt.Errorf("pgbench did not report %q", label)
	}
	return strconv.ParseFloat(match[1], 64)
}
