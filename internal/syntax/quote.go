package syntax

const hintComma = "separate items with a space; a decimal has a point, as in 0.5"

func (x *expander) expandQuote(f form) Node {
	if len(f.args) != 1 {
		return x.reportMalformed(f.Pos, f, "DATUM")
	}
	return x.quoteDatum(f.Pos, f.args[0])
}

// quoteDatum returns the constant for d. It reports a comma in d, which would silently become a list (unquote ...).
func (x *expander) quoteDatum(at Pos, d *Datum) Node {
	if comma := findComma(d); comma != nil {
		x.addError(comma.Pos, "a comma in quoted data neither separates items nor inserts a value", hintComma+"; to insert values, use list or a quasiquote")
	}
	return &Const{at, d.Value()}
}

// findComma returns the first comma in d that no backquote within d encloses, or nil.
func findComma(d *Datum) *Datum {
	if d.isComma() {
		return d
	}
	if len(d.items) == 2 && d.items[0].atom.Text() == "quasiquote" {
		return nil
	}
	for _, item := range d.items {
		if comma := findComma(item); comma != nil {
			return comma
		}
	}
	return nil
}

func (x *expander) expandQuasiquote(f form) Node {
	if len(f.args) != 1 {
		return x.reportMalformed(f.Pos, f, "DATUM")
	}
	return x.expandTemplate(f.args[0], 1)
}

// findQuotationWord returns the word that makes items a quasiquote or an unquote, or "".
func (x *expander) findQuotationWord(items []*Datum) string {
	for _, word := range []string{"quasiquote", "unquote", "unquote-splicing"} {
		if len(items) == 2 && x.isUnshadowedWord(items[0], word) {
			return word
		}
	}
	return ""
}

// expandTemplate builds the datum d, which lies inside level quasiquotes.
func (x *expander) expandTemplate(d *Datum, level int) Node {
	if d.kind == datumAtom {
		return &Const{d.Pos, d.atom}
	}
	if d.kind == datumVector {
		return newBuiltinCall(d.Pos, "list->vector", x.expandSplices(d.Pos, d.items, nil, level))
	}
	word := x.findQuotationWord(d.items)
	switch {
	case word == "" || d.tail != nil:
		items, tail := d.items, d.tail
		// The reader parses (a . ,b) as (a unquote b).
		if last := len(items) - 2; tail == nil && last > 0 && x.findQuotationWord(items[last:]) != "" {
			tail = newList(items[last].Pos, items[last:]...)
			items = items[:last]
		}
		return x.expandSplices(d.Pos, items, tail, level)
	case word == "quasiquote":
		return x.expandSplices(d.Pos, d.items, nil, level+1)
	case level > 1:
		return x.expandSplices(d.Pos, d.items, nil, level-1)
	case word == "unquote":
		return x.expandExpr(d.items[1])
	}
	return x.addError(d.Pos, ",@ belongs among the items of a list", "")
}

// expandSplices builds a list from runs of items and what ,@ puts between them.
func (x *expander) expandSplices(at Pos, items []*Datum, tail *Datum, level int) Node {
	var parts, run []Node
	for _, item := range items {
		if level > 1 || !item.isList() || x.findQuotationWord(item.items) != "unquote-splicing" {
			run = append(run, x.expandTemplate(item, level))
			continue
		}
		parts = append(parts, newBuiltinCall(at, "list", run...), x.expandExpr(item.items[1]))
		run = nil
	}
	parts = append(parts, newBuiltinCall(at, "list", run...))
	if tail != nil {
		parts = append(parts, x.expandTemplate(tail, level))
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return newBuiltinCall(at, "append", parts...)
}
