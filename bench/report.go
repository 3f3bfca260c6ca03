package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// result is a row of the table.
type result struct {
	label string
	unit  string
	value float64
	// peer names what peerValue was measured on. With a peer the target is for the ratio, and otherwise for value.
	peer      string
	peerValue float64
	target    target
	// deadlocks and peerDeadlocks count the transactions that pgbench retried.
	deadlocks, peerDeadlocks int
}

// target is a bound on a result. The zero value is none.
type target struct {
	sign  string
	bound float64
}

func atLeast(bound float64) target { return target{"≥", bound} }
func atMost(bound float64) target  { return target{"≤", bound} }

// formatCells returns the label, pgsteel's value, the peer's, their ratio, the target and whether it is met.
func (r result) formatCells() []string {
	cells := []string{r.label, formatNumber(r.value) + " " + r.unit, "", "", "", ""}
	if r.deadlocks+r.peerDeadlocks > 0 {
		cells[0] += sprintf(" (deadlocks retried: %d with pgsteel, %d with the peer)", r.deadlocks, r.peerDeadlocks)
	}
	compared, unit := r.value, " "+r.unit
	if r.peer != "" {
		compared, unit = r.value/r.peerValue, "x"
		cells[2] = fmt.Sprintf("%s %s (%s)", formatNumber(r.peerValue), r.unit, r.peer)
		cells[3] = fmt.Sprintf("%.2fx", compared)
	}
	if r.target.sign != "" {
		cells[4] = fmt.Sprintf("%s %g%s", r.target.sign, r.target.bound, unit)
		cells[5] = "missed"
		if r.target.sign == "≥" && compared >= r.target.bound || r.target.sign == "≤" && compared <= r.target.bound {
			cells[5] = "met"
		}
	}
	return cells
}

func (b *bench) addResults(results []result) {
	for _, r := range results {
		fmt.Println(" *", strings.Join(slices.DeleteFunc(r.formatCells(), func(cell string) bool { return cell == "" }), " | "))
	}
	b.results = append(b.results, results...)
}

func (b *bench) printResults() {
	fmt.Println("\n| Work | pgsteel | Peer | Ratio | Target | Verdict |\n| --- | --- | --- | --- | --- | --- |")
	for _, r := range b.results {
		fmt.Println("|", strings.Join(r.formatCells(), " | "), "|")
	}
	ctx := context.Background() // An interrupted run still prints what it has.
	fmt.Printf("\n%s. %s, fsync on, shared_buffers=2GB, max_wal_size=16GB. %s. pgsteel %s. -rounds %d -scale %g.\n", describeHardware(),
		readVersion(exec.CommandContext(ctx, b.cluster.Bin("postgres"), "--version")), runtime.Version(),
		readVersion(exec.CommandContext(ctx, "git", "describe", "--tags", "--always", "--dirty")), b.rounds, b.scale)
	if b.profile {
		fmt.Println("-profile was on, which slows every statement.")
	}
}

func readVersion(cmd *exec.Cmd) string {
	out, err := runCommand(cmd)
	if err != nil {
		return "of unknown version"
	}
	return strings.Replace(strings.TrimSpace(out), "postgres (PostgreSQL)", "PostgreSQL", 1)
}

// describeHardware describes the machine, with the details that the system provides.
func describeHardware() string {
	text := fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	cpus, _ := os.ReadFile("/proc/cpuinfo") // Only Linux has it.
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(cpus); model != nil {
		text += " of " + string(model[1])
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return text
	}
	if memory, err := proc.Meminfo(); err == nil && memory.MemTotalBytes != nil {
		text += fmt.Sprintf(", %.0f GiB", float64(*memory.MemTotalBytes)/(1<<30))
	}
	return text
}

// sprintf is fmt.Sprintf with thousands separators.
func sprintf(format string, args ...any) string {
	return message.NewPrinter(language.English).Sprintf(format, args...)
}

// formatNumber prints about three significant digits.
func formatNumber(x float64) string {
	switch {
	case x >= 100 || x == 0:
		return sprintf("%.0f", x)
	case x >= 10:
		return sprintf("%.1f", x)
	default:
		return sprintf("%.2f", x)
	}
}

func median(xs []float64) float64 {
	sorted := slices.Sorted(slices.Values(xs))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// percentile returns the least value that this fraction of the values do not exceed.
func percentile(xs []float64, fraction float64) float64 {
	return slices.Sorted(slices.Values(xs))[int(math.Ceil(fraction*float64(len(xs))))-1]
}
