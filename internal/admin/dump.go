package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5"

	"github.com/pgsteel/pgsteel/internal/catalog"
)

// Registration is a script with all the arguments that register it again.
type Registration struct {
	// Table is quoted and qualified.
	Table      string  `json:"table"`
	Name       string  `json:"name"`
	Kind       string  `json:"kind"`
	Script     string  `json:"script"`
	Profile    string  `json:"profile"`
	FrozenWhen *string `json:"frozen_when"`
	Broken     bool    `json:"broken"`

	Schema string `json:"-"`
	// Label is the script's column as it appears in the Reads of other scripts.
	Label string   `json:"-"`
	Reads []string `json:"-"`
}

// Dump is the scripts that a role can see.
type Dump struct {
	// Scripts has each script after those whose columns it reads.
	Scripts []Registration `json:"scripts"`
	// HiddenOwners lists the roles whose scripts are left out, as the role may not see them.
	HiddenOwners []string `json:"hidden_owners"`
}

// The order depends on names alone, so that dumps of similar databases can be compared.
const registrationsSQL = `
SELECT format('%I.%I', t.schema, p[cardinality(p)]), s.name, s.kind, s.script, s.profile, s.frozen_when, s.state = 'broken',
    t.schema, format('%s.%I', s.table_name, s.name), ARRAY(SELECT r FROM unnest(s.reads) r ORDER BY r COLLATE "C")
FROM steel.scripts s, parse_ident(s.table_name) p, coalesce(p[cardinality(p) - 1], 'public') t (schema)
ORDER BY s.table_name COLLATE "C", s.name COLLATE "C"`

const hiddenOwnersSQL = `
SELECT DISTINCT pg_get_userbyid(c.relowner)::text
FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid JOIN pg_class c ON c.oid = r.prrelid
WHERE p.pubname = 'steel' AND NOT pg_has_role(c.relowner, 'USAGE') ORDER BY 1`

// ListHiddenOwners returns the roles that have scripts which conn's role may not see.
func ListHiddenOwners(ctx context.Context, conn *pgx.Conn) ([]string, error) {
	return queryStrings(ctx, conn, hiddenOwnersSQL)
}

// ReadDump returns the registrations in dependency order.
func ReadDump(ctx context.Context, conn *pgx.Conn) (d Dump, err error) {
	scripts, err := queryRows[Registration](ctx, conn, registrationsSQL)
	if err == nil {
		d.HiddenOwners, err = ListHiddenOwners(ctx, conn)
	}
	if err != nil {
		return d, fmt.Errorf("read the scripts: %w", err)
	}
	var all []*Registration
	columns := map[string]*Registration{}
	for i := range scripts {
		r := &scripts[i]
		all = append(all, r)
		if r.Kind == "column" {
			columns[r.Label] = r
		}
	}
	listDependencies := func(r *Registration) (dependencies []*Registration) {
		for _, label := range r.Reads {
			if other := columns[label]; other != nil {
				dependencies = append(dependencies, other)
			}
		}
		return dependencies
	}
	d.Scripts = make([]Registration, 0, len(all))
	for _, r := range slices.Concat(catalog.FindComponents(all, listDependencies)...) {
		d.Scripts = append(d.Scripts, *r)
	}
	return d, nil
}

// SQL returns statements that restore the scripts exactly. It holds no control
// character but tabs and line feeds, so it is safe to show and to edit.
func (d Dump) SQL() string {
	var valid, broken strings.Builder
	for _, r := range d.Scripts {
		if r.Broken {
			broken.WriteString(r.buildStatement())
		} else {
			valid.WriteString(r.buildStatement())
		}
	}
	sql := "-- The scripts of pgsteel. To restore them: pgsteel exec -- psql -v ON_ERROR_STOP=1 -f FILE\n" +
		"SET client_encoding = 'UTF8';\nBEGIN ISOLATION LEVEL READ COMMITTED;\n" + valid.String() + "COMMIT;\n"
	if broken.Len() > 0 {
		sql += "\n-- These were broken and may be refused, so they come last and apart.\n" + broken.String()
	}
	return sql
}

func (r Registration) buildStatement() string {
	function, args := "steel.register_posting", []string{quoteLiteral(r.Table), quoteLiteral(r.Name), quoteScript(r.Script)}
	if r.Profile != r.Schema {
		args = append(args, "profile => "+quoteLiteral(r.Profile))
	}
	if r.Kind == "column" {
		// Restored rows hold the values that the script gave them, so few of them are written.
		function = "steel.register"
		args = append(args, "overwrite => true", "fire_triggers => true")
	}
	if r.FrozenWhen != nil {
		args = append(args, "frozen_when => "+quoteScript(*r.FrozenWhen))
	}
	return "SELECT " + function + "(" + strings.Join(args, ", ") + ");\n"
}

func needsEscape(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsGraphic(r) }

// quoteLiteral quotes text so that it reads the same whatever standard_conforming_strings is.
func quoteLiteral(text string) string {
	text = strings.ReplaceAll(text, "'", "''")
	if !strings.ContainsFunc(text, needsEscape) && !strings.Contains(text, `\`) {
		return "'" + text + "'"
	}
	var b strings.Builder
	for _, r := range text {
		switch {
		case r == '\\':
			b.WriteString(`\\`)
		case r == '\r':
			b.WriteString(`\r`)
		case needsEscape(r):
			fmt.Fprintf(&b, `\U%08X`, r)
		default:
			b.WriteRune(r)
		}
	}
	return "E'" + b.String() + "'"
}

// quoteScript prefers dollar quotes, in which a script reads as it was written.
func quoteScript(script string) string {
	if strings.ContainsFunc(script, needsEscape) {
		return quoteLiteral(script)
	}
	tag := "$s$"
	for n := 1; strings.Contains(script+"$", tag); n++ {
		tag = "$s" + strconv.Itoa(n) + "$"
	}
	return tag + script + tag
}
