// Command trusted is pgsteel with a plugin compiled in:
//
//	go run ./examples/plugins/trusted eval '(luhn-valid? "4539 1488 0343 6467")'
package main

import (
	"github.com/pgsteel/pgsteel/cmd"
	"github.com/pgsteel/pgsteel/examples/plugins/trusted/luhn"
)

func main() { cmd.Main(luhn.Plugin{}) }
