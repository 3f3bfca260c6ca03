package replicator

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
)

// Config holds the parameters of StartReplication.
type Config struct {
	// Conn is an ordinary connection's configuration. It is not changed.
	Conn              *pgconn.Config
	Slot, Publication string
	// MaxSilence is how long the server may not respond to pings before Run fails. Zero means a minute more than
	// wal_sender_timeout, the longest that a busy server may delay a response.
	MaxSilence time.Duration
	Logger     zerolog.Logger
}

// sessionSettingsSQL fixes the text format of keys, and enables warnings. A SQL_ASCII database may hold any bytes,
// and requesting UTF-8 there would end the stream permanently at the first invalid one. Setting wal_sender_timeout
// keeps a reload from changing it during the session. Decoding a large transaction must not time out.
const sessionSettingsSQL = `
SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings WHERE name IN ('transaction_timeout', 'idle_in_transaction_session_timeout');
SET search_path = pg_catalog; SET standard_conforming_strings = on; SET client_min_messages = warning;
SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres; SET bytea_output = hex; SET extra_float_digits = 3;
SELECT set_config('client_encoding', CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false),
       set_config('wal_sender_timeout', current_setting('wal_sender_timeout'), false)`

const streamMetadataSQL = `
SELECT (SELECT setting FROM pg_settings WHERE name = 'wal_sender_timeout'),
       current_setting('synchronous_standby_names'),
       (SELECT oid FROM pg_publication WHERE pubname = %s),
       coalesce((SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = %s), '0/0')`

// StartReplication connects and starts streaming from the slot's confirmed position. The context bounds only
// the start. The caller must then call Run or Close.
func StartReplication(ctx context.Context, cfg Config) (*Consumer, error) {
	c := &Consumer{log: cfg.Logger, statusRequests: make(chan struct{}, 1), maxSilence: cfg.MaxSilence}
	connConfig := cfg.Conn.Copy()
	if connConfig.RuntimeParams == nil {
		connConfig.RuntimeParams = map[string]string{}
	}
	connConfig.RuntimeParams["replication"] = "database"
	connConfig.RuntimeParams["application_name"] = ApplicationName
	connConfig.DialFunc = bufferedDial(connConfig.DialFunc, &c.reads)
	var err error
	c.conn, err = pgconn.ConnectConfig(ctx, connConfig)
	if err != nil {
		return nil, fmt.Errorf("connect for replication: %w%s", err, errorHint(err))
	}
	err = c.prepareSession(ctx, cfg)
	if err == nil {
		err = c.startStreaming(ctx, cfg)
	}
	if err != nil {
		// The server reports an error before it releases the slot, which the caller may need to drop.
		c.Close()
		return nil, err
	}
	c.log.Debug().Str("slot", cfg.Slot).Stringer("lsn", c.start).Msg("replication started")
	return c, nil
}

// prepareSession sets up the session and checks that it is safe to stream.
func (c *Consumer) prepareSession(ctx context.Context, cfg Config) error {
	if err := c.conn.Exec(ctx, sessionSettingsSQL).Close(); err != nil {
		return fmt.Errorf("set up the replication connection: %w", err)
	}
	results, err := c.conn.Exec(ctx, fmt.Sprintf(streamMetadataSQL, quoteLiteral(cfg.Publication), quoteLiteral(cfg.Slot))).ReadAll()
	if err != nil {
		return fmt.Errorf("read the replication settings: %w", err)
	}
	row := results[0].Rows[0]
	timeout, standbyNames, publication, confirmed := row[0], row[1], row[2], row[3]
	if err := checkStandbyNames(string(standbyNames)); err != nil {
		return err
	}
	if publication == nil {
		return fmt.Errorf("%w: publication %q does not exist", ErrSlotLost, cfg.Publication)
	}
	millis, err := strconv.Atoi(string(timeout))
	if err != nil {
		return fmt.Errorf("read wal_sender_timeout: %w", err)
	}
	c.setStatusInterval(time.Duration(millis) * time.Millisecond)
	c.start, err = pglogrepl.ParseLSN(string(confirmed))
	if err != nil {
		return fmt.Errorf("read the slot's position: %w", err)
	}
	c.confirmed.Store(uint64(c.start))
	return nil
}

func (c *Consumer) startStreaming(ctx context.Context, cfg Config) error {
	err := pglogrepl.StartReplication(ctx, c.conn, pgx.Identifier{cfg.Slot}.Sanitize(), 0, pglogrepl.StartReplicationOptions{
		Mode: pglogrepl.LogicalReplication,
		PluginArgs: []string{"proto_version '2'", "streaming 'on'", "messages 'on'",
			"publication_names " + quoteLiteral(pgx.Identifier{cfg.Publication}.Sanitize())},
	})
	if err != nil {
		return classifyStreamError(err)
	}
	return nil
}

// quoteLiteral quotes a string, as a replication connection takes no parameters.
func quoteLiteral(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
