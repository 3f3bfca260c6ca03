-- scripts.sql, with each line's gross and stock posting frozen once its order is invoiced.
SELECT steel.register('lines', 'net', $s$ (* $qty $price (- 1 $discount)) $s$);
SELECT steel.register('lines', 'gross', $s$ (* $net (+ 1 $products.tax_rate)) $s$, frozen_when => '$orders.invoiced');
SELECT steel.register('orders', 'total', $s$ (steel_related_aggregate "sum" "lines" "gross") $s$);
SELECT steel.register('orders', 'line_count', $s$ (steel_related_count_rows "lines") $s$);
SELECT steel.register('customers', 'balance', $s$ (steel_related_aggregate "sum" "orders" "total") $s$);
SELECT steel.register_posting('lines', 'stock', $s$ (quantity-subtract $product_id $qty) $s$, frozen_when => '$orders.invoiced');
