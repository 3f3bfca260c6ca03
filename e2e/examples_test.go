package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestInvoicesExample(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Psql("../examples/invoices.sql")
	db.ExpectRows(`SELECT id, total, due FROM invoices ORDER BY id`, "1|117.16|17.16", "2|53.43|53.43")
	db.Exec(`
		CREATE TABLE issued_prices (id, price, vat_rate) AS VALUES (1, 39.90, 0.19), (2, 24.95, 0.07), (3, 0.35, 0.19);
		CREATE VIEW expected_rates AS
		SELECT invoice_id, rate, sum(amount) AS net, round(sum(amount) * rate, 2) AS vat
		FROM lines l, LATERAL (
			SELECT vat_rate AS rate, round(qty * price * (1 - coalesce(discount, 0)), 2) AS amount
			FROM (SELECT id, price, vat_rate FROM products WHERE invoice_id <> 1 UNION ALL SELECT * FROM issued_prices WHERE invoice_id = 1) p
			WHERE p.id = product_id) p
		GROUP BY 1, 2`)
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT id, vat_by_rate, total, due FROM invoices`, `
			SELECT id, rates, gross, gross - (SELECT coalesce(sum(amount), 0) FROM payments WHERE invoice_id = i.id AND NOT bounced)
			FROM invoices i, LATERAL (
				SELECT coalesce(jsonb_agg(to_jsonb(w) - 'invoice_id' ORDER BY rate), '[]') AS rates, coalesce(sum(net + vat), 0) AS gross
				FROM expected_rates w WHERE invoice_id = i.id) w`)
	},
		`INSERT INTO invoices (id) VALUES (3); INSERT INTO lines VALUES (5, 2, 2, 3, 0.125), (6, 2, 3, 7, NULL)`,
		`UPDATE products SET vat_rate = 0.21, price = price + 0.07 WHERE id <> 2`,
		`UPDATE lines SET invoice_id = 3 WHERE id = 5; INSERT INTO payments VALUES (2, 3, 10)`,
		`UPDATE payments SET bounced = true WHERE id = 1; DELETE FROM invoices WHERE id = 2`)
}

func TestStockExample(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Psql("../examples/stock.sql")
	db.ExpectRows(`SELECT steel.balance('stock', 'north:bolt', '2025-01-31 23:59Z')`, "200")
	checkAfterEachWrite(t, db, func() {
		db.ExpectSameRows(`SELECT warehouse, sku, on_hand, available, reorder FROM levels`, `
			SELECT warehouse, sku, held, held - promised, held - promised < minimum
			FROM levels l JOIN products USING (sku),
			LATERAL (SELECT coalesce(sum(qty) FILTER (WHERE target = warehouse), 0) - coalesce(sum(qty) FILTER (WHERE source = warehouse), 0) AS held
				FROM moves WHERE sku = l.sku) m,
			LATERAL (SELECT coalesce(sum(qty), 0) AS promised FROM reservations WHERE open AND (warehouse, sku) = (l.warehouse, l.sku)) r`)
	},
		`UPDATE reservations SET open = false; INSERT INTO moves VALUES (5, 'bolt', 'south', NULL, 20, now())`,
		`UPDATE moves SET qty = 170 WHERE id = 3; UPDATE products SET minimum = 41 WHERE sku = 'hinge'`,
		`UPDATE moves SET target = 'north' WHERE id = 2; INSERT INTO reservations VALUES (2, 'hinge', 'north', 2.5)`,
		`DELETE FROM moves WHERE id IN (1, 4)`)
}

func TestBillOfMaterialsExample(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	db.Psql("../examples/bom.sql")
	db.Exec(`SET jit = off`)
	checkAfterEachWrite(t, db, func() { expectExplodedParts(t, db) },
		`UPDATE components SET qty = 36 WHERE part = 'spoke'`,
		`INSERT INTO parts VALUES ('tandem', 70, 2); INSERT INTO components VALUES ('tandem', 'frame', 2), ('tandem', 'wheel', 2)`,
		`UPDATE components SET assembly = 'rim' WHERE (assembly, part) = ('hub', 'bearing')`,
		`DELETE FROM parts WHERE name = 'bicycle'`)

	// A wheel inside its own rim is a cycle. Its assemblies have no cost, and its components no demand.
	execAndWait(t, db, `INSERT INTO components VALUES ('rim', 'wheel', 1)`)
	db.ExpectRows(`SELECT name FROM parts WHERE cost IS NULL ORDER BY name`, "rim", "tandem", "wheel")
	db.ExpectRows(`SELECT name FROM parts WHERE needed IS NULL ORDER BY name`, "bearing", "hub", "rim", "spoke", "wheel")
	db.ExpectSameRows(`SELECT name, row_key ->> 'name' FROM steel.errors WHERE table_name = 'parts'`,
		`SELECT 'cost', name FROM parts WHERE cost IS NULL UNION ALL SELECT 'needed', name FROM parts WHERE needed IS NULL`)

	execAndWait(t, db, `DELETE FROM components WHERE (assembly, part) = ('rim', 'wheel')`)
	checkAfterEachWrite(t, db, func() { expectExplodedParts(t, db) }, `UPDATE parts SET own_cost = 9, ordered = 1 WHERE name = 'rim'`)
}

func expectExplodedParts(t *testing.T, db *steeltest.DB) {
	t.Helper()
	db.ExpectSameRows(`SELECT name, cost, needed FROM parts`, `
		WITH RECURSIVE uses (top, part, qty) AS (
			SELECT name, name, 1::bigint FROM parts
			UNION ALL SELECT top, c.part, u.qty * c.qty FROM uses u JOIN components c ON c.assembly = u.part)
		SELECT name,
			(SELECT sum(qty * own_cost) FROM uses JOIN parts ON name = part WHERE top = p.name),
			(SELECT sum(qty * ordered) FROM uses JOIN parts ON name = top WHERE part = p.name)
		FROM parts p`)
}
