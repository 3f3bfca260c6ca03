package builtin

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

// Builtin is an entry of the table. It is immutable and shared by all runs.
type Builtin struct {
	vet.Signature
	// Value is what the name evaluates to: a constant, or a procedure whose Impl is this Builtin.
	Value value.Value
	// Fast, if not nil, does the common case of a call with two arguments, for about one step and
	// with no allocation. It takes any values. When it reports false, use Call.
	Fast func(a, b value.Value) (value.Value, bool)
	// Folds is true if Fast also applies to more arguments: (f a b c) is (f (f a b) c).
	Folds bool

	fn       function
	params   []param // the positional ones; the last repeats if MaxArgs is -1
	keywords []param
}

// function implements a builtin. args has been checked against the parameters, and is borrowed: the
// function must neither modify nor retain the slice.
type function func(c *Context, args []value.Value) (value.Value, error)

// A definition is a builtin with its aliases and its entry in the manual.
type definition struct {
	Builtin
	names, usage, summary, example string
	// makeForName, if set, makes a function of its own for each name.
	makeForName func(name string) function
}

// def defines a function. names holds its name and aliases, usage its parameters (see parseUsage),
// and example is "EXPRESSION => PRINTED RESULT".
func def(names, usage, summary, example string, fn function) definition {
	return definition{Builtin{fn: fn}, names, usage, summary, example, nil}
}

func defineConstant(name, summary, example string, v value.Value) definition {
	d := def(name, "", summary, example, nil)
	d.Constant = true
	d.Value = v
	return d
}

func (d definition) withFastPath(f func(a, b value.Value) (value.Value, bool)) definition {
	d.Fast = f
	return d
}

func (d definition) withFoldingFastPath(f func(a, b value.Value) (value.Value, bool)) definition {
	d.Fast = f
	d.Folds = true
	return d
}

func (d definition) withEffects(effects vet.Signature) definition {
	d.Signature = effects
	return d
}

// A manualSection is a section of the manual.
type manualSection struct {
	title, intro string
	definitions  []definition
}

func listSections() []manualSection {
	return []manualSection{
		generalBuiltins(), arithmeticBuiltins(), comparisonBuiltins(), decimalBuiltins(), moneyBuiltins(), ledgerBuiltins(), dateBuiltins(), intervalBuiltins(), rangeBuiltins(), integerBuiltins(), powerBuiltins(),
		stringBuiltins(), charBuiltins(), listBuiltins(), higherOrderBuiltins(), vectorBuiltins(), hashBuiltins(),
	}
}

type builtinIndex struct {
	byName     map[string]*Builtin
	signatures []vet.Signature
}

var getBuiltinIndex = sync.OnceValue(func() builtinIndex {
	t := builtinIndex{byName: map[string]*Builtin{}}
	for _, s := range listSections() {
		for _, d := range s.definitions {
			d.parseUsage(d.usage)
			for name := range strings.FieldsSeq(d.names) {
				b := d.Builtin
				b.Name = name
				if !b.Constant {
					b.Value = value.Proc(&value.Procedure{Name: name, Impl: &b})
				}
				if d.makeForName != nil {
					b.fn = d.makeForName(name)
				}
				t.byName[name] = &b
				t.signatures = append(t.signatures, b.Signature)
			}
		}
	}
	return t
})

// Lookup returns the builtin of that name, or nil.
func Lookup(name string) *Builtin { return getBuiltinIndex().byName[name] }

// Signatures describes every builtin, for the allow-list.
func Signatures() []vet.Signature {
	return append([]vet.Signature(nil), getBuiltinIndex().signatures...)
}

// Call checks the arguments and calls the function. Keyword arguments follow the others, as they
// are written: the keyword's symbol, then its value. Call neither keeps nor changes args, but they
// must stay as they are until it returns, also across Context.Invoke.
func (b *Builtin) Call(c *Context, args []value.Value) (value.Value, error) {
	v, err := b.call(c, args)
	if err == nil {
		return v, nil
	}
	if inner, ok := errors.AsType[unprefixedError](err); ok {
		return value.Null, inner.error
	}
	return value.Null, fmt.Errorf("%s: %w", b.Name, err)
}

func (b *Builtin) call(c *Context, args []value.Value) (value.Value, error) {
	if err := c.ChargeSteps(3 + int64(len(args))); err != nil {
		return value.Null, err
	}
	if b.Fast != nil && len(args) == 2 {
		if v, ok := b.Fast(args[0], args[1]); ok {
			return v, nil
		}
	}
	args, isNull, err := b.checkArguments(args)
	if isNull || err != nil {
		return value.Null, err
	}
	return b.fn(c, args)
}

// pure adapts a function of one argument that takes constant time and cannot fail.
func pure(f func(value.Value) value.Value) function {
	return func(_ *Context, args []value.Value) (value.Value, error) { return f(args[0]), nil }
}

// predicate is pure for a function that returns a bool.
func predicate(test func(value.Value) bool) function {
	return pure(func(v value.Value) value.Value { return value.Bool(test(v)) })
}

// makeConstantFunc adapts a constant.
func makeConstantFunc(v value.Value) function {
	return func(*Context, []value.Value) (value.Value, error) { return v, nil }
}
