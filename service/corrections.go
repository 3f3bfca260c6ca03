package service

import (
	"context"
	"time"

	"github.com/pgsteel/pgsteel/internal/catalog"
	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/work"
)

// Any role can emit a WAL message, so that of steel.set_frozen_value only says that steel.frozen_corrections has rows of its transaction.

// addCorrections appends a transaction's corrections to its changes.
func (d *dispatcher) addCorrections(ctx context.Context, tx *transaction) error {
	corrections, err := d.leader.ClaimCorrections(ctx, &tx.xid, uint64(tx.endLSN))
	d.appendCorrections(ctx, tx, corrections)
	return err
}

// dispatchMissedCorrections dispatches the corrections that the stream will not deliver, since they were made before it had to start anew.
func (d *dispatcher) dispatchMissedCorrections(ctx context.Context) error {
	corrections, err := d.leader.ClaimCorrections(ctx, nil, uint64(d.dispatchedLSN)+1)
	tx := &transaction{committedAt: time.Now()}
	d.appendCorrections(ctx, tx, corrections)
	d.addTransaction(tx)
	d.handOver(ctx)
	return err
}

func (d *dispatcher) appendCorrections(ctx context.Context, tx *transaction, corrections []store.Correction) {
	for _, correction := range corrections {
		r := d.routes.get(correction.Table)
		if r == nil || !r.hasFrozenWhen || r.table.Column(correction.Column) == nil || len(correction.Key) != len(r.table.KeyCodec) {
			continue
		}
		key, ok := r.table.KeyCodec.AppendStreamed(nil, correction.Key)
		if !ok {
			continue
		}
		form := work.Text
		if correction.Value == nil {
			form = work.Null
		}
		layout := d.routes.getLayoutIndex(r.table.ID, []*catalog.Column{r.table.Column(correction.Column)})
		record := work.AppendChange(nil, work.Correct, layout, nil, key, work.AppendValue(nil, form, correction.Value))
		tx.getOwnerChanges(r.worker).addRecord(ctx, d.buffer, r, 0, record)
	}
}
