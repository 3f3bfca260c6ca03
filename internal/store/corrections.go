package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Correction is a call of steel.set_frozen_value. Key and Value are text as the stream gives it, and a nil Value is NULL.
type Correction struct {
	Table  uint32
	Column string
	Key    [][]byte
	Value  []byte
}

// ClaimCorrections returns the corrections of a transaction in order, or with no xid those of earlier epochs.
// They are deleted once the stream has been confirmed up to lsn.
func (c *Conn) ClaimCorrections(ctx context.Context, xid *uint32, lsn uint64) ([]Correction, error) {
	// CollectRows returns the error.
	rows, _ := c.Query(ctx, "SELECT * FROM steel.claim_corrections($1, $2, $3)", c.Token, xid, int64(lsn))
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (correction Correction, err error) {
		var key []string
		var value *string
		err = row.Scan(&correction.Table, &correction.Column, &key, &value)
		for _, text := range key {
			correction.Key = append(correction.Key, []byte(text))
		}
		if value != nil {
			correction.Value = append([]byte{}, *value...)
		}
		return correction, err
	})
}
