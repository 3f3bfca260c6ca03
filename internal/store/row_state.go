package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/relation"
	"github.com/pgsteel/pgsteel/internal/rowkey"
	"github.com/pgsteel/pgsteel/internal/rowstate"
)

// Row states are stored in blocks. Keys that end in an integer, and differ only in its lowest four bits,
// share one row of steel.row_state_<id>, under the key that has those bits clear. Rows that are inserted
// together then cost one row, one index entry and their WAL records for every sixteen.
//
// Such a block is a 16-bit mask of the indexes in use, followed by their row states, each prefixed with its length.
// Any other key has a row to itself, which holds only its row state.
const blockSize = 16

// corruptState replaces each row state of a block that cannot be decoded. It is not a valid row state.
var corruptState = []byte{0xFF}

// block is the row states in one row of steel.row_state_<id>, by index. An absent one is nil.
type block struct {
	key    string
	states [][]byte
	// xmin is the transaction that last wrote the row, or 0 if there is no row. size is the length of its data in bytes.
	xmin      uint32
	size      int
	isChanged bool
}

// isBlockPacked reports whether key's block can hold other keys.
func isBlockPacked(key string) bool {
	for {
		part, rest := rowkey.DecodePart(key)
		if rest == "" {
			return part.Tag == rowkey.TagInteger && len(key) > 1
		}
		key = rest
	}
}

// getBlockKey returns the key of the block that holds key's row state.
func getBlockKey(key string) string {
	if !isBlockPacked(key) {
		return key
	}
	return key[:len(key)-1] + string([]byte{key[len(key)-1] &^ (blockSize - 1)})
}

func newBlock(key string) *block {
	if isBlockPacked(key) {
		return &block{key: key, states: make([][]byte, blockSize)}
	}
	return &block{key: key, states: make([][]byte, 1)}
}

// indexOf returns the index of key's row state in the block, or -1 if key belongs to another block.
func (bl *block) indexOf(key string) int {
	last := len(bl.key) - 1
	switch {
	case len(bl.states) == 1 && key == bl.key:
		return 0
	case len(bl.states) == 1 || len(key) != len(bl.key) || key[:last] != bl.key[:last] || key[last]^bl.key[last] >= blockSize:
		return -1
	}
	return int(key[last] % blockSize)
}

// decode sets the block's row states from its stored form. It retains data.
func (bl *block) decode(data []byte) {
	if len(bl.states) == 1 {
		bl.states[0] = data
		return
	}
	if len(data) >= 2 {
		used, rest := binary.BigEndian.Uint16(data), data[2:]
		for ; used != 0; used &= used - 1 {
			size, n := binary.Uvarint(rest)
			if n <= 0 || size > uint64(len(rest)-n) {
				break
			}
			end := n + int(size)
			bl.states[bits.TrailingZeros16(used)] = rest[n:end:end]
			rest = rest[end:]
		}
		if used == 0 && len(rest) == 0 {
			return
		}
	}
	for i := range bl.states {
		bl.states[i] = corruptState
	}
}

// appendTo appends the stored form, which is empty if the block is.
func (bl *block) appendTo(dst []byte) []byte {
	if len(bl.states) == 1 {
		return append(dst, bl.states[0]...)
	}
	var used uint16
	for i, state := range bl.states {
		if len(state) > 0 {
			used |= 1 << i
		}
	}
	if used != 0 {
		dst = binary.BigEndian.AppendUint16(dst, used)
	}
	for _, state := range bl.states {
		if len(state) > 0 {
			dst = append(binary.AppendUvarint(dst, uint64(len(state))), state...)
		}
	}
	return dst
}

// forEachState calls each with every key and row state of a stored block.
func forEachState(key, data []byte, each func(key string, state []byte)) {
	bl := newBlock(string(key))
	bl.decode(data)
	for i, state := range bl.states {
		switch last := len(key) - 1; {
		case len(bl.states) == 1:
			each(bl.key, state)
		case state != nil:
			each(bl.key[:last]+string([]byte{key[last] | byte(i)}), state)
		}
	}
}

// StateCache is the part of a table's row state that one transaction has read, and its changes to it.
type StateCache struct {
	table  KVTable
	blocks map[string]*block
	// lastBlock is the block that was last looked up. Keys mostly come in order.
	lastBlock     *block
	changedBlocks []*block
	// size estimates the encoded size of the changed blocks in bytes.
	size int
}

// NewStateCache returns an empty cache of t's row state.
func NewStateCache(t *relation.Table) *StateCache {
	return &StateCache{table: getStateTable(t), blocks: map[string]*block{}}
}

func getStateTable(t *relation.Table) KVTable { return KVTable(fmt.Sprint("steel.row_state_", t.ID)) }

// findBlock returns key's block, or nil if it has not been requested, and key's index in it.
func (cache *StateCache) findBlock(key string) (*block, int) {
	if cache.lastBlock != nil {
		if at := cache.lastBlock.indexOf(key); at >= 0 {
			return cache.lastBlock, at
		}
	}
	cache.lastBlock = cache.blocks[getBlockKey(key)]
	if cache.lastBlock == nil {
		return nil, 0
	}
	return cache.lastBlock, cache.lastBlock.indexOf(key)
}

// Get returns the row state of a key that has been loaded, or nil if it has none.
func (cache *StateCache) Get(key string) []byte {
	bl, at := cache.findBlock(key)
	return bl.states[at]
}

// GetXmin returns a number that changes whenever a loaded key's row state does, and at times when it does not.
func (cache *StateCache) GetXmin(key string) uint32 {
	bl, _ := cache.findBlock(key)
	return bl.xmin
}

// Set replaces the row state of a key that has been loaded. An empty one is removed.
func (cache *StateCache) Set(key string, state []byte) {
	bl, at := cache.findBlock(key)
	if !bl.isChanged {
		bl.isChanged = true
		cache.changedBlocks = append(cache.changedBlocks, bl)
		cache.size += bl.size + 2
	}
	bl.states[at] = state
	cache.size += len(state) + 1
}

// LoadStates reads the row states of sorted keys into cache, skipping blocks that it already has.
func (p *Pipeline) LoadStates(cache *StateCache, keys []string) {
	var blocksToLoad []string
	for _, key := range keys {
		if bl, _ := cache.findBlock(key); bl == nil {
			cache.lastBlock = newBlock(getBlockKey(key))
			cache.blocks[cache.lastBlock.key] = cache.lastBlock
			blocksToLoad = append(blocksToLoad, cache.lastBlock.key)
		}
	}
	if len(blocksToLoad) == 0 {
		return
	}
	var params arrayParams
	firsts, lasts := params.addArray("a", pgoid.Bytea, "bytea"), params.addArray("z", pgoid.Bytea, "bytea")
	for first, last := range rowkey.ListConsecutiveRanges(blocksToLoad, blockSize) {
		firsts.Text(first)
		lasts.Text(last)
	}
	p.addStatement(statement{rowCount: len(blocksToLoad), each: func(row [][]byte) error {
		if bl := cache.blocks[string(row[0])]; bl != nil {
			bl.decode(slices.Clone(row[1]))
			bl.xmin, bl.size = uint32(decodeInt32(row[2])), len(row[1])
		}
		return nil
	}}, fmt.Sprintf("SELECT r.* FROM %s, LATERAL (SELECT key, data, xmin FROM %s WHERE key BETWEEN u.a AND u.z OFFSET 0) r", &params, cache.table), params.args...)
}

// SaveStates writes the states that were set. It may be repeated after a rollback.
func (p *Pipeline) SaveStates(cache *StateCache) {
	var changes rowstate.Changes
	data := make([]byte, 0, cache.size)
	for _, bl := range cache.changedBlocks {
		start := len(data)
		data = bl.appendTo(data)
		switch pair := (rowstate.KeyValue{Key: bl.key, Data: data[start:]}); {
		case len(pair.Data) == 0:
			changes.Delete = append(changes.Delete, pair)
		case bl.xmin == 0:
			changes.Insert = append(changes.Insert, pair)
		default:
			changes.Update = append(changes.Update, pair)
		}
	}
	p.ApplyChanges(cache.table, changes)
}

// ScanStates reads every row state of t. The state is valid only during the call.
func (p *Pipeline) ScanStates(t *relation.Table, each func(key string, state []byte)) {
	p.ScanKeyValues(getStateTable(t), func(key, data []byte) { forEachState(key, data, each) })
}

// getStatesPerBlock returns the maximum number of row states that a block of the table's present keys holds.
func getStatesPerBlock(t *relation.Table) int {
	if t.KeyCodec[len(t.KeyCodec)-1].Tag == rowkey.TagInteger {
		return blockSize
	}
	return 1
}

// ListStateKeys reads about limit keys that have row state, from a cursor on. The first cursor is "", and so is next after the last keys.
func (p *Pipeline) ListStateKeys(t *relation.Table, cursor string, limit int, keys *[]string, next *string) {
	remainingCount := max(limit/getStatesPerBlock(t), 1)
	p.ScanRanges(getStateTable(t), []rowstate.Range{{From: cursor + "\x00", To: "\xff", Limit: remainingCount}}, false, func(_ int, key, data []byte) error {
		forEachState(key, data, func(key string, _ []byte) { *keys = append(*keys, key) })
		remainingCount--
		if remainingCount == 0 {
			*next = string(key)
		}
		return nil
	})
}

// ListOrphanStates runs the pipeline, which must be in a read transaction, and returns the keys of a page of ListStateKeys that have no row.
// Unless hasRows, that is all of them.
func (p *Pipeline) ListOrphanStates(ctx context.Context, t *relation.Table, cursor string, limit int, hasRows bool) (keys []string, next string, err error) {
	p.ListStateKeys(t, cursor, limit, &keys, &next)
	if err := p.Run(ctx); err != nil || !hasRows || len(keys) == 0 {
		return keys, next, err
	}
	exists := make(map[string]bool, len(keys))
	p.LockForRead(t)
	p.addKeyLookup(t, keys, "", func(key []byte, _ [][]byte) { exists[string(key)] = true })
	err = p.Run(ctx)
	return slices.DeleteFunc(keys, func(key string) bool { return exists[key] }), next, err
}
