package pgvalue_test

import (
	"testing"

	"github.com/pgsteel/pgsteel/internal/pgtest"
	"github.com/pgsteel/pgsteel/internal/value"
)

func TestMoneyFollowsLCMonetary(t *testing.T) {
	// Two fraction digits after a comma, none, and three.
	locales := []string{"de_DE", "is_IS", "ar_KW"}
	conn := connectTo(t, pgtest.StartClusterWithLocales(t, locales...).DSN("postgres"))
	for _, locale := range locales {
		pgtest.Exec(t, conn, "SET lc_monetary = '"+locale+".UTF-8'")
		for _, text := range []string{"1234.5675", "-0.5", "-1000.005", "0", "92233720368547758.07", "-9223372036854775808"} {
			newColumn(t, conn, "money").expectSameAsServer(mustParseNumber(text), text, "numeric")
			newColumn(t, conn, "money[]").expectSameAsServer(makeList(mustParseNumber(text)), "{"+text+"}", "numeric[]")
		}
		c := newColumn(t, conn, "moneyrange")
		stored, err := c.codec.Store(makeRange(t, mustParseNumber("-1234.5675"), value.Int(7), "[)"))
		if err != nil {
			t.Fatal(err)
		}
		c.write(stored)
		lower, _ := stored.Bounds()
		if expected := pgtest.Scalar[string](t, conn, "SELECT (-1234.5675)::money::numeric::text"); lower.Value.String() != expected {
			t.Errorf("%s: the lower bound is %s, expected %s", locale, lower.Value, expected)
		}
	}
}
