package simulation

// The schemas keep to three rules, without which the results would depend on how commits are batched. No script that posts can fail.
// No frozen value depends on a column with a check constraint. No frozen_when reads a frozen value.

func newSchemas() []*schema {
	return []*schema{newInvoiceSchema(), newCatalogSchema(), newPaymentSchema(), newStockSchema(), newQuotaSchema(), newChainSchema()}
}

func isClosed(r rowView) bool { return r.get("closed") == 1 }

func newClosedColumn() *columnSpec { return &columnSpec{name: "closed", limit: 2, isTestInput: true} }

// newUnreadColumn returns a column that no script reads.
func newUnreadColumn() *columnSpec { return &columnSpec{name: "note", limit: 100} }

func newSumCell(name, child, column string) *cellSpec {
	return &cellSpec{name: name, script: `(steel_related_aggregate "sum" "` + child + `" "` + column + `")`,
		compute: func(r rowView) datum { return r.sum(child, column) }}
}

// newInvoiceSchema has lines that freeze through a lookup, and tables downstream that no frozen_when depends on.
func newInvoiceSchema() *schema {
	isInvoiced := func(r rowView) bool { return isClosed(r.getParent("order_id")) }
	return &schema{name: "invoices", tables: []*tableSpec{
		{name: "products", maxRows: 3, columns: []*columnSpec{{name: "rate", limit: 9, isToasted: true}, newUnreadColumn()}},
		{name: "customers", maxRows: 3, columns: []*columnSpec{{name: "surcharge", limit: 9, isNullable: true}},
			cells: []*cellSpec{newSumCell("revenue", "orders", "total")}},
		{name: "orders", maxRows: 4,
			columns: []*columnSpec{{name: "customer_id", parentName: "customers", isNullable: true}, newClosedColumn(), newUnreadColumn()},
			cells: []*cellSpec{
				newSumCell("total", "lines", "gross"),
				{name: "line_count", script: `(steel_related_count_rows "lines")`, compute: func(r rowView) datum { return r.count("lines") }},
				{name: "cheapest", script: `(steel_related_aggregate "min" "lines" "net")`, compute: func(r rowView) datum { return r.min("lines", "net") }},
			}},
		{name: "lines", maxRows: 12,
			columns: []*columnSpec{{name: "order_id", parentName: "orders"}, {name: "product_id", parentName: "products"},
				{name: "qty", limit: 5}, {name: "price", limit: 20, isToasted: true}, newUnreadColumn()},
			cells: []*cellSpec{
				{name: "net", script: `(* $qty $price)`, compute: func(r rowView) datum { return multiply(r.get("qty"), r.get("price")) }},
				{name: "gross", script: `(+ (* $net $products.rate) (coalesce $orders.customers.surcharge 0))`, frozenWhen: `(= $orders.closed 1)`, test: isInvoiced,
					compute: func(r rowView) datum {
						surcharge := r.getParent("order_id").getParent("customer_id").get("surcharge")
						return add(multiply(r.get("net"), r.getParent("product_id").get("rate")), coalesce(surcharge, 0))
					}},
				{name: "sales", script: `(quantity-add $qty (coalesce $products.rate 0))`, frozenWhen: `(= $orders.closed 1)`, test: isInvoiced,
					post: func(r rowView) posting {
						return posting{r.get("qty"), coalesce(r.getParent("product_id").get("rate"), 0)}
					}},
			}},
		{name: "carriers", maxRows: 2, columns: []*columnSpec{newUnreadColumn()}, cells: []*cellSpec{newSumCell("turnover", "shipments", "cost")}},
		{name: "shipments", maxRows: 5,
			columns: []*columnSpec{{name: "order_id", parentName: "orders"}, {name: "carrier_id", parentName: "carriers"}, {name: "weight", limit: 9}},
			cells: []*cellSpec{{name: "cost", script: `(+ $weight $orders.total)`, isRejected: func(d datum) bool { return d%11 == 3 },
				compute: func(r rowView) datum { return add(r.get("weight"), r.getParent("order_id").get("total")) }}}},
	}}
}

// newCatalogSchema has no frozen_when. It has a foreign key to a unique column, a generated column, a balance reader and triggers.
func newCatalogSchema() *schema {
	return &schema{name: "catalog", tables: []*tableSpec{
		{name: "counters", maxRows: 3, columns: []*columnSpec{{name: "hits", limit: 9}},
			cells: []*cellSpec{{name: "doubled", script: `(* 2 $hits)`, compute: func(r rowView) datum { return multiply(2, r.get("hits")) }}}},
		{name: "categories", maxRows: 3, columns: []*columnSpec{{name: "markup", limit: 9}, {name: "tier", limit: 3}},
			trigger: func(tx *transaction, t *tableSpec, row *tuple) {
				row.values[t.getColumn("tier").index] = coalesce(row.values[t.getColumn("sold").index], 0) % 3
				tx.incrementFirstRow("counters", "hits")
			},
			cells: []*cellSpec{
				newSumCell("sold", "items", "sold"),
				{name: "bonus", script: `(* $tier $markup)`, compute: func(r rowView) datum { return multiply(r.get("tier"), r.get("markup")) }},
			}},
		{name: "items", maxRows: 4,
			columns: []*columnSpec{{name: "code", isUnique: true}, {name: "category_id", parentName: "categories"}, {name: "cost", limit: 20, isToasted: true}},
			cells: []*cellSpec{
				{name: "price", script: `(+ $cost $categories.markup)`, compute: func(r rowView) datum { return add(r.get("cost"), r.getParent("category_id").get("markup")) }},
				newSumCell("sold", "sales", "amount"),
			}},
		{name: "sales", maxRows: 10,
			columns: []*columnSpec{{name: "item_code", parentName: "items", targetName: "code", isNullable: true}, {name: "qty", limit: 5}, {name: "pack", limit: 4},
				{name: "units", factors: []string{"qty", "pack"}}, newUnreadColumn()},
			cells: []*cellSpec{
				{name: "amount", script: `(* $units $items.price)`, isRejected: func(d datum) bool { return d%13 == 5 },
					compute: func(r rowView) datum { return multiply(r.get("units"), r.getParent("item_code").get("price")) }},
				{name: "stock", script: `(quantity-add $pack (+ $qty (coalesce $items.cost 0)))`,
					post: func(r rowView) posting {
						return posting{r.get("pack"), add(r.get("qty"), coalesce(r.getParent("item_code").get("cost"), 0))}
					}},
			}},
		{name: "bins", maxRows: 5, columns: []*columnSpec{{name: "account", limit: 4}},
			cells: []*cellSpec{{name: "on_hand", script: `(quantity-balance $account)`, compute: func(r rowView) datum { return r.getBalance(r.get("account")) }}}},
	}}
}

// newPaymentSchema has rows that freeze on an own column, on an own aggregate and on a parent's, and a frozen cell that can fail.
func newPaymentSchema() *schema {
	return &schema{name: "payments", tables: []*tableSpec{
		{name: "rates", maxRows: 3, columns: []*columnSpec{{name: "code", isUnique: true}, {name: "rate", limit: 9}}},
		{name: "bills", maxRows: 3, columns: []*columnSpec{newClosedColumn(), {name: "fee", limit: 9}},
			cells: []*cellSpec{
				newSumCell("paid", "payments", "amount"),
				{name: "total", script: `(steel_related_aggregate "sum" "charges" "converted")`, frozenWhen: `(= $closed 1)`, test: isClosed,
					compute: func(r rowView) datum { return r.sum("charges", "converted") }},
				{name: "final_fee", script: `(* 2 $fee)`, frozenWhen: `(> $paid 1)`, test: func(r rowView) bool { return r.get("paid") > 1 },
					compute: func(r rowView) datum { return multiply(2, r.get("fee")) }},
			}},
		{name: "payments", maxRows: 6,
			columns: []*columnSpec{{name: "bill_id", parentName: "bills"}, {name: "amount", limit: 4, isTestInput: true}, {name: "parts", limit: 5}, newClosedColumn()},
			cells: []*cellSpec{{name: "installment", script: `(quotient (+ 20 $bills.fee) $parts)`, frozenWhen: `(= $closed 1)`, test: isClosed,
				compute: func(r rowView) datum { return divide(add(20, r.getParent("bill_id").get("fee")), r.get("parts")) }}}},
		{name: "charges", maxRows: 10,
			columns: []*columnSpec{{name: "bill_id", parentName: "bills"}, {name: "rate_code", parentName: "rates", targetName: "code"},
				{name: "qty", limit: 5}, {name: "price", limit: 20, isToasted: true}, {name: "subtotal", factors: []string{"qty", "price"}}},
			cells: []*cellSpec{
				{name: "converted", script: `(* $subtotal $rates.rate)`,
					compute: func(r rowView) datum { return multiply(r.get("subtotal"), r.getParent("rate_code").get("rate")) }},
				{name: "settled", script: `(+ $converted 1)`, frozenWhen: `(> $bills.paid 2)`,
					test:    func(r rowView) bool { return r.getParent("bill_id").get("paid") > 2 },
					compute: func(r rowView) datum { return add(r.get("converted"), 1) }},
			}},
	}}
}

// newStockSchema has a partitioned table with frozen postings, a frozen balance, and a trigger that changes a history table.
func newStockSchema() *schema {
	getCost := func(r rowView) datum { return multiply(r.get("qty"), r.getParent("article_id").get("cost")) }
	return &schema{name: "stock", tables: []*tableSpec{
		{name: "articles", maxRows: 3, columns: []*columnSpec{{name: "cost", limit: 9}}, cells: []*cellSpec{newSumCell("moved", "moves", "worth")}},
		{name: "moves", maxRows: 10, isPartitioned: true,
			columns: []*columnSpec{{name: "region", limit: 3}, {name: "article_id", parentName: "articles"}, {name: "account", limit: 3}, {name: "qty", limit: 6}, newClosedColumn()},
			cells: []*cellSpec{
				{name: "worth", script: `(* $qty $articles.cost)`, frozenWhen: `(= $closed 1)`, test: isClosed, compute: getCost},
				{name: "stock", script: `(quantity-add $account (coalesce (* $qty $articles.cost) 0))`, frozenWhen: `(= $closed 1)`, test: isClosed,
					post: func(r rowView) posting { return posting{r.get("account"), coalesce(getCost(r), 0)} }},
			}},
		{name: "counts", maxRows: 5, columns: []*columnSpec{{name: "account", limit: 3}, {name: "extra", limit: 9}, newClosedColumn()},
			cells: []*cellSpec{{name: "on_hand", script: `(+ $extra (quantity-balance $account))`, frozenWhen: `(= $closed 1)`, test: isClosed,
				compute: func(r rowView) datum { return add(r.get("extra"), r.getBalance(r.get("account"))) }}}},
		{name: "audits", maxRows: 3, columns: []*columnSpec{{name: "score", limit: 9}},
			trigger: func(tx *transaction, _ *tableSpec, _ *tuple) { tx.incrementFirstRow("counts", "extra") },
			cells:   []*cellSpec{{name: "grade", script: `(+ $score 1)`, compute: func(r rowView) datum { return add(r.get("score"), 1) }}}},
	}}
}

// newQuotaSchema has a frozen_when on a balance.
func newQuotaSchema() *schema {
	return &schema{name: "quotas", tables: []*tableSpec{
		{name: "plans", maxRows: 3, columns: []*columnSpec{{name: "weight", limit: 4, isTestInput: true}}},
		{name: "usages", maxRows: 8, columns: []*columnSpec{{name: "plan_id", parentName: "plans"}, {name: "account", limit: 2}, {name: "qty", limit: 4, isTestInput: true}},
			cells: []*cellSpec{{name: "used", script: `(quantity-add $account (+ $qty (coalesce $plans.weight 0)))`,
				post: func(r rowView) posting {
					return posting{r.get("account"), add(r.get("qty"), coalesce(r.getParent("plan_id").get("weight"), 0))}
				}}}},
		{name: "alerts", maxRows: 5, columns: []*columnSpec{{name: "account", limit: 2}, {name: "level", limit: 50}},
			cells: []*cellSpec{{name: "raised_at", script: `(+ $level 1)`, frozenWhen: `(> (quantity-balance $account) 8)`,
				test:    func(r rowView) bool { return r.getBalance(r.get("account")) > 8 },
				compute: func(r rowView) datum { return add(r.get("level"), 1) }}}},
	}}
}

// newChainSchema passes one value down two levels and up again, so that one change takes many batches.
func newChainSchema() *schema {
	return &schema{name: "chain", tables: []*tableSpec{
		{name: "roots", maxRows: 2, columns: []*columnSpec{{name: "factor", limit: 50}}},
		{name: "branches", maxRows: 6, columns: []*columnSpec{{name: "root_id", parentName: "roots"}, {name: "bias", limit: 9}, newUnreadColumn()},
			cells: []*cellSpec{{name: "level", script: `(+ $bias $roots.factor)`, compute: func(r rowView) datum { return add(r.get("bias"), r.getParent("root_id").get("factor")) }}}},
		{name: "baskets", maxRows: 5, columns: []*columnSpec{newUnreadColumn()}, cells: []*cellSpec{newSumCell("weight", "leaves", "weight")}},
		{name: "leaves", maxRows: 14,
			columns: []*columnSpec{{name: "branch_id", parentName: "branches"}, {name: "basket_id", parentName: "baskets"}, newUnreadColumn()},
			cells:   []*cellSpec{{name: "weight", script: `(* 2 $branches.level)`, compute: func(r rowView) datum { return multiply(2, r.getParent("branch_id").get("level")) }}}},
	}}
}
