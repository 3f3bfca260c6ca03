package e2e

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/steeltest"
)

func TestBalanceAsOfEqualsPlainSQLInEveryZone(t *testing.T) {
	t.Parallel()
	db := steeltest.New(t)
	// The days span changes of daylight saving time in Berlin and Santiago, where midnight is skipped or repeated.
	execAndWait(t, db, `
		CREATE TABLE moves (id int PRIMARY KEY, qty numeric, day date, local timestamp, instant timestamptz);
		INSERT INTO moves SELECT i, 2 ^ i::numeric, t::date, t, t AT TIME ZONE 'UTC'
		FROM unnest('{2025-03-29,2025-09-06}'::timestamp[]) WITH ORDINALITY s (start, n), generate_series(0, 23) step,
			LATERAL (SELECT n * 24 + step, start + step * interval '150 minutes') m (i, t);
		SELECT steel.register_posting('moves', 'stock', $s$
			(quantity-add "day" $qty #:at $day) (quantity-add "local" $qty #:at $local) (quantity-add "instant" $qty #:at $instant)
			(quantity-add "mixed" $qty #:at $local) (quantity-add "mixed" $qty #:at $instant) $s$)`,
		`UPDATE moves SET qty = qty + 1, day = day + 1 WHERE id % 5 = 0; DELETE FROM moves WHERE id % 7 = 0`)
	for _, zone := range []string{"UTC", "Europe/Berlin", "America/Santiago", "Pacific/Kiritimati", "Pacific/Pago_Pago"} {
		db.Exec(`SELECT set_config('TimeZone', $1, false)`, zone)
		for _, sqlType := range []string{"date", "timestamp", "timestamptz"} {
			const times = `FROM (SELECT local + shift FROM moves, unnest('{-1 day,-30 min,0,45 min}'::interval[]) shift) t (t), LATERAL (SELECT t::`
			from := times + sqlType + `) a (as_of)`
			db.ExpectSameRows(`SELECT DISTINCT as_of, ARRAY(SELECT steel.balance('public', name, as_of) FROM unnest('{day,local,instant,mixed}'::text[]) name) `+from,
				`SELECT DISTINCT as_of, (SELECT ARRAY[sum(qty * (day <= as_of)::int), sum(qty * (local <= as_of)::int), sum(qty * (instant <= as_of)::int),
					sum(qty * ((local <= as_of)::int + (instant <= as_of)::int))] FROM moves) `+from)
		}
	}
	db.ExpectSameRows(`SELECT steel.balance('public', 'day', 'infinity'), steel.balance('public', 'day', '-infinity'), steel.balance('public', 'day', NULL)`,
		`SELECT sum(qty), 0, sum(qty) FROM moves`)
}
