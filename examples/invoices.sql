-- Invoices with VAT by rate, payments, and prices that freeze once an invoice is issued.
-- Run it with `psql -f invoices.sql` on a database that `pgsteel dev` serves.

BEGIN;

CREATE TABLE products (
    id       int PRIMARY KEY,
    name     text NOT NULL,
    price    numeric(14,2) NOT NULL,
    vat_rate numeric(4,3) NOT NULL
);

CREATE TABLE invoices (
    id          int PRIMARY KEY,
    issued      boolean NOT NULL DEFAULT false,
    -- Computed
    vat_by_rate jsonb,
    total       numeric(14,2),
    due         numeric(14,2)
);

CREATE TABLE lines (
    id         int PRIMARY KEY,
    invoice_id int NOT NULL REFERENCES invoices ON DELETE CASCADE,
    product_id int NOT NULL REFERENCES products,
    qty        numeric NOT NULL,
    discount   numeric,
    -- Computed
    net        numeric(14,2),
    vat_rate   numeric(4,3)
);
CREATE INDEX ON lines (invoice_id);
CREATE INDEX ON lines (product_id);

CREATE TABLE payments (
    id         int PRIMARY KEY,
    invoice_id int NOT NULL REFERENCES invoices,
    amount     numeric(14,2) NOT NULL,
    bounced    boolean NOT NULL DEFAULT false
);

-- A draft follows the price list. An issued invoice keeps what it was issued with.
SELECT steel.register('lines', 'net', $s$
  (* $qty $products.price (- 1 (coalesce $discount 0)))
$s$, frozen_when => '$invoices.issued');

SELECT steel.register('lines', 'vat_rate', '$products.vat_rate', frozen_when => '$invoices.issued');

-- VAT is rounded once for each rate, not for each line.
SELECT steel.register('invoices', 'vat_by_rate', $s$
  (map (lambda (group)
         (let ((rate (first group)) (net (second group)))
           (hash "rate" rate "net" net "vat" (decimal-round (* rate net) 2))))
       (steel_related_aggregate "sum" "lines" "net" #:group-by "vat_rate"))
$s$);

SELECT steel.register('invoices', 'total', $s$
  (sum (map (lambda (group) (+ (hash-ref group "net") (hash-ref group "vat"))) $vat_by_rate))
$s$);

SELECT steel.register('invoices', 'due', $s$
  (- $total (steel_related_aggregate "sum" "payments" "amount" #:where (not $payments.bounced)))
$s$);

COMMIT;

INSERT INTO products VALUES (1, 'Desk lamp', 39.90, 0.19), (2, 'Atlas', 24.95, 0.07), (3, 'Pencil', 0.35, 0.19);
INSERT INTO invoices (id) VALUES (1), (2);
INSERT INTO lines (id, invoice_id, product_id, qty, discount)
VALUES (1, 1, 1, 2, 0.1), (2, 1, 2, 1, NULL), (3, 1, 3, 12, NULL), (4, 2, 1, 1, NULL);
UPDATE invoices SET issued = true WHERE id = 1;
INSERT INTO payments VALUES (1, 1, 100);
SELECT steel.wait();

-- Only the draft, invoice 2, takes the new price.
UPDATE products SET price = 44.90 WHERE id = 1;
SELECT steel.wait();

SELECT id, issued, total, due, vat_by_rate FROM invoices ORDER BY id;
