package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

// Writer w owns the ids from w*historyKeyStride on, in every table. It changes only its own rows, and
// points them to any writer's products and rates.
const (
	historyWriterCount = 3
	historyKeyStride   = 100
)

// historyModelSchema has frozen columns over a two-hop lookup, over frozen children and over open children.
// row_id identifies a row across key changes and key reuse, and is the line's account in the ledger.
const historyModelSchema = `
	CREATE TABLE rates (id int PRIMARY KEY, rate numeric NOT NULL);
	CREATE TABLE products (id int PRIMARY KEY, rate_id int NOT NULL REFERENCES rates, price numeric NOT NULL);
	CREATE TABLE invoices (id int PRIMARY KEY, issued boolean NOT NULL, discount int NOT NULL DEFAULT 0,
		total numeric, largest numeric, row_id int GENERATED ALWAYS AS IDENTITY);
	CREATE TABLE lines (id int PRIMARY KEY, invoice_id int NOT NULL REFERENCES invoices ON UPDATE CASCADE, product_id int NOT NULL REFERENCES products,
		qty int NOT NULL, net numeric, gross numeric, row_id int GENERATED ALWAYS AS IDENTITY);
	CREATE INDEX ON lines (invoice_id);
	INSERT INTO rates SELECT 100 * w, 0.1 FROM generate_series(0, 2) w;
	INSERT INTO products SELECT id + n, id, 10 + n FROM rates, generate_series(0, 1) n;
	INSERT INTO invoices SELECT id + n, false FROM rates, generate_series(0, 4) n;
	INSERT INTO lines SELECT id + n, id + n % 5, n % 3 * 100, 1 + n FROM rates, generate_series(0, 14) n;
	SELECT steel.register('lines', 'net', '(* $qty $products.price)');
	SELECT steel.register('lines', 'gross', '(* $net (+ 1 $products.rates.rate))', frozen_when => '$invoices.issued');
	SELECT steel.register_posting('lines', 'revenue', '(quantity-add $row_id $gross)', frozen_when => '$invoices.issued');
	SELECT steel.register('invoices', 'total', '(- (steel_related_aggregate "sum" "lines" "gross") $discount)', frozen_when => '$issued');
	SELECT steel.register('invoices', 'largest', '(coalesce (steel_related_aggregate "max" "lines" "net") 0)', frozen_when => '$issued');`

// historyModelOracle records frozen values in plain SQL, and reads no computed column. record_freezes holds a lock
// until its transaction commits, so it sees exactly the transactions that precede that one in commit order.
const historyModelOracle = `
	CREATE TABLE frozen_lines (row_id int PRIMARY KEY, gross numeric);
	CREATE TABLE frozen_invoices (row_id int PRIMARY KEY, total numeric, largest numeric);
	CREATE VIEW current_lines AS
	SELECT l.row_id, invoice_id, issued, qty * price AS net, qty * price * (1 + rate) AS gross
	FROM lines l JOIN invoices i ON i.id = invoice_id JOIN products p ON p.id = product_id JOIN rates r ON r.id = rate_id;
	CREATE VIEW expected_lines AS
	SELECT row_id, invoice_id, net, coalesce(f.gross, c.gross) AS gross FROM current_lines c FULL JOIN frozen_lines f USING (row_id);
	CREATE VIEW current_invoices AS
	SELECT i.row_id, issued, coalesce(sum(l.gross), 0) - discount AS total, coalesce(max(l.net), 0) AS largest
	FROM invoices i LEFT JOIN expected_lines l ON invoice_id = i.id GROUP BY i.id;
	CREATE VIEW expected_invoices AS
	SELECT row_id, coalesce(f.total, c.total) AS total, coalesce(f.largest, c.largest) AS largest
	FROM current_invoices c LEFT JOIN frozen_invoices f USING (row_id);
	CREATE PROCEDURE record_thaws() LANGUAGE plpgsql AS $$ BEGIN
		DELETE FROM frozen_lines WHERE row_id IN (SELECT row_id FROM current_lines WHERE NOT issued);
		DELETE FROM frozen_invoices WHERE row_id IN (SELECT row_id FROM invoices WHERE NOT issued);
	END $$;
	CREATE PROCEDURE record_freezes() LANGUAGE plpgsql AS $$ BEGIN
		PERFORM pg_advisory_xact_lock(1);
		INSERT INTO frozen_lines SELECT row_id, gross FROM current_lines c
		WHERE issued AND NOT EXISTS (SELECT FROM frozen_lines WHERE row_id = c.row_id);
		INSERT INTO frozen_invoices SELECT row_id, total, largest FROM current_invoices c
		WHERE issued AND NOT EXISTS (SELECT FROM frozen_invoices WHERE row_id = c.row_id);
	END $$`

// historyWriter draws one client's transactions. None can fail or deadlock by the application's fault.
type historyWriter struct {
	randomSource
	firstID int
}

func (w historyWriter) drawInvoiceID() int { return w.firstID + w.IntN(6) }

func (w historyWriter) drawLineID() int { return w.firstID + w.IntN(20) }

func (w historyWriter) drawRateID() int { return historyKeyStride * w.IntN(historyWriterCount) }

func (w historyWriter) drawProductID() int { return w.drawRateID() + w.IntN(2) }

// drawStatements returns one operation of the application.
func (w historyWriter) drawStatements() []string {
	invoiceID, lineID, number := w.drawInvoiceID(), w.drawLineID(), 1+w.IntN(30)
	setIssued := func(isIssued bool) string {
		return fmt.Sprintf("UPDATE invoices SET issued = %t WHERE id = %d", isIssued, invoiceID)
	}
	insertLine := fmt.Sprintf("INSERT INTO lines SELECT %d, id, %d, %d FROM invoices WHERE id = %d ON CONFLICT DO NOTHING", lineID, w.drawProductID(), number, invoiceID)
	switch choice := w.IntN(100); {
	case choice < 14:
		return []string{setIssued(true)}
	case choice < 19:
		return []string{setIssued(false)}
	case choice < 24:
		return []string{setIssued(false), fmt.Sprintf("UPDATE lines SET qty = %d WHERE invoice_id = %d", number, invoiceID), setIssued(true)}
	case choice < 33:
		return []string{fmt.Sprintf("UPDATE rates SET rate = %d / 100.0 WHERE id = %d", number, w.firstID)}
	case choice < 44:
		return []string{fmt.Sprintf("UPDATE products SET price = %d / 4.0, rate_id = %d WHERE id = %d", number, w.drawRateID(), w.firstID+w.IntN(2))}
	case choice < 51:
		return []string{fmt.Sprintf("UPDATE lines SET qty = %d, product_id = %d WHERE id = %d", number, w.drawProductID(), lineID)}
	case choice < 54:
		return []string{fmt.Sprintf("UPDATE invoices SET discount = %d WHERE id = %d", number, invoiceID)}
	case choice < 60:
		return []string{fmt.Sprintf("UPDATE lines l SET invoice_id = i.id FROM invoices i WHERE l.id = %d AND i.id = %d", lineID, invoiceID)}
	case choice < 76:
		return []string{fmt.Sprintf("INSERT INTO invoices VALUES (%d, %t) ON CONFLICT DO NOTHING", invoiceID, w.oneIn(2)), insertLine}
	case choice < 80:
		return []string{fmt.Sprintf("DELETE FROM lines WHERE id = %d", lineID)}
	case choice < 82:
		return []string{fmt.Sprintf("DELETE FROM lines WHERE invoice_id = %d", invoiceID), fmt.Sprintf("DELETE FROM invoices WHERE id = %d", invoiceID)}
	case choice < 88:
		return []string{fmt.Sprintf("UPDATE lines SET id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM lines WHERE id = %[1]d)", w.drawLineID(), lineID)}
	case choice < 92:
		// TestHistoryIsNotThawedByACascade changes the key of an issued parent.
		return []string{fmt.Sprintf("UPDATE invoices SET id = %d WHERE id = %d AND NOT issued AND NOT EXISTS (SELECT FROM invoices WHERE id = %[1]d)", w.drawInvoiceID(), invoiceID)}
	case choice < 96:
		return []string{fmt.Sprintf("UPDATE lines SET gross = NULL, net = -1 WHERE id = %d", lineID), fmt.Sprintf("UPDATE invoices SET total = -1 WHERE id = %d", invoiceID)}
	default:
		return append(append([]string{"SAVEPOINT s"}, w.drawStatements()...), "ROLLBACK TO s")
	}
}

func (w historyWriter) drawTransaction() string {
	statements := []string{"BEGIN"}
	for range 1 + w.IntN(3) {
		for _, statement := range w.drawStatements() {
			statements = append(statements, statement, "CALL record_thaws()")
		}
	}
	if w.oneIn(15) {
		return strings.Join(append(statements, "ROLLBACK"), ";\n")
	}
	return strings.Join(append(statements, "CALL record_freezes()", "COMMIT"), ";\n")
}

// historyModel is an invoicing application whose history is drawn from a seed.
type historyModel struct {
	t       *testing.T
	db      *steeltest.DB
	writers []historyWriter
}

// runWriters runs the writers until action returns and transactionsPerRound transactions have run.
func (m historyModel) runWriters(action func()) {
	m.t.Helper()
	var actionDone atomic.Bool
	var group errgroup.Group
	m.t.Cleanup(func() { _ = group.Wait() }) // After a failure, the writers end with the test's context.
	for _, w := range m.writers {
		group.Go(func() error {
			conn, err := m.db.Dial(m.t.Context())
			if err != nil {
				return err
			}
			defer conn.Close(m.t.Context()) //nolint:errcheck // No transaction is open.
			for count := 0; count < transactionsPerRound/historyWriterCount || !actionDone.Load(); count++ {
				sql := w.drawTransaction()
				if _, err := conn.Exec(m.t.Context(), sql); err != nil {
					return fmt.Errorf("%w\n%s", err, sql)
				}
				time.Sleep(time.Duration(w.IntN(10)) * time.Millisecond)
			}
			return nil
		})
	}
	action()
	actionDone.Store(true)
	if err := group.Wait(); err != nil {
		m.t.Fatalf("an application transaction failed: %v", err)
	}
}

// checkResults compares every cell and balance with the oracle. It returns how many frozen lines differ from their current value.
func (m historyModel) checkResults() (divergedCount int) {
	m.t.Helper()
	m.db.Wait()
	m.db.ExpectRows(`SELECT table_name, name, row_key, message FROM steel.errors`)
	m.db.ExpectSameRows(`SELECT row_id, net, gross FROM lines`, `SELECT row_id, net, gross FROM expected_lines WHERE invoice_id IS NOT NULL`)
	m.db.ExpectSameRows(`SELECT row_id, total, largest FROM invoices`, `TABLE expected_invoices`)
	expectBalances(m.t, m.db, `SELECT 'public', row_id, gross FROM expected_lines`)
	return steeltest.Scalar[int](m.db, `SELECT count(*) FROM frozen_lines f JOIN current_lines c USING (row_id) WHERE f.gross <> c.gross`)
}

func runHistoryModel(t *testing.T, seed int, mode string) {
	db := steeltest.Install(t)
	enableEarlyStreaming(db)
	process := db.Spawn()
	process.WaitUntilReady()
	execAndWait(t, db, historyModelSchema+historyModelOracle)
	m := historyModel{t: t, db: db}
	for id := range historyWriterCount {
		m.writers = append(m.writers, historyWriter{newRandomSource(seed, id), id * historyKeyStride})
	}
	random := newRandomSource(seed, historyWriterCount)
	restart := func() {
		process = db.Spawn()
		process.WaitUntilReady()
	}
	divergedCount := 0
	for range getEnvInt(t, "PGSTEEL_ROUNDS", 3) {
		switch mode {
		case "up":
			m.runWriters(func() {})
		case "down":
			process.Stop()
			m.runWriters(func() {})
			restart()
		case "killed":
			m.runWriters(func() {
				for range 2 {
					time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
					process.Kill()
					restart()
				}
			})
		}
		divergedCount += m.checkResults()
	}
	if divergedCount == 0 {
		t.Error("every frozen value equalled the row's current value, so the checks proved nothing")
	}
	db.ExpectRows(`TABLE steel.uncertain_freezes`)
}

// runHistoryModels runs seedCount seeds, each with the service up, down and killed.
func runHistoryModels(t *testing.T, seedCount int) {
	firstSeed := getEnvInt(t, "PGSTEEL_SEED", 1)
	for seed := firstSeed; seed < firstSeed+seedCount; seed++ {
		for _, mode := range []string{"up", "down", "killed"} {
			t.Run(fmt.Sprintf("seed=%d/%s", seed, mode), func(t *testing.T) {
				t.Parallel()
				runHistoryModel(t, seed, mode)
			})
		}
	}
}

func TestModelOfHistory(t *testing.T) {
	t.Parallel()
	runHistoryModels(t, getEnvInt(t, "PGSTEEL_SEEDS", 2))
}
