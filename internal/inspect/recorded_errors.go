package inspect

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/script"
)

// maxCachedErrors is the number of error rows that a Reader caches per script. Above it, they are queried per
// page.
const maxCachedErrors = 200_000

// recordedErrors caches the keys of the rows that steel.errors lists for one script.
type recordedErrors struct {
	rows map[string]bool
	// complete is false if the script has at least maxCachedErrors error rows.
	complete bool
}

// RowErrors is what steel.errors lists for one row.
type RowErrors struct {
	Names []string
	// IsUnprocessed is true if the service could not pass the row's values on to the rows that read them.
	IsUnprocessed bool
}

// loadRecordedErrors sets the failedScripts of records, which were read by plan v.
func (r *Reader) loadRecordedErrors(ctx context.Context, v *readPlan, records []*record) error {
	if r.opts.ReadErrors == nil {
		for _, b := range v.errorSources {
			if err := r.markFailed(ctx, b, records); err != nil {
				return err
			}
		}
		return nil
	}
	keys := make([]string, len(records))
	for i, rec := range records {
		keys[i] = rec.key()
	}
	errorsByKey, err := r.opts.ReadErrors(ctx, v.Table.Table, keys)
	for _, rec := range records {
		found := errorsByKey[rec.key()]
		rec.isUnprocessed = found.IsUnprocessed
		for _, b := range v.errorSources {
			if slices.Contains(found.Names, b.Name) {
				rec.failedScripts = append(rec.failedScripts, b)
			}
		}
	}
	return err
}

// markFailed appends b to the failedScripts of each record that steel.errors lists for b.
func (r *Reader) markFailed(ctx context.Context, b *script.Bound, records []*record) (err error) {
	known := r.recordedErrors[b]
	if known == nil {
		known = &recordedErrors{}
		known.rows, err = r.readRecordedErrors(ctx, b, nil)
		if err != nil {
			return err
		}
		known.complete = len(known.rows) < maxCachedErrors
		r.recordedErrors[b] = known
	}
	if len(known.rows) == 0 && known.complete {
		return nil
	}
	keys := make([]string, len(records))
	for i, rec := range records {
		keys[i], err = canonicalizeJSON(rec.keyJSON())
		if err != nil {
			return err
		}
	}
	if !known.complete {
		known.rows, err = r.readRecordedErrors(ctx, b, keys)
		if err != nil {
			return err
		}
	}
	for i, rec := range records {
		if known.rows[keys[i]] {
			rec.failedScripts = append(rec.failedScripts, b)
		}
	}
	return nil
}

// readRecordedErrors returns the keys of b's rows in steel.errors, restricted to keys unless keys is nil.
func (r *Reader) readRecordedErrors(ctx context.Context, b *script.Bound, keys []string) (map[string]bool, error) {
	rows, _ := r.conn.Query(ctx, `SELECT row_key::text FROM steel.errors WHERE table_name = (SELECT steel.get_table_name($1)) AND name = $2
		AND ($3::text[] IS NULL OR row_key IN (SELECT pg_catalog.unnest($3)::jsonb)) LIMIT $4`,
		pgx.QueryExecModeDescribeExec, b.Rel, b.Name, keys, max(maxCachedErrors, len(keys))) // ForEachRow reports the error.
	found := map[string]bool{}
	var text []byte
	_, err := pgx.ForEachRow(rows, []any{&text}, func() error {
		key, err := canonicalizeJSON(text)
		found[key] = true
		return err
	})
	return found, err
}

// canonicalizeJSON normalizes a JSON row key, so that the output of jsonb and of rowkey.Codec compare equal.
func canonicalizeJSON(key []byte) (string, error) {
	var parts map[string]any
	decoder := json.NewDecoder(bytes.NewReader(key))
	decoder.UseNumber()
	if err := decoder.Decode(&parts); err != nil {
		return "", err
	}
	text, err := json.Marshal(parts)
	return string(text), err
}
