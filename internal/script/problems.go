package script

import (
	"fmt"

	"github.com/pgsteel/pgsteel/vet"
)

// Problem is a reason to reject a script.
type Problem struct {
	vet.Problem
	// Summary is the position and the cause, and Excerpt the line with a caret.
	Summary string `json:"summary"`
	Excerpt string `json:"excerpt"`
}

// AddProblem adds a problem that has no position.
func (b *Bound) AddProblem(hint, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	b.Problems = append(b.Problems, Problem{Problem: vet.Problem{Stage: vet.StageBind, Line: 1, Col: 1, Message: message, Hint: hint}, Summary: message})
}

func (b *Bound) addVetProblem(part, source string, p vet.Problem) {
	summary := fmt.Sprintf("%sline %d, column %d: %s", part, p.Line, p.Col, p.Message)
	p.Message = part + p.Message
	b.Problems = append(b.Problems, Problem{Problem: p, Summary: summary, Excerpt: vet.Excerpt(source, p.Line, p.Col)})
}

// ProblemSummary gives a broken script's reason on one line.
func (b *Bound) ProblemSummary() string {
	p := b.Problems[0]
	if p.Hint == "" {
		return p.Summary
	}
	return p.Summary + " (" + p.Hint + ")"
}
