CREATE TABLE products (
    id       int PRIMARY KEY,
    name     text NOT NULL,
    price    numeric(14,2) NOT NULL,
    tax_rate numeric(3,2) NOT NULL,
    received int NOT NULL,
    in_stock int  -- computed
);

CREATE TABLE orders (
    id       int PRIMARY KEY,
    customer text NOT NULL,
    invoiced boolean NOT NULL DEFAULT false,
    total    numeric(14,2)  -- computed
);

CREATE TABLE lines (
    id         int PRIMARY KEY,
    order_id   int NOT NULL REFERENCES orders,
    product_id int NOT NULL REFERENCES products,
    qty        int NOT NULL,
    gross      numeric(14,2)  -- computed
);
CREATE INDEX ON lines (order_id);
CREATE INDEX ON lines (product_id);

INSERT INTO products VALUES (1, 'Desk lamp', 39.90, 0.19, 20), (2, 'Atlas', 24.95, 0.07, 50);
INSERT INTO orders VALUES (1, 'Corner Books', true), (2, 'Harbour Cafe', false);
INSERT INTO lines VALUES (1, 1, 1, 2), (2, 1, 2, 10), (3, 2, 1, 1);
