package simulation

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/plan"
	"github.com/pgsteel/pgsteel/internal/scheduler"
	"github.com/pgsteel/pgsteel/internal/work"
)

var kindNames = [...]string{work.Reload: "reload", work.Deferred: "deferred", work.WritePending: "write-pending", work.Freezing: "freezing",
	work.Log: "log", work.Retried: "retried", work.FanOut: "fan-out", work.Stale: "stale", work.Thawing: "thawing"}

func (s *simulation) tracef(format string, args ...any) {
	if s.trace != nil {
		_, _ = fmt.Fprintf(s.trace, "%8.4f %s\n", s.now.Sub(startTime).Seconds(), fmt.Sprintf(format, args...)) // A failure to trace does not change the run.
	}
}

func describeTable(t *plan.Table) string { return t.Name + t.UniqueKeyColumns }

func (s *simulation) traceCommit(c *commit) {
	if s.trace == nil {
		return
	}
	changes, name := make([]string, len(c.changes)), "commit"
	for i := range c.changes {
		changes[i] = c.changes[i].String()
	}
	if c.isWriteBack {
		name = "  write-back"
	}
	s.tracef("%s %d: %s", name, c.lsn, strings.Join(changes, "; "))
}

func (s *simulation) traceJob(job *scheduler.Job) {
	if s.trace == nil {
		return
	}
	var cursors []string
	for _, segment := range job.Segments {
		cursors = append(cursors, fmt.Sprintf("%d+%d", segment.Cursor.LSN, segment.Cursor.Offset))
	}
	names := [...]string{scheduler.ApplyCommits: "apply commits", scheduler.ProcessKeys: "process keys", scheduler.ExpandFanOuts: "expand fan-outs", scheduler.Rescan: "rescan"}
	s.tracef("job: %s %v, %s", names[job.Kind], cursors, describeBacklog(job.Backlog))
}

// describeBacklog lists the fields that are set.
func describeBacklog(backlog work.Backlog) string {
	fields := strings.Fields(strings.Trim(fmt.Sprintf("%+v", backlog), "{}"))
	return strings.Join(slices.DeleteFunc(fields, func(field string) bool { return strings.HasSuffix(field, ":false") || strings.HasSuffix(field, ":[]") }), " ")
}

func (s *simulation) traceItems(verb string, items []work.Item) {
	for i := 0; s.trace != nil && i < len(items); i++ {
		item := items[i]
		s.tracef("  %s %s %s %x, ordered %t, provenance %v", verb, kindNames[item.Kind], describeTable(s.plan.GetTable(item.Table)),
			slices.Collect(item.All()), item.IsOrdered, item.Provenance)
	}
}

// traceFrozenCells lists the cells that have frozen or thawed since its last call.
func (s *simulation) traceFrozenCells() {
	cells := s.readStoredHistory().cells
	var lines []string
	for id, state := range cells {
		if !state.equals(s.tracedCells[id]) {
			lines = append(lines, fmt.Sprintf("  %s of %x is %s", id.cell.name, id.key, state))
		}
	}
	s.tracedCells = cells
	for _, line := range slices.Sorted(slices.Values(lines)) {
		s.tracef("%s", line)
	}
}

func (s *simulation) traceResult(cs *engine.ChangeSet, result scheduler.Result, isPartial bool) {
	if s.trace == nil {
		return
	}
	var positions []string
	for _, changes := range cs.Tables {
		if changes.Applied != changes.Table.State.AppliedPosition {
			positions = append(positions, fmt.Sprint(changes.Table.Name, changes.Applied))
		}
	}
	s.traceItems("queue", result.Queued)
	s.traceFrozenCells()
	s.tracef("  done: applied %v, keys %t, balances %v, partial %t", positions, result.HasFinishedItems, s.getBalances(), isPartial)
}
