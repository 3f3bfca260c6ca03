package cmd

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgsteel/pgsteel/internal/admin"
)

// exitStatus exits with that status and no message, as the command has already printed its output.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// errCheckFailed is what a command returns after printing a report that shows a problem.
const errCheckFailed = exitStatus(1)

// exitErrorUnless returns errCheckFailed unless ok is true.
func exitErrorUnless(ok bool) error {
	if ok {
		return nil
	}
	return errCheckFailed
}

// usageError is an error in the command line or in a file that it names. The exit status is 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// reportError prints a command's error and returns the exit status.
func (p *program) reportError(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		p.err.printLine("pgsteel: interrupted")
		return 1
	}
	p.err.printText("pgsteel: " + err.Error())
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		if pgErr.Detail != "" {
			p.err.printText("  detail: " + pgErr.Detail)
		}
		if pgErr.Hint != "" {
			p.err.printText("  hint: " + pgErr.Hint)
		}
	}
	_, isUsageError := errors.AsType[usageError](err)
	_, unreachable := errors.AsType[*pgconn.ConnectError](err)
	if isUsageError || unreachable || errors.Is(err, admin.ErrNoConnection) {
		return 2
	}
	return 1
}
