; With no table, any name is an input.
(list $qty $a.b (has-var? "qty") (steel_get_column "t" "c") (steel_related_aggregate "sum" "lines" "net" #:where (> $lines.qty 0) #:group-by "rate"))
;=> [qty, a.b, t.c, sum(lines.net where ... by lines.rate)]

; on lines
(list $qty |$Unit Price| $v1.2 $lines.qty (steel_get_column "lines" "price") (has-var? "discount"))
;=> [qty, Unit Price, v1.2, price, discount]

; on lines
(list $products.tax_rate $product_id.tax_rate $public.products.tax_rate (steel_get_column "products" "tax_rate") (has-var? "products.tax_rate"))
;=> [lines_product_id_fkey>tax_rate]

; on lines
(list $orders.customers.tier $order_id.billing_address_id.city $orders.orders_shipping_address_id_fkey.city)
;=> [lines_order_id_fkey>orders_customer_id_fkey>tier, lines_order_id_fkey>orders_billing_address_id_fkey>city, lines_order_id_fkey>orders_shipping_address_id_fkey>city]

; on lines
(let (($qty 1) (has-var? abs)) (has-var? $qty))
;=> []

; on parts
(list (steel_get_column "parts" "qty") $parent_id.qty $parent_id.parent_id.qty)
;=> [qty, parts_parent_id_fkey>qty, parts_parent_id_fkey>parts_parent_id_fkey>qty]

; on parts
$parts.qty
;=> bind 2:1 parts is ambiguous: the table has a foreign key to itself; leave it out for the row itself, or write parent_id in its place for the parent row

; on parts
$parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.parent_id.qty
;=> bind 2:1 a name may follow at most 16 foreign keys; give a table on the way a computed column, and read that

; on tasks
; A key declared twice is one key, and a column's own key comes before a composite one.
(list $tenants.name $tenant_id.name $project_id.name $projects.name)
;=> [tasks_tenant_id_fkey>name, tasks_tenant_id_project_id_fkey>name]

; on orders
$addresses.city
;=> bind 2:1 addresses is ambiguous: orders has 2 foreign keys that it could mean; name the key's column or constraint: billing_address_id, shipping_address_id

; on lines
(list $qyt $QTY $colour $prodcts.name $products.tax $qty.x $products. (unknown))
;=> bind 2:7 lines has no column qyt; did you mean qty?
;=> bind 2:12 lines has no column QTY; did you mean qty?
;=> bind 2:17 lines has no column colour; its columns are id, order_id, product_id, qty, price, discount, rate, net, "Unit Price", v1.2
;=> bind 2:25 lines has no foreign key that prodcts names; did you mean products?
;=> bind 2:39 products has no column tax; its columns are id, name, tax_rate, weight
;=> bind 2:53 lines has no foreign key that qty names; its parents are orders, products
;=> bind 2:60 products has no column ""; its columns are id, name, tax_rate, weight
;=> allowlist 2:72 unknown name unknown; only the listed functions can be used; a column starts with $

; on orders
$lines.qty
;=> bind 2:1 orders has no foreign key that lines names; that table holds child rows: roll them up with steel_related_aggregate

; on lines
(list (has-var? $qty) (steel_get_column "lines" (string-append "q" "ty")) (has-var?))
;=> bind 2:17 the column of has-var? must be a string literal, so that all the script reads is known; write it in double quotes: "name"
;=> bind 2:49 the column of steel_get_column must be a string literal, so that all the script reads is known; write it in double quotes: "name"
;=> allowlist 2:75 has-var? takes 1 argument, not 0

; on salaries
$tenants.name
;=> bind 2:1 tenants belongs to app, and a script reads only the tables of its own table's owner, payroll; give both tables one owner with ALTER TABLE ... OWNER TO

; on imports
1
;=> bind 2:1 imports has no primary key; add one

; on lines
(quantity-add (list "bin" $product_id) (* (abs $qty) (fx-rate "EUR")) #:at (today))
;=> [product_id, qty, posts, today, fx-rate]

(map quantity-add '("a") '(1))
;=> [posts]

(+ (quantity-balance "a") (quantity-balance "b" #:profile "stock") (quantity-balance "c"))
;=> [balance "", balance "stock"]

(quantity-add "a" (quantity-balance "b" #:profile "stock"))
;=> [posts, balance "stock"]

(quantity-add "a" (quantity-balance "b"))
;=> bind 1:1 the script both posts to its profile and reads a balance of it; read the balance in another script, or give another #:profile

(quantity-balance "a" #:profile $tenant)
;=> bind 1:33 #:profile must be a string literal, so that all the script reads is known; write it in double quotes: "name"
