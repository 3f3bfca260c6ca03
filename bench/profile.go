package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"
)

// cpuTimes is the CPU seconds that each of the service's processes has used, by kind and then by process id.
type cpuTimes map[string]map[int]float64

func (db *database) readCPUTimes(ctx context.Context) (cpuTimes, error) {
	u := cpuTimes{"service": {db.service.cmd.Process.Pid: 0}, "client backend": {}, "walsender": {}}
	var pid int
	var kind string
	rows, _ := db.bench.admin.Query(ctx, `SELECT pid, backend_type FROM pg_stat_activity
		WHERE datname = $1 AND backend_type IN ('client backend', 'walsender') AND application_name NOT IN ($2, 'pgbench')`, db.name, applicationName)
	if _, err := pgx.ForEachRow(rows, []any{&pid, &kind}, func() error { u[kind][pid] = 0; return nil }); err != nil {
		return nil, err
	}
	for kind, processes := range u {
		for pid := range processes {
			seconds, err := readCPUSeconds(pid)
			if err != nil && (kind == "service" || !errors.Is(err, fs.ErrNotExist)) {
				return nil, fmt.Errorf("read CPU time, which needs Linux: %w", err)
			}
			processes[pid] = seconds
		}
	}
	return u, nil
}

// readCPUSeconds reads the scheduler's statistics, whose resolution is far finer than a process's ticks.
func readCPUSeconds(pid int) (seconds float64, err error) {
	threads, err := procfs.AllThreads(pid)
	for _, thread := range threads {
		stat, err := thread.Schedstat()
		if err != nil {
			return 0, err
		}
		seconds += time.Duration(stat.RunningNanoseconds).Seconds()
	}
	return seconds, err
}

// cpuUsage is the seconds used by the service, by its backends that are still running, and by its walsender.
type cpuUsage struct{ service, backends, walsender float64 }

func (db *database) measureCPU(ctx context.Context, work func() error) (cpuUsage, error) {
	before, err := db.readCPUTimes(ctx)
	if err != nil {
		return cpuUsage{}, err
	}
	if err := work(); err != nil {
		return cpuUsage{}, err
	}
	after, err := db.readCPUTimes(ctx)
	used := func(kind string) (seconds float64) {
		for pid, total := range after[kind] {
			seconds += max(0, total-before[kind][pid])
		}
		return seconds
	}
	return cpuUsage{used("service"), used("client backend"), used("walsender")}, err
}

// readPeakMegabytes returns the most memory that the service has had resident.
func (s *service) readPeakMegabytes() (float64, error) {
	p, err := procfs.NewProc(s.cmd.Process.Pid)
	if err != nil {
		return 0, fmt.Errorf("read memory use, which needs Linux: %w", err)
	}
	status, err := p.NewStatus()
	return float64(status.VmHWM) / 1e6, err
}

const topStatementsSQL = `
SELECT format('%9s %7s %8s %9s %7s  %s%s', round(total_exec_time), round(total_plan_time), calls, rows, round(wal_bytes / 1e6, 1),
    CASE WHEN NOT toplevel THEN '(nested) ' END, left(regexp_replace(trim(query), '\s+', ' ', 'g'), 170))
FROM pg_stat_statements s JOIN pg_database d ON d.oid = s.dbid
WHERE datname = $1 AND query !~ 'steel\.wait\(|pg_sleep'
ORDER BY total_exec_time + total_plan_time DESC LIMIT 20`

// withProfile runs work, and under -profile prints where pgsteel's time went.
func (db *database) withProfile(ctx context.Context, work func() error) error {
	if !db.bench.profile || db.service == nil {
		return work()
	}
	if _, err := db.bench.admin.Exec(ctx, "SELECT pg_stat_statements_reset()"); err != nil {
		return err
	}
	used, err := db.measureCPU(ctx, work)
	if err != nil {
		return err
	}
	rows, _ := db.bench.admin.Query(ctx, topStatementsSQL, db.name)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	fmt.Println("  exec ms plan ms    calls      rows  WAL MB  statement")
	for _, line := range lines {
		fmt.Println(line)
	}
	fmt.Printf("   CPU seconds: service %.2f, its backends %.2f, walsender %.2f\n", used.service, used.backends, used.walsender)
	return nil
}
