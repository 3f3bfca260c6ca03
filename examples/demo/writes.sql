INSERT INTO lines (id, order_id, product_id, qty) VALUES (4, 2, 2, 3);
UPDATE lines SET qty = 4 WHERE id = 3;
UPDATE products SET price = 44.90 WHERE id = 1;  -- order 1 is invoiced, so it keeps the old price
