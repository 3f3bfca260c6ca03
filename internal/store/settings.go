package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// pinnedSettings are those that the text of keys and values depends on, and that keep row security from
// hiding a row. They are set after connecting, so that each can be reset to the database's own value.
// The search path is left alone: users' triggers need theirs.
var pinnedSettings = map[string]string{
	"timezone": "UTC", "datestyle": "ISO, YMD", "intervalstyle": "postgres", "extra_float_digits": "3", "bytea_output": "hex", "row_security": "off",
}

// buildPinSQL returns the statement that applies the settings for the transaction if local is true, and otherwise for the session.
func buildPinSQL(local bool) string {
	var rows []string
	for _, name := range slices.Sorted(maps.Keys(pinnedSettings)) {
		rows = append(rows, fmt.Sprintf("('%s', '%s')", name, pinnedSettings[name]))
	}
	// A SQL_ASCII database may hold any bytes, and a query that returns invalid ones to a UTF-8 client fails.
	// transaction_timeout exists from PostgreSQL 17 on.
	return fmt.Sprintf(`SELECT pg_catalog.set_config(name, setting, %t) FROM (VALUES %s, ('jit', 'off'), ('transaction_timeout', '0'),
		('client_encoding', CASE pg_catalog.getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END)) s (name, setting)
		WHERE pg_catalog.current_setting(name, true) IS NOT NULL`, local, strings.Join(rows, ", "))
}

// PinSettings gives the open transaction the settings that Connect gives a session.
func (p *Pipeline) PinSettings() { p.Exec(buildPinSQL(true)) }

var unpinSQL = func() string {
	var calls []string
	for _, name := range slices.Sorted(maps.Keys(pinnedSettings)) {
		calls = append(calls, fmt.Sprintf("pg_catalog.set_config('%s', NULL, true)", name))
	}
	return "SELECT " + strings.Join(calls, ", ")
}()

// unpinSettings lets users' triggers and constraints see the database's own settings for the rest of the transaction.
// Keys and values may still be sent, as their text means the same under any settings, but none may be read.
func (p *Pipeline) unpinSettings() { p.addControl(unpinSQL) }
