package syntax

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/pgsteel/pgsteel/internal/value"
)

// The limits of a decoded tree, which admit what the largest script expands to.
const (
	maxJSONBytes = 16 << 20
	maxNodes     = 4 * MaxBytes
	maxTreeDepth = 5 * MaxDepth
)

// Decode reads the JSON form that Encode describes. text is untrusted: the result is well formed and
// bounded, but has not been checked against the allow-list.
func Decode(text []byte) (Node, error) {
	// Nodes are counted before decoding, since three bytes of JSON can allocate a whole node.
	if len(text) > maxJSONBytes || bytes.Count(text, []byte("{")) > maxNodes {
		return nil, fmt.Errorf("the tree is over the limit of %d MiB or %d nodes", maxJSONBytes>>20, maxNodes)
	}
	var root *jsonNode
	in := json.NewDecoder(bytes.NewReader(text))
	in.DisallowUnknownFields()
	if err := in.Decode(&root); err != nil {
		return nil, fmt.Errorf("the tree is not valid: %w", err)
	}
	if _, err := in.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the tree")
	}
	d := decoder{at: Start()}
	n := d.decodeNode(root)
	if d.err != nil {
		return nil, d.err
	}
	return n, nil
}

// decoder keeps its first error, and descends no further once it has one.
type decoder struct {
	at          Pos
	depth       int
	numberWords int64
	err         error
}

func (d *decoder) require(ok bool, problem string) bool {
	if !ok && d.err == nil {
		d.err = errors.New(problem)
	}
	return d.err == nil
}

func (d *decoder) descend(w *jsonNode) bool {
	d.depth++
	return d.require(w != nil, "a node is missing") && d.require(d.depth <= maxTreeDepth, "the tree is nested too deeply")
}

func (d *decoder) decodeNode(w *jsonNode) Node {
	defer func(at Pos, depth int) { d.at, d.depth = at, depth }(d.at, d.depth)
	if !d.descend(w) {
		return nil
	}
	if min(w.Line, w.Col) > 0 && max(w.Line, w.Col) <= MaxBytes {
		d.at = Pos{w.Line, w.Col}
	}
	at := d.at
	switch w.Type {
	case "ref":
		return &Ref{at, Ident(w.jsonIdent), w.Builtin}
	case "call":
		return &Call{at, d.decodeNode(w.Fn), mapSlice(w.Args, d.decodeNode)}
	case "if":
		return &If{at, mapSlice(w.Clauses, d.decodeClause), d.decodeNode(w.Else)}
	case "and":
		return &And{at, d.decodeItems(w)}
	case "or":
		return &Or{at, d.decodeItems(w)}
	case "begin":
		return &Begin{at, d.decodeItems(w)}
	case "let":
		d.require(len(w.Names) == len(w.Inits), "a let needs as many inits as names")
		return &Let{at, w.Sequential, d.decodeNames(w), mapSlice(w.Inits, d.decodeNode), d.decodeNode(w.Body)}
	case "lambda":
		d.require(!w.Rest || len(w.Names) > 0, "a lambda with rest needs a name")
		return &Lambda{at, d.decodeNames(w), w.Rest, d.decodeNode(w.Body)}
	case "effect":
		return &Effect{at, w.Kind, w.Word, w.Name}
	}
	return &Const{at, d.decodeConstant(w)}
}

func (d *decoder) decodeItems(w *jsonNode) []Node {
	d.require(len(w.Items) > 0, w.Type+" needs at least one item")
	return mapSlice(w.Items, d.decodeNode)
}

func (d *decoder) decodeNames(w *jsonNode) []Ident {
	return mapSlice(w.Names, func(id jsonIdent) Ident {
		d.require(id.Name != "" || id.Mark != 0, "a variable needs a name")
		return Ident(id)
	})
}

func (d *decoder) decodeClause(w jsonClause) Clause {
	return Clause{d.decodeNode(w.Test), d.decodeNode(w.Then), (*Ident)(w.Bind)}
}

func (d *decoder) decodeConstant(w *jsonNode) value.Value {
	defer func() { d.depth-- }()
	if !d.descend(w) {
		return value.Null
	}
	switch w.Type {
	case "void":
		return value.Void
	case "boolean":
		b, ok := w.Value.(bool)
		d.require(ok, "a boolean's value must be true or false")
		return value.Bool(b)
	case "vector":
		return value.Vector(mapSlice(w.Items, d.decodeConstant))
	case "list":
		if w.Tail != nil {
			return newDottedList(mapSlice(w.Items, d.decodeConstant), d.decodeConstant(w.Tail))
		}
		return value.List(mapSlice(w.Items, d.decodeConstant))
	case "string":
		return value.String(d.decodeText(w))
	case "symbol":
		return value.Symbol(d.decodeText(w))
	case "char":
		c, _ := utf8.DecodeRuneInString(d.decodeText(w))
		d.require(string(c) == d.decodeText(w), "a char's value must be one character")
		return value.Char(c)
	case "number":
		number, err := parseNumber(d.decodeText(w), &d.numberWords)
		d.require(err == nil, "a number's value is not a number, or is too large")
		return number
	}
	d.require(false, "unexpected node type "+FormatForMessage(w.Type))
	return value.Null
}

func (d *decoder) decodeText(w *jsonNode) string {
	text, ok := w.Value.(string)
	d.require(ok, "a "+w.Type+"'s value must be a string")
	return text
}
