package vet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/value"
)

// binder resolves the inputs of one expression. It also runs on code that the allow-list rejected, so
// that all problems are reported together; it skips nodes that are already known to be invalid.
type binder struct {
	Env
	report *report
	scope  syntax.Scope
	expr   *Expr
	slots  map[string]int // index in expr.Inputs, by canonical name
	keys   []string       // the canonical names, in the order of expr.Inputs

	// Inside an aggregate, outer binds the enclosing script, Table is the child table, and childName is
	// that table's name as written in the script.
	outer     *binder
	childName string

	// renamer, if set, is called for each reference that resolves.
	renamer *renamer
}

func newBinder(source string, env Env, r *report) *binder {
	return &binder{
		Env: env, report: r, scope: syntax.Scope{}, slots: map[string]int{},
		expr: &Expr{Source: source, Plugins: map[string]Signature{}},
	}
}

func (b *binder) addProblem(n syntax.Node, message, hint string) {
	b.report.add(StageBind, n.Position(), message, hint)
}

func (b *binder) bindExpression(code syntax.Node) *Expr {
	if b.Table != nil && b.Table.UnsupportedReason != "" {
		b.addProblem(code, b.Table.UnsupportedReason, b.Table.Hint)
	}
	e := b.expr
	e.table = b.Table
	if column, ok := asStringLiteral(code); ok && b.outer != nil {
		e.Code = b.bindColumn(code, b.childName+"."+column)
	} else {
		e.Code = b.walk(code)
	}
	if e.Posts && slices.Contains(e.Balances, "") {
		b.addProblem(code, "the script both posts to its profile and reads a balance of it", "read the balance in another script, or give another #:profile")
	}
	e.Functions = slices.Sorted(maps.Keys(e.Plugins))
	e.Canonical = syntax.Canonical(e.Code) + "[" + strings.Join(b.keys, ",") + "]"
	return e
}

func (b *binder) walk(n syntax.Node) syntax.Node {
	if b.report.isFull() {
		return n
	}
	if ref, ok := asFreeRef(n, b.scope); ok {
		return b.bindFreeName(ref)
	}
	if call, ok := n.(*syntax.Call); ok {
		if ref, ok := asFreeRef(call.Fn, b.scope); ok && !b.isOuterVariable(ref) {
			if input := b.bindCall(call, b.Names.signatures[ref.Name]); input != nil {
				return input
			}
		}
	}
	return b.scope.Rewrite(n, b.walk)
}

// isOuterVariable reports whether ref is a variable of the script that encloses an aggregate.
func (b *binder) isOuterVariable(ref *syntax.Ref) bool {
	return b.outer != nil && !ref.Builtin && b.outer.scope.Has(ref.Ident)
}

func (b *binder) bindFreeName(ref *syntax.Ref) syntax.Node {
	if b.isOuterVariable(ref) {
		b.addProblem(ref, syntax.FormatForMessage(ref.Name)+" is bound outside the aggregate, which sees only its child row",
			"move the let inside the aggregate, or apply the value to the aggregate's result")
		return ref
	}
	if name, ok := parseColumnRef(ref); ok {
		return b.bindColumn(ref, name)
	}
	sig := b.Names.signatures[ref.Name]
	if b.outer != nil && (sig.Posts || sig.ReadsBalance) {
		b.addProblem(ref, sig.Name+" cannot be used inside an aggregate", "use it in a script of the child table")
	}
	b.expr.Posts = b.expr.Posts || sig.Posts
	for enclosing := b; enclosing != nil; enclosing = enclosing.outer {
		enclosing.expr.ReadsToday = enclosing.expr.ReadsToday || sig.ReadsToday
		if sig.Plugin {
			enclosing.expr.Plugins[sig.Name] = sig
		}
	}
	return &syntax.Ref{Pos: ref.Pos, Ident: syntax.Ident{Name: ref.Name}, Builtin: true}
}

// bindCall returns the input that replaces call, or nil if it is an ordinary call.
func (b *binder) bindCall(call *syntax.Call, sig Signature) syntax.Node {
	args, named := sig.splitArgs(call.Args)
	if sig.ReadsBalance {
		b.recordBalanceRead(findKeywordArgument(named, keyProfile))
	}
	switch {
	case !isRowReader(sig.Name):
		return nil
	case sig.CheckCount(len(args)) != nil:
		return call
	case sig.Name == fnGetColumn:
		return b.bindGetColumn(call, args[0], args[1])
	case sig.Name == fnHasVar:
		input := &syntax.Input{Pos: call.Pos}
		if name, ok := b.requireLiteral(args[0], "the column of "+fnHasVar); ok {
			input = b.bindColumn(call, name)
		}
		input.Present = true
		return input
	}
	return b.bindAggregate(call, sig.Name, args, named)
}

func (b *binder) recordBalanceRead(profile syntax.Node) {
	name := ""
	if profile != nil {
		var ok bool
		name, ok = b.requireLiteral(profile, keyProfile)
		if !ok {
			return
		}
	}
	if !slices.Contains(b.expr.Balances, name) {
		b.expr.Balances = append(b.expr.Balances, name)
	}
}

func asStringLiteral(n syntax.Node) (string, bool) {
	if c, ok := n.(*syntax.Const); ok && c.Value.Kind() == value.KindString {
		return c.Value.Text(), true
	}
	return "", false
}

func (b *binder) requireLiteral(n syntax.Node, description string) (string, bool) {
	text, ok := asStringLiteral(n)
	if !ok {
		b.addProblem(n, description+" must be a string literal, so that all the script reads is known", `write it in double quotes: "name"`)
	}
	return text, ok
}

// bindColumn binds a name as it is written after $.
func (b *binder) bindColumn(at syntax.Node, name string) *syntax.Input {
	if b.outer == nil {
		return b.resolveColumn(at, name, foreignKeyPath{table: b.Table}, name)
	}
	for _, prefix := range b.listChildNames() {
		if rest, ok := strings.CutPrefix(name, prefix+"."); ok {
			return b.resolveColumn(at, name, newPath(b.Table, prefix), rest)
		}
	}
	b.addProblem(at, syntax.FormatForMessage(name)+" is outside the aggregate, which sees only its child row",
		fmt.Sprintf("write $%s.column for the child row, and $%[1]s.parent.column for its parent", syntax.FormatForMessage(b.childName)))
	return &syntax.Input{Pos: at.Position()}
}

func (b *binder) listChildNames() []string {
	if b.Table == nil {
		return []string{b.childName, b.childName[strings.IndexByte(b.childName, '.')+1:]}
	}
	return listTableNames(b.Table)
}

func (b *binder) bindGetColumn(call *syntax.Call, tableArg, columnArg syntax.Node) syntax.Node {
	table, tableOK := b.requireLiteral(tableArg, "the table of "+fnGetColumn)
	column, columnOK := b.requireLiteral(columnArg, "the column of "+fnGetColumn)
	if !tableOK || !columnOK {
		return call
	}
	if b.Table != nil && isNamed(b.Table, table) {
		return b.resolveColumn(call, table+"."+column, newPath(b.Table, table), column)
	}
	return b.bindColumn(call, table+"."+column)
}

// resolveColumn resolves name to a column, starting at from, and assigns that column an input slot.
func (b *binder) resolveColumn(at syntax.Node, written string, from foreignKeyPath, name string) *syntax.Input {
	if b.Table == nil {
		if err := b.report.outline.FindInvisible(at.Position()); err != nil {
			b.report.add(StageBind, err.Pos, err.Message, err.Hint+"; if the column's name has it, put the name between bars")
		}
		return b.addInput(at, strconv.Quote(name), Input{Name: written})
	}
	column, err := from.resolveColumn(name)
	if err != nil {
		b.addProblem(at, err.message, getSpellingHint(written, err.hint))
		return &syntax.Input{Pos: at.Position()}
	}
	if b.renamer != nil {
		b.renamer.renameColumn(b, at, from, column)
	}
	var key strings.Builder
	for _, fk := range from.keys {
		key.WriteString(formatCanonicalKey(fk))
	}
	return b.addInput(at, key.String()+strconv.Quote(column.Name), Input{Name: written, Path: from.keys, Column: column})
}

// getSpellingHint returns the hint for a name that does not resolve: fallback, unless it contains a pasted character or operators.
func getSpellingHint(written, fallback string) string {
	err := syntax.FindConfusable(syntax.Start(), written)
	if err == nil {
		return cmp.Or(syntax.SuggestSpacing("$"+written), fallback)
	}
	return err.Message + "; unless the name has it, " + err.Hint + "; " + fallback
}

func (b *binder) addInput(at syntax.Node, key string, in Input) *syntax.Input {
	slot, known := b.slots[key]
	if !known {
		slot = len(b.keys)
		in.Line, in.Col = at.Position().Line, at.Position().Col
		b.slots[key] = slot
		b.keys = append(b.keys, key)
		b.expr.Inputs = append(b.expr.Inputs, in)
	}
	return &syntax.Input{Pos: at.Position(), Slot: slot}
}
