package store

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pgsteel/pgsteel/internal/relation"
)

// ErrTableReplaced means that a table's name or files are no longer those of its metadata. A rewritten table appears empty to an older snapshot.
var ErrTableReplaced = errors.New("it was rewritten or replaced")

const (
	isSameTableSQL = `pg_catalog.to_regclass($1)::oid = $2 AND coalesce(pg_catalog.pg_relation_filenode($2)::text, steel.get_filenodes($2)) = $3`
	// hasTriggersSQL takes the SQL for a table's OID.
	hasTriggersSQL = `EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = %[1]s AND NOT tgisinternal AND tgenabled <> 'D' OFFSET 0)
		OR EXISTS (SELECT FROM pg_catalog.pg_rewrite WHERE ev_class = %[1]s OFFSET 0)`
)

// LockForRead locks a table for reading. Run returns ErrTableReplaced if it no longer has t's OID and file nodes.
func (p *Pipeline) LockForRead(t *relation.Table) {
	p.lockTable(t, "ACCESS SHARE", "false", new(bool))
}

// LockForWrite locks a table for writing, as LockForRead does for reading. It sets hasTriggers if the table has triggers or rules.
// The server does not stop at ErrTableReplaced, so run the pipeline before writing.
func (p *Pipeline) LockForWrite(t *relation.Table, hasTriggers *bool) {
	triggerTest := fmt.Sprintf(hasTriggersSQL, "$2")
	if t.Partitioned {
		triggerTest = "EXISTS (SELECT FROM steel.list_partitions($2) t WHERE " + fmt.Sprintf(hasTriggersSQL, "t") + ")"
	}
	p.lockTable(t, "ROW EXCLUSIVE", triggerTest, hasTriggers)
}

func (p *Pipeline) lockTable(t *relation.Table, mode, triggerTest string, hasTriggers *bool) {
	name := QuoteTable(t)
	p.addStatement(statement{rowCount: 1, wrapError: wrapTableError(t)}, "LOCK TABLE "+name+" IN "+mode+" MODE")
	p.addStatement(statement{rowCount: 1, wrapError: wrapTableError(t), each: func(row [][]byte) error {
		if row[0] == nil || row[0][0] == 0 {
			return &TableError{Table: t, Err: ErrTableReplaced}
		}
		*hasTriggers = row[1][0] == 1
		return nil
	}}, "SELECT "+isSameTableSQL+", "+triggerTest, name, t.OID, t.FileNodes)
}

// IsStaleMetadata reports whether a statement has failed because a table is no longer as its metadata says.
func IsStaleMetadata(err error) bool {
	const missingSchema, syntaxOrAccessClass = "3F000", "42"
	code := GetSQLState(err)
	return errors.Is(err, ErrTableReplaced) || code == missingSchema || strings.HasPrefix(code, syntaxOrAccessClass)
}
