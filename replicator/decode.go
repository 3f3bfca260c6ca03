package replicator

import (
	"encoding/binary"
	"fmt"

	"github.com/jackc/pglogrepl"
)

// decoder turns pgoutput's messages, in protocol version 2, into calls of a Handler.
type decoder struct {
	handler   Handler
	relations map[uint32]*relation
	// skipped holds the streamed transactions in progress whose changes the handler skips.
	skipped   map[uint32]bool
	delivered LSN

	// The transaction, or the block of a streamed one, that is being sent. xid is 0 between them.
	xid      uint32
	streamed bool
	skip     bool
}

func newDecoder(h Handler, start LSN) *decoder {
	return &decoder{handler: h, relations: map[uint32]*relation{}, skipped: map[uint32]bool{}, delivered: start}
}

// progress hides positions that go back, as they do while the server reads up to the slot's position.
func (d *decoder) progress(pos LSN) {
	if d.xid == 0 && pos >= d.delivered {
		d.delivered = pos
		d.handler.Progress(pos)
	}
}

func (d *decoder) decode(kind pglogrepl.MessageType, body []byte) (err error) {
	switch kind {
	case pglogrepl.MessageTypeInsert, pglogrepl.MessageTypeUpdate, pglogrepl.MessageTypeDelete,
		pglogrepl.MessageTypeRelation, pglogrepl.MessageTypeTruncate, pglogrepl.MessageTypeMessage:
		err = d.decodeContent(kind, body)
	case pglogrepl.MessageTypeBegin:
		err = d.decodeBegin(body)
	case pglogrepl.MessageTypeCommit:
		err = d.decodeCommit(body)
	case pglogrepl.MessageTypeStreamStart:
		err = d.decodeStreamStart(body)
	case pglogrepl.MessageTypeStreamStop:
		d.xid, d.streamed = 0, false
	case pglogrepl.MessageTypeStreamCommit:
		err = d.decodeStreamCommit(body)
	case pglogrepl.MessageTypeStreamAbort:
		err = d.decodeStreamAbort(body)
	case pglogrepl.MessageTypeType, pglogrepl.MessageTypeOrigin:
	default:
		err = errMalformed
	}
	if err != nil {
		return fmt.Errorf("decode message %q: %w", byte(kind), err)
	}
	return nil
}

func (d *decoder) decodeBegin(body []byte) error {
	var m pglogrepl.BeginMessage
	if err := m.Decode(body); err != nil {
		return err
	}
	d.xid, d.skip = m.Xid, d.handler.Begin(m.Xid)
	return nil
}

func (d *decoder) decodeCommit(body []byte) error {
	var m pglogrepl.CommitMessage
	if err := m.Decode(body); err != nil {
		return err
	}
	d.handler.Commit(d.xid, m.TransactionEndLSN, m.CommitTime)
	d.xid, d.delivered = 0, max(d.delivered, m.TransactionEndLSN)
	return nil
}

func (d *decoder) decodeStreamStart(body []byte) error {
	var m pglogrepl.StreamStartMessageV2
	if err := m.DecodeV2(body, false); err != nil {
		return err
	}
	if m.FirstSegment == 1 && d.handler.Begin(m.Xid) {
		d.skipped[m.Xid] = true
	}
	d.xid, d.streamed, d.skip = m.Xid, true, d.skipped[m.Xid]
	return nil
}

// decodeStreamCommit reads a commit that is preceded by its transaction's ID.
func (d *decoder) decodeStreamCommit(body []byte) error {
	if len(body) < 4 {
		return errMalformed
	}
	d.xid = binary.BigEndian.Uint32(body)
	delete(d.skipped, d.xid)
	return d.decodeCommit(body[4:])
}

func (d *decoder) decodeStreamAbort(body []byte) error {
	var m pglogrepl.StreamAbortMessageV2
	if err := m.DecodeV2(body, false); err != nil {
		return err
	}
	if m.SubXid == m.Xid {
		delete(d.skipped, m.Xid)
	}
	d.handler.Abort(m.Xid, m.SubXid)
	return nil
}

// decodeContent reads the messages that, in a streamed block, start with their subtransaction's ID.
func (d *decoder) decodeContent(kind pglogrepl.MessageType, body []byte) error {
	subxid := d.xid
	if d.streamed {
		if len(body) < 4 {
			return errMalformed
		}
		subxid, body = binary.BigEndian.Uint32(body), body[4:]
	}
	switch kind {
	case pglogrepl.MessageTypeRelation:
		return d.decodeRelation(body)
	case pglogrepl.MessageTypeTruncate:
		var m pglogrepl.TruncateMessage
		if err := m.Decode(body); err != nil {
			return err
		}
		d.handler.Truncate(d.xid, subxid, m.RelationIDs)
		return nil
	case pglogrepl.MessageTypeMessage:
		var m pglogrepl.LogicalDecodingMessage
		if err := m.Decode(body); err != nil {
			return err
		}
		d.handler.Message(d.xid, m.Transactional, m.LSN, m.Prefix, m.Content)
		return nil
	}
	return d.decodeRow(kind, subxid, body)
}
