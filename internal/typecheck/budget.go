package typecheck

const (
	// maxCallCost bounds the work of evaluating procedures, in nodes of code and of types.
	maxCallCost = 300_000
	// maxCallDepth bounds the calls that are being evaluated at once.
	maxCallDepth = 32
	// maxTypeCost bounds the total size of the types, each larger than maxFreeTypeSize, that expressions have.
	maxTypeCost     = 200_000
	maxFreeTypeSize = 16
	// maxComparisonCost bounds the work of comparing types, in pairs of types and in enum labels.
	maxComparisonCost = 1_000_000
	// messageCost is the cost of formatting a message, in the units of maxComparisonCost.
	messageCost = 50
)

// Budget counts the work of type inference. Once it is exhausted types become unknown, so that
// checking stays linear in the size of the code. The zero value is a full budget.
//
// Each method adds cost to the work of one kind, and reports whether that is still within its bound.
type Budget struct{ calls, types, comparisons int }

func (b *Budget) chargeCalls(cost int) bool {
	b.calls += cost
	return b.calls <= maxCallCost
}

func (b *Budget) chargeTypes(cost int) bool {
	b.types += cost
	return b.types <= maxTypeCost
}

func (b *Budget) chargeComparisons(cost int) bool {
	b.comparisons += cost
	return b.comparisons <= maxComparisonCost
}
