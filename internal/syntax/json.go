package syntax

import (
	"encoding/json"
	"strconv"

	"github.com/pgsteel/pgsteel/internal/value"
)

// Encode returns the JSON form of an expanded script, which a plugin's
// transformAst hook receives and returns. Each node is an object with a "type":
//
//	number    value: exact text, "0.19" or "1/3"
//	string    value
//	char      value: one character
//	symbol    value: a quoted name, or a keyword such as "#:at"
//	boolean   value: true or false
//	void
//	list      items: constants only (the types above, list and vector); tail: what follows a dot
//	vector    items: constants only
//	ref       name: a variable, a function or a "$column"; mark; builtin
//	call      fn, args
//	if        clauses: [{test, then, bind}], else
//	and, or   items: one or more
//	begin     items: one or more
//	let       names: [{name, mark}], inits, body; sequential is true for let*
//	lambda    names, body; rest is true if the last name takes the remaining arguments
//	effect    kind, word, name: a form such as define, which the allow-list rejects
//
// Every node may have "line" and "col"; one without takes its parent's. A field
// that is false, zero or empty is left out, except "value". A mark distinguishes the
// variables that the expander made, "builtin" makes a ref ignore local bindings,
// and a clause's bind names the test's value within its then. So (* $qty 2) is
//
//	{"type":"call","line":1,"col":1,"fn":{"type":"ref","line":1,"col":2,"name":"*"},"args":[
//	  {"type":"ref","line":1,"col":4,"name":"$qty"},{"type":"number","line":1,"col":9,"value":"2"}]}
func Encode(n Node) []byte { return (&encoder{}).marshal(n) }

// Canonical returns text that two expressions share if they differ only in
// their layout and in what their variables are called.
func Canonical(n Node) string { return string((&encoder{numbers: map[Ident]int{}}).marshal(n)) }

type jsonIdent struct {
	Name string `json:"name,omitempty"`
	Mark int    `json:"mark,omitempty"`
}

type jsonClause struct {
	Test *jsonNode  `json:"test"`
	Then *jsonNode  `json:"then"`
	Bind *jsonIdent `json:"bind,omitempty"`
}

type jsonNode struct {
	Type string `json:"type"`
	Line int    `json:"line,omitempty"`
	Col  int    `json:"col,omitempty"`
	jsonIdent
	Value      any          `json:"value,omitempty"`
	Builtin    bool         `json:"builtin,omitempty"`
	Sequential bool         `json:"sequential,omitempty"`
	Rest       bool         `json:"rest,omitempty"`
	Kind       EffectKind   `json:"kind,omitempty"`
	Word       string       `json:"word,omitempty"`
	Fn         *jsonNode    `json:"fn,omitempty"`
	Args       []*jsonNode  `json:"args,omitempty"`
	Items      []*jsonNode  `json:"items,omitempty"`
	Tail       *jsonNode    `json:"tail,omitempty"`
	Clauses    []jsonClause `json:"clauses,omitempty"`
	Else       *jsonNode    `json:"else,omitempty"`
	Names      []jsonIdent  `json:"names,omitempty"`
	Inits      []*jsonNode  `json:"inits,omitempty"`
	Body       *jsonNode    `json:"body,omitempty"`
}

type encoder struct {
	numbers map[Ident]int // set for the canonical form, which numbers variables as they appear
}

func (e *encoder) marshal(n Node) []byte {
	text, _ := json.Marshal(e.encodeNode(n)) // strings, integers and booleans always encode
	return text
}

func (e *encoder) encodeIdent(id Ident) jsonIdent {
	if e.numbers == nil {
		return jsonIdent(id)
	}
	if e.numbers[id] == 0 {
		e.numbers[id] = len(e.numbers) + 1
	}
	return jsonIdent{Mark: e.numbers[id]}
}

func (e *encoder) encodeNode(n Node) *jsonNode {
	var w *jsonNode
	switch n := n.(type) {
	case *Const:
		w = encodeValue(n.Value)
	case *Ref:
		w = &jsonNode{Type: "ref", jsonIdent: jsonIdent(n.Ident), Builtin: n.Builtin}
		if !n.Builtin {
			w.jsonIdent = e.encodeIdent(n.Ident)
		}
	case *Call:
		w = &jsonNode{Type: "call", Fn: e.encodeNode(n.Fn), Args: mapSlice(n.Args, e.encodeNode)}
	case *If:
		w = &jsonNode{Type: "if", Clauses: mapSlice(n.Clauses, e.encodeClause), Else: e.encodeNode(n.Else)}
	case *And:
		w = &jsonNode{Type: "and", Items: mapSlice(n.Items, e.encodeNode)}
	case *Or:
		w = &jsonNode{Type: "or", Items: mapSlice(n.Items, e.encodeNode)}
	case *Begin:
		w = &jsonNode{Type: "begin", Items: mapSlice(n.Items, e.encodeNode)}
	case *Let:
		w = &jsonNode{Type: "let", Sequential: n.Sequential, Names: mapSlice(n.Names, e.encodeIdent), Inits: mapSlice(n.Inits, e.encodeNode), Body: e.encodeNode(n.Body)}
	case *Lambda:
		w = &jsonNode{Type: "lambda", Rest: n.Rest, Names: mapSlice(n.Params, e.encodeIdent), Body: e.encodeNode(n.Body)}
	case *Effect:
		w = &jsonNode{Type: "effect", Kind: n.Kind, Word: n.Word, jsonIdent: jsonIdent{Name: n.Name}}
	case *Input:
		w = &jsonNode{Type: "input", Value: strconv.Itoa(n.Slot)}
		if n.Present {
			w.Type = "present"
		}
	}
	if e.numbers == nil {
		w.Line, w.Col = n.Position().Line, n.Position().Col
	}
	return w
}

func (e *encoder) encodeClause(c Clause) jsonClause {
	w := jsonClause{Test: e.encodeNode(c.Test), Then: e.encodeNode(c.Then)}
	if c.Bind != nil {
		w.Bind = new(e.encodeIdent(*c.Bind))
	}
	return w
}

func encodeValue(v value.Value) *jsonNode {
	w := &jsonNode{Type: v.TypeName()}
	switch v.Kind() {
	case value.KindNumber:
		w.Value = v.String()
	case value.KindString, value.KindSymbol:
		w.Value = v.Text()
	case value.KindChar:
		w.Value = string(v.Rune())
	case value.KindBool:
		w.Value = v.Truthy()
	case value.KindList, value.KindVector:
		w.Items = mapSlice(v.Items(), encodeValue)
	case value.KindPair:
		for ; v.IsPair(); v = v.Cdr() {
			w.Items = append(w.Items, encodeValue(v.Car()))
		}
		w.Type = "list"
		w.Tail = encodeValue(v)
	default:
	}
	return w
}
