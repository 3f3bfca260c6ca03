-- +goose Up
CREATE TABLE lines (id int PRIMARY KEY, qty int, price numeric, net numeric(14,2));
INSERT INTO lines VALUES (1, 3, 19.99);
SELECT steel.register('lines', 'net', $s$ (* $qty $price) $s$);

-- +goose Down
SELECT steel.unregister('lines', 'net');
DROP TABLE lines;
