package simulation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pgsteel/pgsteel/internal/engine"
	"github.com/pgsteel/pgsteel/internal/rowstate"
	"github.com/pgsteel/pgsteel/internal/work"
	"github.com/pgsteel/pgsteel/ledger"
)

// store is the schema steel, which survives a crash. The plan's table states stand for steel.tables.
type store struct {
	// tables goes by plan.Table.Index.
	tables   []*tableStore
	balances map[ledger.Account]datum
	// queue is steel.queue, in the order of IDs.
	queue       []work.Chunk
	lastChunkID int64
	// confirmedLSN is the slot's position.
	confirmedLSN uint64
	// missedCorrections are in steel.frozen_corrections, and no slot will deliver them.
	missedCorrections []change
}

type tableStore struct {
	states, items map[string][]byte
	errors        map[errorID]rowstate.RowError
	uncertain     map[sourceID]bool
}

type errorID struct {
	key, name string
}

type sourceID struct {
	key    string
	source int32
}

func newStore(tableCount int) *store {
	s := &store{balances: map[ledger.Account]datum{}}
	for range tableCount {
		s.tables = append(s.tables, &tableStore{states: map[string][]byte{}, items: map[string][]byte{}, errors: map[errorID]rowstate.RowError{}, uncertain: map[sourceID]bool{}})
	}
	return s
}

// listKeys returns the keys of a range, in order and regardless of its Limit.
func listKeys(table map[string][]byte, r rowstate.Range) (keys []string) {
	for key := range table {
		if r.From <= key && key < r.To {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func takeFirst(keys []string, limit int) []string { return keys[:min(limit, len(keys))] }

// listStateKeys returns at most limit keys after cursor, and the next cursor.
func (t *tableStore) listStateKeys(cursor string, limit int) (keys []string, next string) {
	keys = takeFirst(listKeys(t.states, rowstate.Range{From: cursor + "\x00", To: "\xff"}), limit)
	if len(keys) == limit {
		next = keys[limit-1]
	}
	return keys, next
}

func (t *tableStore) listSubscribers(prefixes []string) (keys []string) {
	for _, prefix := range prefixes {
		for _, item := range listKeys(t.items, rowstate.NewPrefixRange(prefix, 0)) {
			keys = append(keys, item[rowstate.SubscriptionPrefixSize:])
		}
	}
	return keys
}

// listRetryKeys returns the rows that have an error which may pass.
func (t *tableStore) listRetryKeys() []string {
	keys := map[string]bool{}
	for id, rowError := range t.errors {
		if rowError.Retry {
			keys[id.key] = true
		}
	}
	return slices.Sorted(maps.Keys(keys))
}

func (t *tableStore) hasError(key, name string) bool {
	_, isListed := t.errors[errorID{key, name}]
	return isListed
}

// enqueue stores a chunk, which then has an ID and no data.
func (s *store) enqueue(chunk *work.Chunk) {
	s.lastChunkID++
	chunk.ID = s.lastChunkID
	s.queue = append(s.queue, *chunk)
	chunk.Data = nil
}

func (s *store) fetch(chunk *work.Chunk) {
	if chunk.Data == nil && chunk.ID != 0 {
		chunk.Data = s.queue[slices.IndexFunc(s.queue, func(stored work.Chunk) bool { return stored.ID == chunk.ID })].Data
	}
}

// replaceChunks removes the finished chunks from the queue, and adds the queued ones.
func (s *store) replaceChunks(finished []*work.Chunk, queued []work.Item) {
	for _, chunk := range finished {
		s.queue = slices.DeleteFunc(s.queue, func(stored work.Chunk) bool { return stored.ID == chunk.ID })
	}
	for _, item := range queued {
		s.enqueue(item.Chunk)
	}
}

// recoverChunks drops the chunks that the stream delivers again, and returns the others without their data.
func (s *store) recoverChunks() (chunks []*work.Chunk) {
	s.queue = slices.DeleteFunc(s.queue, func(stored work.Chunk) bool { return stored.Kind == work.Log })
	for _, chunk := range s.queue {
		chunk.Data = nil
		chunks = append(chunks, &chunk)
	}
	return chunks
}

// saveChangeSet stores all of a change set but its writes and its queued work.
func (s *store) saveChangeSet(cs *engine.ChangeSet) error {
	for _, changes := range cs.Tables {
		t := s.tables[changes.Table.Index]
		cs.EncodeStates(changes, func(key string, state []byte) {
			t.states[key] = slices.Clone(state)
			if len(state) == 0 {
				delete(t.states, key)
			}
		})
		if err := t.saveItems(changes.Items); err != nil {
			return fmt.Errorf("table %s: %w", changes.Table, err)
		}
		t.saveErrors(changes)
	}
	for account := range cs.Entries.ChangedAccounts() {
		s.balances[account] += toDatum(cs.Entries.GetDelta(account))
	}
	return nil
}

func (t *tableStore) saveItems(changes rowstate.Changes) error {
	for _, item := range changes.Delete {
		if _, exists := t.items[item.Key]; !exists {
			return fmt.Errorf("the deleted item %x does not exist", item.Key)
		}
		delete(t.items, item.Key)
	}
	for _, item := range changes.Insert {
		if _, exists := t.items[item.Key]; exists {
			return fmt.Errorf("the inserted item %x exists", item.Key)
		}
		t.items[item.Key] = slices.Clone(item.Data)
	}
	return nil
}

func (t *tableStore) saveErrors(changes *engine.TableChanges) {
	for _, rowError := range changes.Errors {
		id := errorID{rowError.Key, rowError.Name}
		t.errors[id] = rowError
		if rowError.Message == "" {
			delete(t.errors, id)
		}
	}
	for _, freeze := range changes.UncertainFreezes {
		id := sourceID{freeze.Key, freeze.Source}
		t.uncertain[id] = true
		if freeze.Reason == "" {
			delete(t.uncertain, id)
		}
	}
}
