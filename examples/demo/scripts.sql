SELECT steel.register('lines', 'gross', $s$ (* $qty $products.price (+ 1 $products.tax_rate)) $s$,
                      frozen_when => '$orders.invoiced');
SELECT steel.register('orders', 'total', $s$ (steel_related_aggregate "sum" "lines" "gross") $s$);
SELECT steel.register_posting('products', 'receipt', $s$ (quantity-add $id $received) $s$);
SELECT steel.register_posting('lines', 'sale', $s$ (quantity-subtract $product_id $qty) $s$);
SELECT steel.register('products', 'in_stock', $s$ (quantity-balance $id) $s$);
