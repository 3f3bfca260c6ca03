-- Stock in several warehouses: receipts, transfers, reservations and a reorder flag.
-- Run it with `psql -f stock.sql` on a database that `pgsteel dev` serves.

BEGIN;

CREATE TABLE warehouses (code text PRIMARY KEY);

CREATE TABLE products (sku text PRIMARY KEY, minimum numeric NOT NULL);

-- A receipt has no source, a shipment has no target, and a transfer has both.
CREATE TABLE moves (
    id       int PRIMARY KEY,
    sku      text NOT NULL REFERENCES products,
    source   text REFERENCES warehouses,
    target   text REFERENCES warehouses,
    qty      numeric NOT NULL,
    moved_at timestamptz NOT NULL
);

CREATE TABLE reservations (
    id        int PRIMARY KEY,
    sku       text NOT NULL REFERENCES products,
    warehouse text NOT NULL REFERENCES warehouses,
    qty       numeric NOT NULL,
    open      boolean NOT NULL DEFAULT true
);

CREATE TABLE levels (
    warehouse text REFERENCES warehouses,
    sku       text REFERENCES products,
    PRIMARY KEY (warehouse, sku),
    -- Computed
    on_hand   numeric,
    available numeric,
    reorder   boolean
);
CREATE INDEX ON levels (sku);

-- The accounts are WAREHOUSE:SKU and reserved:WAREHOUSE:SKU.
SELECT steel.register_posting('moves', 'move', $s$
  (when (has-var? "source") (quantity-subtract (list $source $sku) $qty #:at $moved_at))
  (when (has-var? "target") (quantity-add (list $target $sku) $qty #:at $moved_at))
$s$, profile => 'stock');

SELECT steel.register_posting('reservations', 'reserve', $s$
  (when $open (quantity-add (list "reserved" $warehouse $sku) $qty))
$s$, profile => 'stock');

SELECT steel.register('levels', 'on_hand', $s$ (quantity-balance (list $warehouse $sku)) $s$, profile => 'stock');

SELECT steel.register('levels', 'available', $s$
  (- $on_hand (quantity-balance (list "reserved" $warehouse $sku)))
$s$, profile => 'stock');

SELECT steel.register('levels', 'reorder', $s$ (< $available $products.minimum) $s$);

COMMIT;

INSERT INTO warehouses VALUES ('north'), ('south');
INSERT INTO products VALUES ('bolt', 50), ('hinge', 10);
INSERT INTO levels (warehouse, sku) SELECT code, sku FROM warehouses, products;
INSERT INTO moves VALUES
    (1, 'bolt',  NULL,    'north', 200, '2025-01-10 09:00Z'),
    (2, 'hinge', NULL,    'south',  40, '2025-01-12 09:00Z'),
    (3, 'bolt',  'north', 'south',  80, '2025-02-03 09:00Z'),
    (4, 'bolt',  'south', NULL,     15, '2025-02-20 09:00Z');
INSERT INTO reservations VALUES (1, 'bolt', 'south', 20);
SELECT steel.wait();

SELECT * FROM levels ORDER BY warehouse, sku;
SELECT steel.balance('stock', 'north:bolt', '2025-01-31 23:59Z') AS north_bolts_in_january;
