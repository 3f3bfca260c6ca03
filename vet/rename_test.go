package vet_test

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax/scripttest"
	"github.com/pgsteel/pgsteel/vet"
)

// listTables returns root and the tables that foreign keys connect to it, in an order that does not depend on names.
func listTables(root *catalog.Table) []*catalog.Table {
	tables, seen := []*catalog.Table{root}, map[*catalog.Table]bool{root: true}
	for i := 0; i < len(tables); i++ {
		for _, keys := range [][]*catalog.ForeignKey{tables[i].Parents, tables[i].Children} {
			for _, fk := range keys {
				for _, table := range []*catalog.Table{fk.Child, fk.Parent} {
					if !seen[table] {
						tables = append(tables, table)
						seen[table] = true
					}
				}
			}
		}
	}
	return tables
}

// loadRenamed returns a test table whose schema has the names that rename returns. The argument of rename is one of
// "schema of TABLE", "TABLE", "TABLE.COLUMN" and "CONSTRAINT", and its result is "" to keep the name.
func loadRenamed(t testing.TB, table string, rename func(object string) string) *catalog.Table {
	root := scripttest.Table(t, "; on "+table)
	apply := func(name *string, object string) {
		if renamed := rename(object); renamed != "" {
			*name = renamed
		}
	}
	tables := listTables(root)
	for _, table := range tables {
		name := table.String()
		apply(&table.Schema, "schema of "+name)
		apply(&table.Name, name)
		for _, column := range table.Columns {
			apply(&column.Name, name+"."+column.Name)
		}
		for _, fk := range table.Parents {
			apply(&fk.Name, fk.Name)
		}
	}
	for _, table := range tables {
		for _, fk := range table.Parents {
			for i := range fk.Columns {
				fk.ColumnNames[i] = fk.Columns[i].Name
				fk.TargetNames[i] = fk.Targets[i].Name
			}
		}
	}
	return root
}

type renames = map[string]string

func renameScript(t *testing.T, table, source string, changes renames, transform func([]byte) ([]byte, error)) (string, error) {
	env := vet.Env{Names: getNames(), Table: scripttest.Table(t, "; on "+table), Transform: transform}
	return vet.Rename(source, env, loadRenamed(t, table, func(object string) string { return changes[object] }))
}

func TestRename(t *testing.T) {
	qty := func(name string) renames { return renames{"lines.qty": name} }
	for _, c := range []struct {
		table            string
		changes          renames
		source, expected string
	}{
		{"lines", qty("n"), "\uFEFF; $qty \u00e9\r\n(* #| $qty |# $qty\r\n\t#;$qty |$price| |$qty|) ; end\r\n", "\uFEFF; $qty \u00e9\r\n(* #| $qty |# $n\r\n\t#;$qty |$price| $n) ; end\r\n"},
		{"lines", qty("n"), `(list '$qty "qty" "$qty" '($qty) (let (($qty $qty)) $qty) (lambda ($qty) $qty))`, `(list '$qty "qty" "$qty" '($qty) (let (($qty $n)) $qty) (lambda ($qty) $qty))`},
		{"lines", qty("n"), "`($qty ,$qty ,@(list $qty) `(,$qty) . #(,$qty))", "`($qty ,$n ,@(list $n) `(,$qty) . #(,$n))"},
		{"lines", qty("n"), `(-> $qty (* $qty) (+ $lines.qty $public.lines.qty))`, `(-> $n (* $n) (+ $lines.n $public.lines.n))`},
		{"lines", qty("n"), "(list (has-var? \"qty\") (has-var? '\"q\\x74;y\") (has-var? #<<E\r\nqtyE))", `(list (has-var? "n") (has-var? '"n") (has-var? "n"))`},
		{"lines", qty("n"), `(list |$qty|5 (steel_get_column "l\x69;nes" "qty"))`, `(list |$n|5 (steel_get_column "l\x69;nes" "n"))`},
		{"lines", qty("a|b\\ \"c\"\r\n"), `(list $qty (has-var? "qty"))`, `(list |$a\|b\\ "c"\xD;\xA;| (has-var? "a|b\\ \"c\"\xD;\xA;"))`},
		{"lines", qty("gr\u00f6\u00dfe"), `$qty`, "$gr\u00f6\u00dfe"},
		{"lines", renames{"lines.Unit Price": "unit_price"}, `(+ |$Unit Price| 1)`, `(+ $unit_price 1)`},
		{"lines", renames{"lines.qty": "price", "lines.price": "qty"}, `(- $qty $price)`, `(- $price $qty)`},

		// A local variable would capture the new name.
		{"lines", qty("n"), `(list $qty (let (($n 1)) (* $n $qty)))`, `(list $n (let (($n 1)) (* $n $lines.n)))`},
		{"parts", renames{"parts.qty": "n"}, `(let (($n 1)) $qty)`, `(let (($n 1)) (steel_get_column "parts" "n"))`},
		{"parts", renames{"parts.qty": "n"}, `(lambda ($n steel_get_column) $qty)`, `(lambda ($n steel_get_column) (#%prim.steel_get_column "parts" "n"))`},
		{"orders", qty("n"), `(let (($lines.n 1)) (steel_related_aggregate "sum" "lines" "qty" #:where $lines.qty))`,
			`(let (($lines.n 1)) (steel_related_aggregate "sum" "lines" "n" #:where $public.lines.n))`},

		// Each step keeps its style.
		{"lines", renames{"products": "items", "schema of products": "shop", "lines.product_id": "item_id", "lines_product_id_fkey": "fk"},
			`(list $products.name $public.products.name $product_id.name $lines_product_id_fkey.name (steel_get_column "public.products" "name"))`,
			`(list $items.name $shop.items.name $item_id.name $fk.name (steel_get_column "shop.items" "name"))`},
		{"lines", renames{"lines": "rows", "customers": "clients"},
			`(list $qty $lines.orders.customers.tier (steel_get_column "orders.customers" "tier") (steel_get_column "lines" "order_id.customers.tier"))`,
			`(list $qty $rows.orders.clients.tier (steel_get_column "orders.clients" "tier") (steel_get_column "rows" "order_id.clients.tier"))`},
		{"lines", renames{"orders": "products", "products": "orders"}, `(list $orders.id $products.id)`, `(list $products.id $orders.id)`},

		// Another object takes the name of one that was not renamed.
		{"lines", qty("products.name"), `(list $products.name $qty)`, `(list $product_id.name $products.name)`},
		{"lines", renames{"lines.order_id": "products"}, `$products.name`, `$product_id.name`},
		{"lines", renames{"lines.order_id": "lines"}, `$lines.id`, `$id`},
		{"lines", renames{"lines": "products", "schema of lines": "x"}, `(steel_get_column "products" "id")`, `(steel_get_column "products" "products.id")`},
		{"orders", renames{"schema of lines": "a.b", "lines": "c.d"}, `(steel_related_count_rows "public.lines" #:where $lines.qty)`, `(steel_related_count_rows "a.b.c.d" #:where $c.d.qty)`},
		{"tenants", renames{"projects": "tasks", "schema of projects": "x"}, `(steel_related_exists "tasks")`, `(steel_related_exists "public.tasks")`},

		{"orders", renames{"lines": "items", "lines.net": "amount", "lines.rate": "vat", "lines.order_id": "o", "products.weight": "kg"},
			`(steel_related_aggregate "sum" "lines" "net" #:group-by "rate" #:via "order_id" #:where (and (has-var? "lines.net") $lines.products.weight (equal? "net" (steel_get_column "lines" "rate"))))`,
			`(steel_related_aggregate "sum" "items" "amount" #:group-by "vat" #:via "o" #:where (and (has-var? "items.amount") $items.products.kg (equal? "net" (steel_get_column "items" "vat"))))`},
		{"addresses", renames{"orders_billing_address_id_fkey": "orders_shipping_address_id_fkey", "orders_shipping_address_id_fkey": "orders_billing_address_id_fkey"},
			`(steel_related_exists "orders" #:via "orders_billing_address_id_fkey")`, `(steel_related_exists "orders" #:via "orders_shipping_address_id_fkey")`},
	} {
		if got, err := renameScript(t, c.table, c.source, c.changes, nil); got != c.expected || err != nil {
			t.Errorf("%q with %v\n     got %q, %v\nexpected %q", c.source, c.changes, got, err, c.expected)
		}
	}
}

func TestRenameWithTransform(t *testing.T) {
	expandRate := func(ast []byte) ([]byte, error) {
		return bytes.ReplaceAll(ast, []byte(`"the-rate"`), []byte(`"$rate"`)), nil
	}
	dropPositions := func(ast []byte) ([]byte, error) {
		return regexp.MustCompile(`,"line":\d+,"col":\d+`).ReplaceAll(ast, nil), nil
	}
	if got, err := renameScript(t, "lines", "(* $qty the-rate)", renames{"lines.qty": "n"}, expandRate); got != "(* $n the-rate)" {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := renameScript(t, "lines", "(* $qty 2)", renames{"lines.qty": "n"}, dropPositions); got != "(* $n 2)" {
		t.Errorf("without positions: got %q, %v", got, err)
	}
	for expected, changes := range map[string]renames{
		"lines has no column rate": {"lines.rate": "vat"},
		"would read other columns": {"lines.rate": "net", "lines.net": "rate"},
	} {
		if got, err := renameScript(t, "lines", "(* $qty the-rate)", changes, expandRate); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%v: got %q, %v", changes, got, err)
		}
	}
}

func TestRenameRejectsInvalidArguments(t *testing.T) {
	lines, narrower := scripttest.Table(t, "; on lines"), scripttest.Table(t, "; on lines")
	narrower.Columns = narrower.Columns[1:]
	for _, c := range []struct {
		source   string
		renamed  *catalog.Table
		expected string
	}{
		{"$colour", lines, "lines has no column colour"},
		{"($qty", lines, "never closed"},
		{"$id", scripttest.Table(t, "; on orders"), "same table"},
		{"$qty", narrower, "would read other columns"},
	} {
		if got, err := vet.Rename(c.source, vet.Env{Names: getNames(), Table: lines}, c.renamed); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s: got %q, %v", c.source, got, err)
		}
	}
}
