package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// transferSchema has %d accounts whose amounts sum to zero after every transaction. Each amount reaches
// its own row, a branch's total, the ledger, and a statement that reads the ledger.
const transferSchema = `
	CREATE TABLE branches (id int PRIMARY KEY, total bigint);
	CREATE TABLE accounts (id int PRIMARY KEY, branch_id int REFERENCES branches, amount bigint DEFAULT 0, balance bigint);
	CREATE TABLE statements (branch_id int PRIMARY KEY, balance bigint);
	CREATE INDEX ON accounts (branch_id);
	INSERT INTO branches SELECT generate_series(0, 4);
	INSERT INTO statements SELECT id FROM branches;
	INSERT INTO accounts SELECT i, i %% 5 FROM generate_series(1, %d) i;
	SELECT steel.register('accounts', 'balance', '$amount');
	SELECT steel.register('branches', 'total', '(steel_related_aggregate "sum" "accounts" "balance")');
	SELECT steel.register_posting('accounts', 'cash', '(quantity-add $branch_id $amount)');
	SELECT steel.register('statements', 'balance', '(quantity-balance $branch_id)')`

// transferReadQuery reads steel.status.partial and all results in one snapshot. It gives the names of the violated
// invariants, a checksum that tells one state of the results from another, and whether the results are current.
const transferReadQuery = `
	WITH by_branch AS (
		SELECT b.id, b.total, a.balance, a.checksum, a.is_current, s.balance AS statement,
			(SELECT coalesce(sum(quantity), 0) FROM steel.ledger_balances WHERE account = b.id::text) AS ledger_balance,
			(SELECT coalesce(sum(delta), 0) FROM steel.ledger_entries WHERE account = b.id::text) AS entry_sum
		FROM branches b JOIN statements s ON s.branch_id = b.id JOIN (
			SELECT branch_id, sum(balance) AS balance, sum(abs(balance) * id) AS checksum, bool_and(balance = amount) AS is_current
			FROM accounts GROUP BY 1) a ON a.branch_id = b.id)
	SELECT (SELECT partial FROM steel.status),
		concat_ws(', ',
			CASE WHEN sum(balance) <> 0 THEN 'accounts.balance sums to zero' END,
			CASE WHEN bool_or(total <> balance) THEN 'branches.total matches accounts.balance' END,
			CASE WHEN bool_or(entry_sum <> balance OR ledger_balance <> balance) THEN 'the ledger matches accounts.balance' END,
			CASE WHEN bool_or(statement <> entry_sum) THEN 'statements.balance matches the ledger' END),
		sum(checksum)::text, bool_and(is_current)
	FROM by_branch`

type transferRead struct {
	isPartial  bool
	violations string
	checksum   string
	isCurrent  bool
}

func (r transferRead) isComplete() bool { return r.isCurrent && r.violations == "" && !r.isPartial }

// transferFixture reads the results of transferSchema, and counts what it sees.
type transferFixture struct {
	*steeltest.DB
	t                       *testing.T
	readCount, partialCount int
	checksums               map[string]bool
}

func newTransferFixture(t *testing.T, db *steeltest.DB, accountCount int) *transferFixture {
	t.Helper()
	db.Start()
	execAndWait(t, db, `SET jit = off;`+fmt.Sprintf(transferSchema, accountCount))
	return &transferFixture{DB: db, t: t, checksums: map[string]bool{}}
}

// readResults reads once, and fails the test if it sees half a transaction while partial is false.
func (f *transferFixture) readResults() (r transferRead) {
	f.t.Helper()
	if err := f.Conn().QueryRow(f.t.Context(), transferReadQuery).Scan(&r.isPartial, &r.violations, &r.checksum, &r.isCurrent); err != nil {
		f.t.Fatal(err)
	}
	f.readCount++
	if r.isPartial {
		f.partialCount++
		return r
	}
	if r.violations != "" {
		f.t.Fatalf("read %d has partial = false and violates: %s", f.readCount, r.violations)
	}
	f.checksums[r.checksum] = true
	return r
}

func (f *transferFixture) readUntilComplete() {
	f.t.Helper()
	pgtest.WaitUntil(f.t, "all results are current and partial is false", func() bool { return f.readResults().isComplete() })
}

func (f *transferFixture) expectPartialIsRare() {
	f.t.Helper()
	if f.partialCount*10 > f.readCount {
		f.t.Errorf("partial was true in %d of %d reads, expected at most a tenth", f.partialCount, f.readCount)
	}
}

func TestConcurrentTransfersAppearWhole(t *testing.T) {
	t.Parallel()
	runConcurrentTransfers(t, 40)
}

// runConcurrentTransfers reads until it has seen stateCount different states of the results.
func runConcurrentTransfers(t *testing.T, stateCount int) {
	const accountCount = 50
	f := newTransferFixture(t, steeltest.Install(t), accountCount)
	stop := startConcurrentWriters(t, f.DB, 3, func(random *rand.Rand) string {
		ids := random.Perm(accountCount)
		return fmt.Sprintf(`BEGIN;
			UPDATE accounts SET amount = amount - %d WHERE id = %d; SELECT pg_sleep(0.002);
			UPDATE accounts SET amount = amount + %[1]d WHERE id = %[3]d;
			COMMIT; SELECT pg_sleep(0.005)`, 1+random.IntN(100), 1+min(ids[0], ids[1]), 1+max(ids[0], ids[1]))
	})
	pgtest.WaitUntil(t, fmt.Sprintf("the reader has seen %d states of the results", stateCount), func() bool {
		f.readResults()
		return t.Failed() || len(f.checksums) >= stateCount && f.readCount >= 100
	})
	stop()
	f.readUntilComplete()
	f.expectPartialIsRare()
}

// The trigger makes the backlog take more than a second to write, so it needs several batches.
func TestTransfersInABacklogAppearWhole(t *testing.T) {
	t.Parallel()
	f := newTransferFixture(t, steeltest.Install(t), 6000)
	execAndWait(t, f.DB, formatWriteBackDelay("accounts", "NEW.id % 4 = 0"))
	f.Service.Stop()
	f.Exec(`DO $$ BEGIN FOR i IN 1..3000 LOOP
		SET LOCAL synchronous_commit = off;
		UPDATE accounts SET amount = amount - i WHERE id = i;
		UPDATE accounts SET amount = amount + i WHERE id = 6001 - i;
		COMMIT;
	END LOOP; END $$`)
	f.readResults()
	f.StartWithoutWaiting()
	f.readUntilComplete()
	if len(f.checksums) < 3 {
		t.Errorf("the reader saw %d states of the results, expected one between the first and the last", len(f.checksums))
	}
	f.expectPartialIsRare()
}

func TestRowLockedForOverASecondSetsPartial(t *testing.T) {
	t.Parallel()
	f := newTransferFixture(t, steeltest.InstallIn(t, pgtest.Cluster(t, nil)), 5)
	lockHolder := f.As(f.Owner)
	lockHolder.Exec(`BEGIN; SELECT FROM branches WHERE id = 1 FOR NO KEY UPDATE`)
	started := time.Now()
	f.Exec(`UPDATE accounts SET amount = -7 WHERE id = 1; UPDATE accounts SET amount = 7 WHERE id = 2`)
	pgtest.WaitUntil(t, "partial is true", func() bool { return f.readResults().isPartial })
	if elapsed := time.Since(started); elapsed < time.Second {
		t.Errorf("partial was true %s after the write, expected the service to wait a second for the lock", elapsed)
	}
	f.WaitUntil(`SELECT total = 7 FROM branches WHERE id = 2`)

	// Later transactions are applied, and partial stays true across them and across a restart.
	execWhileStopped(f.DB, `UPDATE accounts SET amount = -9 WHERE id = 3; UPDATE accounts SET amount = 9 WHERE id = 4`)
	pgtest.WaitUntil(t, "the second transfer appears", func() bool {
		f.readResults()
		return steeltest.Scalar[bool](f, `SELECT total = 9 FROM branches WHERE id = 4`)
	})
	f.ExpectRows(`SELECT total, partial FROM branches, steel.status WHERE id = 1`, "0|t")

	lockHolder.Exec(`COMMIT`)
	f.readUntilComplete()
}

func TestTransactionLargerThanABatchSetsPartial(t *testing.T) {
	t.Parallel()
	f := newTransferFixture(t, steeltest.Install(t), 24_000)
	execAndWait(t, f.DB, formatWriteBackDelay("accounts", "NEW.id % 24 = 0"))
	f.Exec(`UPDATE accounts SET amount = CASE id WHEN 1 THEN -23999 ELSE 1 END`)
	f.readUntilComplete()
	if f.partialCount == 0 {
		t.Errorf("partial was false in all %d reads", f.readCount)
	}
}

// The second owner's write-back is held in a trigger, so only the first owner's result can appear.
func TestTransactionOverTwoOwnersSetsPartial(t *testing.T) {
	db, bob := newTwoOwnerFixture(t)
	execAndWait(t, db, `CREATE TABLE cash (id int PRIMARY KEY, x int, y int); INSERT INTO cash VALUES (1, 0); SELECT steel.register('cash', 'y', '$x')`)
	bob.Exec(`SELECT steel.register('t', 'y', '$x')`)
	bob.Wait()
	bob.Exec(formatWriteBackGate("t"))
	db.Wait()
	db.Super.Exec(`UPDATE cash SET x = -1; UPDATE ` + bob.User() + `.t SET x = 6`)
	db.WaitUntil(`SELECT y = -1 FROM cash`)
	bob.ExpectRows(`SELECT y, partial FROM t, steel.status`, "5|t")
	bob.Exec(`UPDATE gates SET is_open = true`)
	bob.Wait()
	bob.ExpectRows(`SELECT y, partial FROM t, steel.status`, "6|f")
	db.Super.Exec(`UPDATE cash SET x = -2; UPDATE ` + bob.User() + `.t SET x = 7`)
	bob.WaitUntil(`SELECT y = 7 AND NOT partial FROM t, steel.status`)
}

func TestWaitNeverReturnsEarly(t *testing.T) {
	t.Parallel()
	runWaitThroughChain(t, 10_500, 3)
}

// runWaitThroughChain passes a version from level0 to level6. Each odd level has fanOut rows that look up the level
// before, and each even level has one row that aggregates the level before. Writers keep changing an input of every level.
func runWaitThroughChain(t *testing.T, fanOut, roundCount int) {
	db := steeltest.New(t)
	schema := `CREATE TABLE level0 (id int PRIMARY KEY, version int, noise int DEFAULT 0); INSERT INTO level0 VALUES (1, 0);`
	for level := 1; level <= 5; level += 2 {
		schema += fmt.Sprintf(`
			CREATE TABLE level%[2]d (id int PRIMARY KEY, noise int DEFAULT 0, version int);
			CREATE TABLE level%[1]d (id int PRIMARY KEY, source_id int REFERENCES level%[3]d, target_id int REFERENCES level%[2]d, noise int DEFAULT 0, version int);
			INSERT INTO level%[2]d VALUES (1);
			INSERT INTO level%[1]d SELECT i, 1, 1 FROM generate_series(1, %[4]d) i;
			SELECT steel.register('level%[1]d', 'version', '(+ (* 0 $noise) $source_id.version)');
			SELECT steel.register('level%[2]d', 'version', '(+ (* 0 $noise) (quotient (steel_related_aggregate "sum" "level%[1]d" "version") %[4]d))');`,
			level, level+1, level-1, fanOut)
	}
	execAndWait(t, db, schema)
	stop := startConcurrentWriters(t, db, 4, func(random *rand.Rand) string {
		level, id := random.IntN(7), 1
		if level%2 == 1 {
			id += random.IntN(fanOut)
		}
		return fmt.Sprintf(`BEGIN; UPDATE level%d SET noise = noise + 1 WHERE id = %d; SELECT pg_sleep(0.002); COMMIT; SELECT pg_sleep(0.005)`, level, id)
	})
	waiter := db.As(db.Owner).Conn()
	for round := range roundCount {
		version := steeltest.Scalar[int](db, `UPDATE level0 SET version = version + 1 RETURNING version`)
		waitResult := make(chan error, 1)
		go func() {
			_, err := waiter.Exec(t.Context(), `SELECT steel.wait('1 minute')`)
			waitResult <- err
		}()
		// A change after the barrier supersedes the awaited one, at a later time in each round.
		time.Sleep(time.Duration(10+100*round) * time.Millisecond)
		_, updateErr := db.Conn().Exec(t.Context(), `UPDATE level0 SET version = version + 1`)
		if err := errors.Join(updateErr, <-waitResult); err != nil {
			t.Fatal(err)
		}
		db.ExpectRows(fmt.Sprintf(`SELECT (SELECT count(*) FROM level5 WHERE version < %d), (SELECT count(*) FROM level6 WHERE version < %[1]d)`, version), "0|0")
	}
	stop()
}
