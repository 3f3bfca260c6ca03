package service

import (
	"context"
	"errors"

	"github.com/pgsteel/pgsteel/internal/script"
	"github.com/pgsteel/pgsteel/internal/store"
)

// The results of steel.compare_with_predecessor, other than "ambiguous".
const (
	successionCopy      = "copy"
	successionUnrelated = "unrelated"
)

// successor is a script whose table has the name that another table, its predecessor, had
// when that posted under the same script name. steel.list_successors gives it.
type successor struct {
	Version     int32  `json:"version"`
	Rel         uint32 `json:"rel"`
	Name        string `json:"name"`
	Owner       string `json:"owner"`
	Predecessor int32  `json:"predecessor"`
	// Succession is empty if the table got its name after the script was registered.
	Succession string `json:"succession"`
	// Message and Hint explain why the script cannot run if the succession is ambiguous.
	Message string `json:"message"`
	Hint    string `json:"hint"`
}

// errTableReplaced ends a session, since row state can move to another table only while no worker runs.
var errTableReplaced = errors.New("a table was replaced by a copy, which takes over its postings")

// resolveSuccessors has copies take over their predecessors' state, and rejects the scripts that may post a second time.
// It reports whether it has changed the catalog, which must then be read again.
func (c *catalogRefresher) resolveSuccessors(ctx context.Context, successors []successor, scripts []*script.Bound) (changed bool, err error) {
	for _, next := range successors {
		if next.Succession == "" {
			next.Succession, err = c.compareWithPredecessor(ctx, next)
			if err != nil {
				return false, err
			}
		}
		switch {
		case next.Succession == successionUnrelated:
			_, err = c.leader.Exec(ctx, "SELECT steel.dismiss_predecessor($1, $2, $3::oid)", c.leader.Token, next.Predecessor, next.Rel)
			return true, err
		case next.Succession == successionCopy && len(c.workers.list()) > 0:
			return false, errTableReplaced
		case next.Succession == successionCopy:
			_, err = c.leader.Exec(ctx, "SELECT steel.take_over_predecessor($1, $2, $3::oid)", c.leader.Token, next.Predecessor, next.Rel)
			return true, err
		}
		for _, b := range scripts {
			if b.Version == next.Version {
				b.AddProblem(next.Hint, "%s", next.Message)
			}
		}
	}
	return false, nil
}

// compareWithPredecessor compares the tables on a connection of their owner. If they cannot be read now, the result is empty.
func (c *catalogRefresher) compareWithPredecessor(ctx context.Context, next successor) (succession string, err error) {
	conn, err := c.logins.connectAs(ctx, next.Owner)
	if errors.As(err, new(*loginError)) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer closeConn(conn)
	err = conn.QueryRow(ctx, "SELECT coalesce(steel.compare_with_predecessor($1::oid, $2), '')", next.Rel, next.Name).Scan(&succession)
	if err != nil && !store.IsFatal(err) {
		c.logger.Warn().Err(err).Str("script", next.Name).Msg("cannot compare a table with the one that had its name; retrying")
		c.signals.needsRebind.Store(true)
		return "", nil
	}
	return succession, err
}
