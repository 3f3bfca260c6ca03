module github.com/pgsteel/pgsteel/bench

go 1.26.0

require (
	github.com/expr-lang/expr v1.18.2
	github.com/jackc/pgx/v5 v5.14.1
	github.com/pgsteel/pgsteel v0.0.0
	github.com/prometheus/procfs v0.23.0
	github.com/shopspring/decimal v1.6.0
	golang.org/x/sync v0.25.0
	golang.org/x/text v0.44.0
)

require (
	github.com/agnivade/levenshtein v1.2.2 // indirect
	github.com/bojanz/currency v1.5.1 // indirect
	github.com/cockroachdb/apd/v3 v3.2.3 // indirect
	github.com/jackc/pgpassfile v1.0.0 // indirect
	github.com/jackc/pgservicefile v0.0.0-20240606120523-5a60cdf6a761 // indirect
	golang.org/x/sys v0.51.0 // indirect
)

replace github.com/pgsteel/pgsteel => ..
