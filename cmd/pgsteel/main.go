// Command pgsteel keeps computed columns, roll-ups and a ledger up to date in PostgreSQL.
package main

import "github.com/pgsteel/pgsteel/cmd"

func main() { cmd.Main() }
