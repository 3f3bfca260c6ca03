BEGIN;
CREATE TABLE lines (id int PRIMARY KEY, qty int, price numeric, net numeric(14,2));
SELECT steel.register('lines', 'net', $s$
  ; psql must leave :colons, \backslashes and semicolons; alone
  (* $qty $price)
$s$) \gset
COMMIT;
INSERT INTO lines VALUES (1, 3, 19.99);
SELECT steel.wait() \gset
SELECT net FROM lines;
