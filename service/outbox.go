package service

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/pgsteel/pgsteel/internal/store"
	"github.com/pgsteel/pgsteel/internal/timing"
	"github.com/pgsteel/pgsteel/plugin"
)

// outbox delivers the events of committed batches to the plugins that listen.
type outbox struct {
	plugins *plugin.Set
	control *controlConn
	timing  *timing.Config
	logger  zerolog.Logger
	// wakes has a channel for each listener.
	wakes map[string]chan struct{}
}

func newOutbox(plugins *plugin.Set, control *controlConn, config *timing.Config, logger zerolog.Logger) *outbox {
	o := &outbox{plugins: plugins, control: control, timing: config, logger: logger, wakes: map[string]chan struct{}{}}
	for _, name := range plugins.Listeners() {
		o.wakes[name] = make(chan struct{}, 1)
	}
	return o
}

func (o *outbox) start(ctx context.Context, group *errgroup.Group) {
	for name, wake := range o.wakes {
		group.Go(func() error { return o.deliverEvents(ctx, name, wake) })
	}
}

// signalAll says that a batch has committed.
func (o *outbox) signalAll() {
	for _, wake := range o.wakes {
		signal(wake)
	}
}

// deliverEvents tells a plugin of each committed batch, in order. An event leaves the outbox only once the plugin has taken it.
func (o *outbox) deliverEvents(ctx context.Context, name string, wake chan struct{}) error {
	for delivered := int64(0); ; {
		var id int64
		var data []byte
		err := o.control.withConn(func(c *store.Conn) error {
			return c.QueryRow(ctx, "SELECT * FROM steel.ack_and_fetch_outbox($1, $2, $3)", c.Token, name, delivered).Scan(&id, &data)
		})
		if errors.Is(err, pgx.ErrNoRows) {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-wake:
				continue
			}
		}
		if err != nil {
			return err
		}
		var batch plugin.Batch
		if err := batch.UnmarshalBinary(data); err != nil {
			return err
		}
		batch.ID = id
		for failureCount := 0; ; failureCount++ {
			if err = o.plugins.Deliver(ctx, name, batch); err == nil {
				break
			}
			delay := o.timing.DeliveryBackoff.GetDelay(failureCount)
			o.logger.Warn().Err(err).Int64("batch", id).Stringer("retry_delay", delay).Msg("a plugin did not take a batch")
			if !sleep(ctx, delay) {
				return ctx.Err()
			}
		}
		delivered = id
	}
}
