package evaluator

import (
	"errors"
	"fmt"

	"github.com/pgsteel/pgsteel/internal/syntax"
)

// Error describes a failed run. Line and Col locate the call or input that failed. Message is
// deterministic for a given script and inputs.
type Error struct {
	Line, Col int
	Message   string
	// Cause is, or wraps, the Row's error if that is what ended the run.
	Cause error
}

func (e *Error) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Col, e.Message)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Cause }

// runtimeError is an error of the current run with its source position. It is a distinct type so that
// another script's Error, which a Row may return, is not mistaken for it.
type runtimeError struct {
	pos   syntax.Pos
	cause error
}

func (f *runtimeError) Error() string { return f.cause.Error() }

// withPosition attaches pos to err, unless err already has a position.
func withPosition(pos syntax.Pos, err error) *runtimeError {
	if f, ok := errors.AsType[*runtimeError](err); ok {
		return f
	}
	return &runtimeError{pos, err}
}

func (f *runtimeError) toPublicError() error {
	return &Error{Line: f.pos.Line, Col: f.pos.Col, Message: f.cause.Error(), Cause: f.cause}
}
