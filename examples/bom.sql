-- A bill of materials: cost rolls up from the parts, and demand flows down from the products.
-- Run it with `psql -f bom.sql` on a database that `pgsteel dev` serves.

BEGIN;

CREATE TABLE parts (
    name     text PRIMARY KEY,
    own_cost numeric(14,2) NOT NULL,  -- the purchase price, or the labour to assemble it
    ordered  int NOT NULL DEFAULT 0,
    -- Computed
    cost     numeric(14,2),
    needed   bigint
);

CREATE TABLE components (
    assembly text REFERENCES parts ON DELETE CASCADE,
    part     text REFERENCES parts,
    qty      int NOT NULL,
    PRIMARY KEY (assembly, part)
);
CREATE INDEX ON components (part);

-- Two foreign keys lead from components to parts, so #:via says which one to follow.
SELECT steel.register('parts', 'cost', $s$
  (+ $own_cost
     (steel_related_aggregate "sum" "components" (* $components.qty $components.part.cost) #:via "assembly"))
$s$);

SELECT steel.register('parts', 'needed', $s$
  (+ $ordered
     (steel_related_aggregate "sum" "components" (* $components.qty $components.assembly.needed) #:via "part"))
$s$);

COMMIT;

INSERT INTO parts (name, own_cost, ordered) VALUES
    ('bicycle', 45, 10), ('wheel', 8, 3), ('frame', 120, 0), ('hub', 6, 0), ('rim', 14.50, 0), ('spoke', 0.30, 0), ('bearing', 1.25, 0);
INSERT INTO components VALUES
    ('bicycle', 'frame', 1), ('bicycle', 'wheel', 2), ('frame', 'bearing', 4),
    ('wheel', 'rim', 1), ('wheel', 'spoke', 32), ('wheel', 'hub', 1), ('hub', 'bearing', 2);

-- A higher bearing cost reaches the bicycle by two paths: through the frame, and through the hubs.
UPDATE parts SET own_cost = 1.40 WHERE name = 'bearing';
SELECT steel.wait();

SELECT name, cost, needed FROM parts ORDER BY cost DESC;
