package value

import "fmt"

// MaxDepth is how deeply data may nest and still be compared, printed or stored.
const MaxDepth = 1000

// ErrTooDeep reports data nested beyond MaxDepth.
var ErrTooDeep = fmt.Errorf("data is nested more than %d levels deep", MaxDepth)

// minSize is the estimated size of a scalar.
const minSize = 3

// EstimateSize returns the steps, of about 10 ns, that it takes to compare, print or encode v. Shared
// structure counts each time it is reached, so the result is not bounded by v's memory; EstimateSize
// stops once it exceeds limit. A value that it accepts is safe to traverse recursively.
func EstimateSize(v Value, limit int64) (int64, error) {
	if v.tag() == tagDecimal {
		return minSize, nil
	}
	s := sizeEstimator{limit: limit}
	s.add(v, 0)
	return s.size, s.err
}

type sizeEstimator struct {
	size, limit int64
	err         error
}

// add adds the size of v, and reports whether the traversal should continue.
func (s *sizeEstimator) add(v Value, depth int) bool {
	if depth > MaxDepth {
		s.err = ErrTooDeep
		return false
	}
	s.size += minSize
	switch v.Kind() {
	case KindNumber, KindMoney:
		s.size += estimateNumberSize(v.Amount())
	case KindString, KindSymbol:
		s.size += v.n / 8
	case KindRange:
		lower, upper := v.Bounds()
		return s.add(lower.Value, depth+1) && s.add(upper.Value, depth+1)
	case KindPair:
		return s.add(v.Car(), depth+1) && s.add(v.Cdr(), depth+1)
	case KindList, KindVector:
		for item := range v.All() {
			if !s.add(item, depth+1) {
				return false
			}
		}
	case KindHash, KindSet:
		return v.root().forEach(func(e *entry) bool { return s.add(e.key, depth+1) && s.add(e.val, depth+1) })
	}
	return s.size <= s.limit
}

// estimateNumberSize is dominated, for a big number that is not whole, by the continued fraction in its sort key.
func estimateNumberSize(v Value) int64 {
	switch words := v.Words(); {
	case words == 0:
		return 0
	case v.IsInteger():
		return 30 + words*10 + words*words/16
	default:
		return words*100 + words*words
	}
}
