package typecheck

import (
	"fmt"
	"slices"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/syntax"
	"github.com/pgsteel/pgsteel/internal/types"
	"github.com/pgsteel/pgsteel/internal/value"
)

// Target is the consumer of an expression's value. Each method returns nil if the type is acceptable.
type Target interface {
	// checkBranch checks the type of one of the expressions that may give the result.
	checkBranch(t *types.Type) *Problem
	// checkResult checks the type of the whole expression, in which no branch has a problem.
	checkResult(t *types.Type) *Problem
}

func (c *checker) checkBranch(n syntax.Node, t *types.Type, ctx context) {
	if c.Target == nil || t == nil || ctx.isLenient {
		return
	}
	if p := c.Target.checkBranch(t); p != nil {
		p.Claim = Rejected
		p.Node = n
		p.MayBeInfix = t.Is(types.Procedure)
		c.addFailure(ctx, *p)
	}
}

func (c *checker) checkTarget(code syntax.Node, t *types.Type) {
	if c.Target == nil || t == nil || len(c.listProblems()) > 0 {
		return
	}
	c.checkBranch(code, t, context{})
	if p := c.Target.checkResult(t); p != nil {
		p.Claim = Misleading
		p.Node = code
		c.addFailure(context{}, *p)
	}
}

// KindsTarget accepts NULL, void and values of the given kinds.
type KindsTarget struct {
	// Name is what messages call the target.
	Name string
	Param
}

func (target KindsTarget) checkBranch(t *types.Type) *Problem {
	if !t.Is(^target.Kinds) {
		return nil
	}
	problem := &Problem{Message: fmt.Sprintf("%s takes %s, but this is %s", target.Name, target.Noun, describeType(t))}
	switch {
	case target.Kinds == types.Boolean:
		problem.Hint = "give it a comparison"
	case target.Kinds.Intersects(types.Number) && t.Is(types.String|types.Boolean):
		problem.Hint = getArithmeticHint(target.Name, t.Kinds()&^types.Absent)
	}
	return problem
}

func (KindsTarget) checkResult(*types.Type) *Problem { return nil }

// TestTarget uses only whether the value is true. It accepts what may be #f, and what is true exactly if it is not NULL,
// unless that is a number: 0 would be true.
type TestTarget struct {
	// Name is what messages call the target.
	Name string
}

func (TestTarget) checkBranch(*types.Type) *Problem { return nil }

func (target TestTarget) checkResult(t *types.Type) *Problem {
	if t.Kinds().Intersects(types.Falsy) || t.Kinds() == types.True {
		return nil
	}
	return &Problem{Message: fmt.Sprintf("%s takes a test, but this is %s and so always true", target.Name, describeType(t)), Hint: getTestHint(t.Kinds())}
}

// checkCondition finds a number that may be NULL where a TestTarget takes it for a test.
func (c *checker) checkCondition(n syntax.Node, t *types.Type, ctx context) {
	if input, ok := n.(*syntax.Input); ok && c.Inputs[input.Slot].IsKey {
		return
	}
	if t.Is(types.Number|types.Money) && t.Kinds().Intersects(types.Null) {
		c.addFailure(ctx, Problem{
			Claim: Misleading, Node: n, MayBeInfix: true,
			Message: fmt.Sprintf("%s takes a test, but %s is %s, which is true even if it is 0", c.Target.(TestTarget).Name, c.describeNode(n, "this"), describeType(t)),
			Hint:    "write (not (= x 0)) to test for a number other than 0, or (not (sql-null? x)) for any number",
		})
	}
}

// NewColumnTarget returns the target that stores the value in column. checkStore returns the error, if any,
// of storing a value in a column of the given type.
func NewColumnTarget(column *catalog.Column, checkStore func(*catalog.Type, value.Value) error) Target {
	return &columnTarget{column, checkStore, map[storedLiteral]error{}}
}

type columnTarget struct {
	column      *catalog.Column
	checkStore  func(*catalog.Type, value.Value) error
	storeErrors map[storedLiteral]error
}

type storedLiteral struct {
	columnType *catalog.Type
	literal    *value.Value
}

func (target *columnTarget) checkBranch(t *types.Type) *Problem {
	return target.checkStorable(target.column.Type, t.Without(types.Absent))
}

func (target *columnTarget) checkResult(t *types.Type) *Problem {
	if !target.column.NotNull || !t.Kinds().IsOnly(types.Absent) {
		return nil
	}
	return &Problem{Message: fmt.Sprintf("column %s is NOT NULL, but the result is always NULL", syntax.FormatForMessage(target.column.Name))}
}

// checkStorable returns a problem if no value of t can be stored as columnType, which is the column's type or that of its elements.
func (target *columnTarget) checkStorable(columnType *catalog.Type, t *types.Type) *Problem {
	if t == nil {
		return nil
	}
	storable := t.Restrict(types.GetStorableKinds(columnType))
	switch {
	case storable == nil:
		return &Problem{
			Message: fmt.Sprintf("column %s has the type %s, and cannot store %s", syntax.FormatForMessage(target.column.Name), target.column.Type.Declared, describeOperand(t)),
			Hint:    getStorageHint(t.Kinds(), types.GetStorableKinds(columnType)),
		}
	case columnType.Labels != nil:
		return checkLabels(columnType, storable)
	case columnType.Elem != nil && storable.Kinds() == types.List:
		if problem := target.checkElements(columnType, storable); problem != nil {
			return problem
		}
	}
	key := storedLiteral{columnType, storable.Literal()}
	if key.literal == nil {
		return nil
	}
	err, isKnown := target.storeErrors[key]
	if !isKnown {
		err = target.checkStore(columnType, *key.literal)
		target.storeErrors[key] = err
	}
	if err != nil {
		return &Problem{Message: fmt.Sprintf("column %s %v", syntax.FormatForMessage(target.column.Name), err)}
	}
	return nil
}

// checkElements returns a problem for an item of list that can be neither an element of the array nor a further dimension.
func (target *columnTarget) checkElements(arrayType *catalog.Type, list *types.Type) *Problem {
	for _, item := range listCandidates(list) {
		item = item.Without(types.Absent)
		nested := item.Restrict(types.GetStorableKinds(arrayType))
		problem := target.checkStorable(arrayType.Elem, item)
		if problem != nil && (nested == nil || target.checkStorable(arrayType, nested) != nil) {
			return problem
		}
	}
	return nil
}

// checkLabels returns a problem if no string or symbol of t is a label of enum.
func checkLabels(enum *catalog.Type, t *types.Type) *Problem {
	given, isClosed := t.Strings()
	if v := t.Literal(); v != nil {
		given = []string{v.Text()}
	} else if !isClosed || t.Kinds().Intersects(types.Symbol) {
		return nil
	}
	isLabel := func(text string) bool { return slices.Contains(enum.Labels, text) }
	for _, column := range t.Origins() {
		if labels := types.GetLabels(column); labels == nil || slices.ContainsFunc(labels, isLabel) {
			return nil
		}
	}
	switch {
	case slices.ContainsFunc(given, isLabel):
		return nil
	case len(given) == 0:
		return newDisjointEnumsProblem(enum.Declared, t.Origins()[0])
	}
	return newLabelProblem(enum.Declared, given[0], enum.Labels)
}

func getStorageHint(actual, storable types.Kinds) string {
	switch {
	case actual.IsOnly(types.Procedure):
		return hintCall
	case storable.Intersects(types.String) && actual.IsOnly(types.List):
		return "join a list of strings with string-join, or use an array or a jsonb column"
	case storable.Intersects(types.String):
		return ""
	case storable.Intersects(types.Number):
		return getArithmeticHint("", actual)
	case storable.Intersects(types.Time) && actual.IsOnly(types.String):
		return hintParseTime
	case storable.Intersects(types.Boolean):
		return "give it a comparison, #t or #f"
	case storable.Intersects(types.Interval) && actual.IsOnly(types.Number):
		return hintInterval
	}
	return ""
}
