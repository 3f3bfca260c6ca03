package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/plugin"
)

// dryRunRows is the maximum number of unfrozen rows that a dry run evaluates.
const dryRunRows = 100

// DryRunReplacement returns the reason to reject b if its first dryRunRows unfrozen rows all fail. It returns ""
// if one succeeds, if there are none, or if an input is still backfilling.
func DryRunReplacement(ctx context.Context, conn *pgx.Conn, b *script.Bound, all []*script.Bound, opts Options) (reason string, err error) {
	if b.Expr == nil || readsBackfillingScript(b, all) {
		return "", nil
	}
	r, err := Open(ctx, conn, all, opts)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, r.Close(ctx)) }()
	script := r.Prepare(b)
	failed := 0
	// One row is usually enough, and it may have many children.
	for after, size := "", 1; failed < dryRunRows; size = min(4*size, dryRunRows-failed) {
		page, err := script.ComputePage(ctx, after, size)
		if err != nil {
			return "", err
		}
		if len(page) == 0 {
			break
		}
		for _, res := range page {
			after = res.Key
			switch {
			case res.Frozen:
				continue
			case res.Err == nil || errors.As(res.Err, new(*plugin.Failure)):
				return "", nil
			case failed == 0:
				reason = fmt.Sprintf("in %s: %s", res.row, NewFailure(res.Err))
			}
			failed++
		}
	}
	switch failed {
	case 0:
		return "", nil
	case 1:
		return "it fails on the only row, " + reason, nil
	}
	return fmt.Sprintf("it fails on all of its first %d rows; %s", failed, reason), nil
}

// readsBackfillingScript reports whether some input is still to be computed by a script that is backfilling.
func readsBackfillingScript(b *script.Bound, all []*script.Bound) bool {
	return slices.ContainsFunc(newDependencies(all).listDependencies(b), func(o *script.Bound) bool { return o.State == script.Backfilling })
}
