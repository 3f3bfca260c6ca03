package replicator

import (
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

var (
	// ErrSlotLost means that the slot or the publication is missing or invalid, so changes may have been missed.
	// Recovery needs a new slot and a full recomputation.
	ErrSlotLost = errors.New("the replication slot can no longer deliver every change")
	// ErrSlotBusy means that another connection is streaming from the slot.
	ErrSlotBusy = errors.New("the replication slot is in use by another process")
	// ErrShutdown means that the server is shutting down. Nothing is lost; reconnect once it has restarted.
	ErrShutdown = errors.New("the database server is shutting down")
	// ErrSynchronous means that the server would treat the stream as a synchronous standby.
	ErrSynchronous = errors.New("commits would wait for pgsteel, while pgsteel waits for them")

	errMalformed     = errors.New("the server sent a malformed replication message")
	errServerTimeout = errors.New("the server has not responded")
)

// SQLSTATE codes.
const (
	untranslatableCharacter = "22P05"
	insufficientPrivilege   = "42501"
	undefinedObject         = "42704"
	tooManyConnections      = "53300"
	limitExceeded           = "53400"
	notInRequiredState      = "55000"
	objectInUse             = "55006"
	undefinedFile           = "58P01"
)

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

// errorHint returns a hint to append to a failure to connect, or to create or drop the slot.
func errorHint(err error) string {
	switch sqlState(err) {
	case insufficientPrivilege:
		return "; the role needs ALTER ROLE ... REPLICATION"
	case tooManyConnections:
		return "; raise max_wal_senders and restart the server"
	case limitExceeded:
		return "; drop an unused slot, or raise max_replication_slots and restart the server"
	case notInRequiredState:
		return "; set wal_level = logical and restart the server"
	}
	return ""
}

// classifyStreamError classifies a failure to start or continue streaming.
func classifyStreamError(err error) error {
	switch sqlState(err) {
	// The stream can never get past a byte that the database's encoding leaves undefined, as WIN1252 does five.
	case undefinedObject, notInRequiredState, undefinedFile, untranslatableCharacter:
		return fmt.Errorf("%w: %w", ErrSlotLost, err)
	case objectInUse:
		return fmt.Errorf("%w: %w", ErrSlotBusy, err)
	}
	return fmt.Errorf("stream changes: %w", err)
}
