package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgsteel/pgsteel/replicator"
)

// Level is the severity of a finding.
type Level string

// The service does not start with a Fatal finding, and does with a Warning.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Fatal   Level = "fatal"
)

// Finding is the outcome of one check.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	// Fix is the statement or command that resolves it, or else an instruction. It is empty at level OK.
	Fix string `json:"fix"`
}

func newOKFinding(check, format string, args ...any) Finding {
	return Finding{Check: check, Level: OK, Message: fmt.Sprintf(format, args...)}
}

// Findings lists the outcomes of checks. As an error it holds only fatal ones.
type Findings []Finding

// Err returns the fatal findings, or nil if there is none.
func (fs Findings) Err() error {
	fatal := slices.DeleteFunc(slices.Clone(fs), func(f Finding) bool { return f.Level != Fatal })
	if len(fatal) == 0 {
		return nil
	}
	return fatal
}

func (fs Findings) Error() string {
	var lines []string
	for _, f := range fs {
		lines = append(lines, f.Message+"\n  fix: "+f.Fix)
	}
	return strings.Join(lines, "\n")
}

// minServerVersion is the first version of PostgreSQL that streams messages through pgoutput.
const minServerVersion = 140000

// DoctorOptions has the parts of the service's config that the checks depend on.
type DoctorOptions struct {
	// Owners maps table owners to their DSNs.
	Owners            map[string]string
	AllowUnboundedWAL bool
}

// Doctor checks that a service can run on conn's database as conn's role, and run well. It changes nothing.
func Doctor(ctx context.Context, conn *pgx.Conn, opts DoctorOptions) (Findings, error) {
	s, err := readServerInfo(ctx, conn)
	if err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	if f := s.checkServer(); f.Level == Fatal {
		return Findings{f}, nil
	}
	s.slot, err = replicator.InspectSlot(ctx, conn)
	if err != nil {
		return nil, err
	}
	schema, err := checkSchema(ctx, conn)
	if err != nil {
		return nil, err
	}
	s.refusesSlot = !opts.AllowUnboundedWAL && !s.slot.Exists &&
		(schema.Level != OK || errors.Is(replicator.CheckRetention(ctx, conn), replicator.ErrUnboundedWAL))
	findings := Findings{s.checkServer(), s.checkWALLevel(), s.checkSlots(), s.checkSenders(), s.checkRetention()}
	for _, check := range []func(context.Context, *pgx.Conn) (Finding, error){checkStandbys, checkPooler, s.checkReplication} {
		f, err := check(ctx, conn)
		if err != nil {
			return nil, err
		}
		findings = append(findings, f)
	}
	findings = append(findings, schema)
	if schema.Level != OK {
		return findings, nil
	}
	more, err := checkTables(ctx, conn, opts.Owners)
	return append(findings, more...), err
}

// serverInfo holds the settings and state that the server checks need.
type serverInfo struct {
	version, walLevel, keepSize, role string
	versionNumber                     int
	standby, onRDS                    bool
	slots, maxSlots                   int
	senders, maxSenders               int
	slot                              replicator.Slot
	// refusesSlot is true if the service would create no slot while retention has no cap.
	refusesSlot bool
}

func readServerInfo(ctx context.Context, conn *pgx.Conn) (s serverInfo, err error) {
	err = conn.QueryRow(ctx, `
		SELECT split_part(current_setting('server_version'), ' ', 1), current_setting('server_version_num')::int, pg_is_in_recovery(),
		    current_setting('wal_level'), coalesce(current_setting('max_slot_wal_keep_size', true), '-1'),
		    quote_ident(session_user), to_regrole('rds_replication') IS NOT NULL,
		    (SELECT count(*) FROM pg_replication_slots), current_setting('max_replication_slots')::int,
		    (SELECT count(*) FROM pg_stat_replication), current_setting('max_wal_senders')::int`).Scan(
		&s.version, &s.versionNumber, &s.standby, &s.walLevel, &s.keepSize, &s.role, &s.onRDS, &s.slots, &s.maxSlots, &s.senders, &s.maxSenders)
	return s, err
}

func (s serverInfo) checkServer() Finding {
	const check = "server"
	switch {
	case s.versionNumber < minServerVersion:
		return Finding{check, Fatal, "PostgreSQL " + s.version + " is too old", "Upgrade to PostgreSQL 14 or later."}
	case s.standby:
		return Finding{check, Fatal, "the server is a standby, and pgsteel has to write", "Connect to the primary, or add target_session_attrs=read-write to the DSN."}
	}
	return newOKFinding(check, "PostgreSQL %s", s.version)
}

// formatRestartFix returns the statement that changes a setting which the server reads only at start-up.
func formatRestartFix(setting string, value any) string {
	return fmt.Sprintf("ALTER SYSTEM SET %s = %v; -- then restart the server", setting, value)
}

func (s serverInfo) checkWALLevel() Finding {
	const check = "wal_level"
	if s.walLevel == "logical" {
		return newOKFinding(check, "logical")
	}
	fix := formatRestartFix(check, "logical")
	if s.onRDS {
		fix = "Set rds.logical_replication to 1 in the parameter group, and reboot."
	}
	return Finding{check, Fatal, "wal_level is " + s.walLevel + ", and must be logical", fix}
}

// headroom is how many slots or senders a fix adds, so that one restart is enough for a while.
const headroom = 4

func (s serverInfo) checkSlots() Finding {
	const check = "slots"
	switch {
	case s.slot.Lost:
		return Finding{check, Warning, "slot " + s.slot.Name + " is lost, so every row has to be recomputed", "pgsteel slot reset"}
	case s.slot.Exists:
		return newOKFinding(check, "slot %s exists", s.slot.Name)
	case s.slots >= s.maxSlots:
		return Finding{check, Fatal, fmt.Sprintf("no replication slot is free: %d of %d are taken", s.slots, s.maxSlots),
			formatRestartFix("max_replication_slots", s.maxSlots+headroom)}
	}
	return newOKFinding(check, "%d of %d are free", s.maxSlots-s.slots, s.maxSlots)
}

func (s serverInfo) checkSenders() Finding {
	const check = "senders"
	switch {
	case s.slot.Active:
		return newOKFinding(check, "one is streaming to pgsteel")
	case s.senders >= s.maxSenders:
		return Finding{check, Fatal, fmt.Sprintf("no WAL sender is free: %d of %d are taken", s.senders, s.maxSenders),
			formatRestartFix("max_wal_senders", s.maxSenders+headroom)}
	}
	return newOKFinding(check, "%d of %d are free", s.maxSenders-s.senders, s.maxSenders)
}

func (s serverInfo) checkRetention() Finding {
	const check = "retention"
	switch {
	case s.keepSize != "-1":
		return newOKFinding(check, "a slot keeps at most %s of WAL", s.keepSize)
	case s.refusesSlot:
		return Finding{check, Fatal, replicator.ErrUnboundedWAL.Error(), replicator.RetentionFix + " -- or pass --allow-unbounded-wal"}
	}
	return Finding{check, Warning, "max_slot_wal_keep_size has no cap, so WAL can fill the disk while the service is down", replicator.RetentionFix}
}

// stalledStandbySlotsSQL lists the slots in synchronized_standby_slots, a setting of PostgreSQL 17, that no standby is using.
const stalledStandbySlotsSQL = `
SELECT name FROM regexp_split_to_table(lower(current_setting('synchronized_standby_slots', true)), '[\s,"]+') name
WHERE name <> '' AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = name AND slot_type = 'physical' AND active)`

func checkStandbys(ctx context.Context, conn *pgx.Conn) (Finding, error) {
	const check = "standbys"
	err := replicator.CheckSynchronous(ctx, conn)
	if errors.Is(err, replicator.ErrSynchronous) {
		return Finding{check, Fatal, err.Error(), "ALTER SYSTEM SET synchronous_standby_names = 'NAME, ...'; SELECT pg_reload_conf();"}, nil
	} else if err != nil {
		return Finding{}, err
	}
	stalled, err := queryStrings(ctx, conn, stalledStandbySlotsSQL)
	if len(stalled) > 0 {
		return Finding{check, Warning, "synchronized_standby_slots holds back pgsteel's stream, as no standby uses slot " + strings.Join(stalled, ", "),
			"Start that standby, or remove its slot from synchronized_standby_slots."}, nil
	}
	return newOKFinding(check, "no commit waits for pgsteel"), err
}

// checkPooler detects a pooler or proxy by a PID that differs from the backend's. A plain proxy is safe, so the
// finding is fatal only if two clients share or swap sessions.
func checkPooler(ctx context.Context, conn *pgx.Conn) (Finding, error) {
	const (
		check = "pooler"
		fix   = "Give pgsteel the server's own host and port. Applications can stay behind the pooler."
	)
	getBackendPID := func(c *pgx.Conn) (pid uint32, err error) {
		err = c.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&pid)
		return pid, err
	}
	first, err := getBackendPID(conn)
	if err != nil || first == conn.PgConn().PID() {
		return newOKFinding(check, "the connection is direct"), err
	}
	other, err := pgx.ConnectConfig(ctx, conn.Config())
	if err != nil {
		return Finding{}, err
	}
	defer Close(other)
	second, secondErr := getBackendPID(other)
	again, err := getBackendPID(conn)
	if second == first || again != first {
		return Finding{check, Fatal, "a pooler shares this connection's session, and the service needs sessions of its own", fix}, errors.Join(secondErr, err)
	}
	return Finding{check, Warning, "a pooler or proxy is between pgsteel and the server; the service is safe only if each client keeps its session", fix}, errors.Join(secondErr, err)
}

// checkReplication opens a replication connection as the service will, which tests the role and the network path.
func (s serverInfo) checkReplication(ctx context.Context, conn *pgx.Conn) (Finding, error) {
	const check = "replication"
	config := conn.Config().Config
	config.RuntimeParams["replication"] = "database"
	stream, err := pgconn.ConnectConfig(ctx, &config)
	switch {
	case err == nil:
		return newOKFinding(check, "role %s may stream changes", s.role), stream.Close(ctx)
	case ctx.Err() != nil:
		return Finding{}, ctx.Err()
	case sqlState(err) == tooManyConnections:
		return Finding{check, Warning, "the server has no free WAL sender for another replication connection", formatRestartFix("max_wal_senders", s.maxSenders+headroom)}, nil
	case sqlState(err) == insufficientPrivilege:
		return Finding{check, Fatal, "role " + s.role + " may not stream changes",
			`Connect as the service's own role, which an administrator creates with "pgsteel install --service-role NAME".`}, nil
	}
	return Finding{check, Fatal, "a replication connection fails: " + formatOneLine(err), "Connect to the server itself, with no pooler or proxy."}, nil
}

// formatOneLine joins the lines that pgx gives for the addresses that it tried.
func formatOneLine(err error) string { return strings.Join(strings.Fields(err.Error()), " ") }
