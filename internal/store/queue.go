package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/pgoid"
	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/work"
)

// Enqueue stores a chunk. Once the pipeline has run, the chunk has its ID and no longer its keys.
func (p *Pipeline) Enqueue(c *work.Chunk) {
	p.addCall(func(row [][]byte) error {
		c.ID = decodeInt64(row[0])
		c.Data = nil
		return nil
	}, "enqueue_chunk", c.Table, c.Kind, c.IsBackfill, c.IsOrdered, c.Count, c.Data)
}

// FetchChunk loads the keys of a chunk, if it does not hold them.
func (p *Pipeline) FetchChunk(c *work.Chunk) {
	if c.Data == nil && c.ID != 0 {
		p.addCall(func(row [][]byte) error {
			c.Data = append([]byte{}, row[0]...)
			return nil
		}, "get_chunk_keys", c.ID)
	}
}

// Dequeue removes those of the chunks that are stored.
func (p *Pipeline) Dequeue(chunks []*work.Chunk) {
	ids := pgvalue.NewArray(pgoid.Int8)
	for _, c := range chunks {
		if c.ID != 0 {
			ids.Int64(c.ID)
		}
	}
	if ids.Len() > 0 {
		p.addCall(nil, "dequeue_chunks", ids)
	}
}

// ListChunks lists the stored chunks, oldest first and without their keys.
func (c *Conn) ListChunks(ctx context.Context) ([]*work.Chunk, error) {
	rows, _ := c.Query(ctx, "SELECT * FROM steel.list_chunks($1)", c.Token) // CollectRows returns the error.
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (*work.Chunk, error) {
		var chunk work.Chunk
		return &chunk, row.Scan(&chunk.ID, &chunk.Table, &chunk.Kind, &chunk.IsBackfill, &chunk.IsOrdered, &chunk.Count)
	})
}

// ClaimDueRetries returns failed rows of these tables that are due for a retry, a chunk for each table.
func (c *Conn) ClaimDueRetries(ctx context.Context, tables []int32) (map[int32]*work.Chunk, error) {
	rows, _ := c.Query(ctx, "SELECT * FROM steel.claim_due_retries($1, $2, $3)", c.Token, tables, work.MaxChunkCount) // ForEachRow returns the error.
	chunks := map[int32]*work.Chunk{}
	var table int32
	var key []byte
	_, err := pgx.ForEachRow(rows, []any{&table, &key}, func() error {
		if chunks[table] == nil {
			chunks[table] = &work.Chunk{Table: table, Kind: work.Retried}
		}
		chunks[table].Add(key)
		return nil
	})
	return chunks, err
}

// AppendOutbox stores a batch event until it has been delivered to plugin.
func (p *Pipeline) AppendOutbox(plugin string, event []byte) {
	p.addCall(nil, "append_outbox", plugin, event)
}
