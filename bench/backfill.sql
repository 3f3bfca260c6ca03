-- The workload's results as hand-written set-based SQL, with a ledger of its own.
SET LOCAL work_mem = '256MB';
SET LOCAL maintenance_work_mem = '256MB';

UPDATE lines l SET net = round(qty * price * (1 - discount), 2),
    gross = round(round(qty * price * (1 - discount), 2) * (1 + tax_rate), 2) FROM products p WHERE p.id = product_id;
UPDATE orders SET total = coalesce(s.g, 0), line_count = coalesce(s.c, 0)
FROM orders o LEFT JOIN (SELECT order_id, sum(gross) g, count(*) c FROM lines GROUP BY 1) s ON s.order_id = o.id WHERE orders.id = o.id;
UPDATE customers SET balance = coalesce(s.t, 0)
FROM customers c LEFT JOIN (SELECT customer_id, sum(total) t FROM orders GROUP BY 1) s ON s.customer_id = c.id WHERE customers.id = c.id;

CREATE TABLE entries (
    id bigint GENERATED ALWAYS AS IDENTITY (CACHE 100),
    account bigint NOT NULL, line_id bigint NOT NULL, delta numeric NOT NULL, at timestamptz NOT NULL DEFAULT now());
INSERT INTO entries (account, line_id, delta) SELECT product_id, id, -qty FROM lines;
ALTER TABLE entries ADD PRIMARY KEY (id);
CREATE INDEX ON entries (line_id);
CREATE TABLE balances (account bigint PRIMARY KEY, qty numeric NOT NULL) WITH (fillfactor = 50);
INSERT INTO balances SELECT product_id, -sum(qty) FROM lines GROUP BY 1;

-- With these, mismatches.sql checks a peer too.
CREATE SCHEMA steel;
CREATE VIEW steel.ledger_balances AS SELECT account::text, qty AS quantity FROM balances;
CREATE VIEW steel.ledger_entries AS SELECT account::text, delta FROM entries;
