; on orders
(+ (steel_related_aggregate "sum" "lines" "net") (steel_related_aggregate "sum" "lines" $lines.net))
;=> [sum via lines_order_id_fkey of [net] where - by -]

; on orders
(steel_related_aggregate "sum" "lines" (* $lines.qty $lines.products.weight) #:group-by "rate" #:where (has-var? "lines.net"))
;=> [sum via lines_order_id_fkey of [qty, lines_product_id_fkey>weight] where [net] by [rate]]

; on orders
(list (steel_related_count_rows "lines") (steel_related_exists "lines" #:where (steel_get_column "lines" "qty")))
;=> [rows via lines_order_id_fkey of - where - by -, exists via lines_order_id_fkey of - where [qty] by -]

; on orders
(steel_related_aggregate "max" "lines" "products.weight")
;=> [max via lines_order_id_fkey of [lines_product_id_fkey>weight] where - by -]

; on orders
(steel_related_aggregate "sum" "lines" (let ((n $lines.qty)) (* n (fx-rate (today)))))
;=> [sum via lines_order_id_fkey of [qty, today, fx-rate] where - by -, today, fx-rate]

; on parts
(+ $cost (steel_related_aggregate "sum" "parts" (* $parts.cost $parts.parent_id.qty)))
;=> [cost, sum via parts_parent_id_fkey of [cost, parts_parent_id_fkey>qty] where - by -]

; on addresses
(list (steel_related_count_rows "orders" #:via "billing_address_id") (steel_related_count_rows "orders" #:via "orders_shipping_address_id_fkey"))
;=> [rows via orders_billing_address_id_fkey of - where - by -, rows via orders_shipping_address_id_fkey of - where - by -]

; on projects
(steel_related_aggregate "sum" "tasks" "hours" #:via "project_id")
;=> [sum via tasks_tenant_id_project_id_fkey of [hours] where - by -]

; on tenants
(list (steel_related_aggregate "sum" "east.notes" $notes.words) (steel_related_count_rows "tasks" #:via "tasks_again"))
;=> [sum via notes_tenant_id_fkey of [words] where - by -, rows via tasks_again of - where - by -]

; on tenants
(list (steel_related_exists "notes") (steel_related_exists "salaries") (steel_related_exists "imports"))
;=> bind 2:29 notes is ambiguous: several schemas have such a table; qualify it, as in "east.notes"
;=> bind 2:60 salaries belongs to payroll, and a script reads only the tables of its own table's owner, app; give both tables one owner with ALTER TABLE ... OWNER TO
;=> bind 2:94 imports has no primary key; add one

; on addresses
(list (steel_related_count_rows "orders") (steel_related_count_rows "orders" #:via "customer_id"))
;=> bind 2:33 orders has 2 foreign keys to addresses; choose with #:via: billing_address_id, shipping_address_id
;=> bind 2:84 orders has no foreign key customer_id to addresses; use one of billing_address_id, shipping_address_id

; on orders
(list (steel_related_exists "line") (steel_related_exists "customers") (steel_related_exists $status))
;=> bind 2:29 no table line has a foreign key to orders; did you mean lines?
;=> bind 2:59 no table customers has a foreign key to orders; that is a parent: read it with $customers.column
;=> bind 2:94 the table of steel_related_exists must be a string literal, so that all the script reads is known; write it in double quotes: "name"

; on orders
(steel_related_aggregate "summ" "lines" "nett" #:were 1)
;=> bind 2:26 unknown aggregate summ; did you mean sum?
;=> bind 2:41 lines has no column nett; did you mean net?
;=> allowlist 2:48 steel_related_aggregate has no keyword #:were; did you mean #:where?

; on orders
(steel_related_aggregate "sum" "lines" (* $qty $orders.total) #:where "net")
;=> bind 2:43 qty is outside the aggregate, which sees only its child row; write $lines.column for the child row, and $lines.parent.column for its parent
;=> bind 2:48 orders.total is outside the aggregate, which sees only its child row; write $lines.column for the child row, and $lines.parent.column for its parent
;=> bind 2:71 #:where takes a test, and a string is always true; write a test such as (> $lines.qty 0)

; on orders
; A variable outside is refused even where a builtin or a column has its name.
(let ((max 2) ($lines.qty 1)) (steel_related_aggregate "sum" "lines" (max $lines.qty)))
;=> bind 3:71 max is bound outside the aggregate, which sees only its child row; move the let inside the aggregate, or apply the value to the aggregate's result
;=> bind 3:75 $lines.qty is bound outside the aggregate, which sees only its child row; move the let inside the aggregate, or apply the value to the aggregate's result

; on customers
(steel_related_aggregate "sum" "orders" (steel_related_count_rows "lines"))
;=> bind 2:41 an aggregate cannot hold another; store the inner one in a column of the child table, and aggregate that

; on orders
(steel_related_aggregate "sum" "lines" (quantity-add "a" 1) #:where (quantity-balance "a" #:profile "p"))
;=> bind 2:41 quantity-add cannot be used inside an aggregate; use it in a script of the child table
;=> bind 2:70 quantity-balance cannot be used inside an aggregate; use it in a script of the child table

(steel_related_aggregate "sum" "lines" $qty)
;=> bind 1:40 qty is outside the aggregate, which sees only its child row; write $lines.column for the child row, and $lines.parent.column for its parent

(steel_related_aggregate "sum" "lines")
;=> allowlist 1:1 steel_related_aggregate takes 3 arguments, not 2
