package builtin

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pgsteel/pgsteel/internal/value"
	"github.com/pgsteel/pgsteel/vet"
)

const (
	// maxNameBytes lets a profile and an account fit in one B-tree index entry.
	maxNameBytes = 1000
	// ledgerSteps is the step cost of the work that a posting or a balance causes outside the run, and so
	// bounds how many one row can have.
	ledgerSteps = 200
)

var errNullPart = errors.New("each part of an account must be a string or a number, got sql-null")

func ledgerBuiltins() manualSection {
	const posting = "account amount [#:at time]"
	posts := vet.Signature{Posts: true}
	return manualSection{"Ledger", "An account is a string, a number or a list of them, and its name is at most 1,000 bytes. A number is spelled without trailing zeros, so `7` and `7.00` are both `\"7\"`. " +
		"The parts of a list are joined with `:`, after a backslash is put before each `:` and backslash in them. A string alone is the whole name, as `steel.balance` takes it.", []definition{
		def("quantity-add", posting, "Posts an amount to an account and returns the amount. A NULL argument is an error.", `(quantity-add (list "stock" 7) 3) => 3`, makePostFunc((*Context).add)).withEffects(posts),
		def("quantity-subtract", posting, "Posts the opposite of an amount and returns the amount.", `(quantity-subtract "cash" 2.5) => 2.5`, makePostFunc((*Context).sub)).withEffects(posts),
		def("quantity-balance", "account [#:profile word]", "The balance of an account, 0 if it has no entries. The script runs again when it changes.", `(quantity-balance "unused" #:profile "stock") => 0`, readBalance).withEffects(vet.Signature{ReadsBalance: true}),
		def("account-name", "account", "The name under which the ledger keeps an account.", `(account-name (list "bin" 7.00)) => "bin:7"`, unary(accountName)),
	}}
}

// WithAccountRule returns a procedure that is b, but passes rule to Row.Post.
func (b *Builtin) WithAccountRule(rule string) value.Value {
	withRule := *b
	withRule.fn = func(c *Context, args []value.Value) (value.Value, error) {
		c.accountRule = rule
		defer func() { c.accountRule = "" }()
		return b.fn(c, args)
	}
	return value.Proc(&value.Procedure{Name: b.Name, Impl: &withRule})
}

// makePostFunc returns a function that posts op(0, amount).
func makePostFunc(op operator) function {
	return func(c *Context, args []value.Value) (value.Value, error) {
		account, err := c.ledgerAccount(args[0])
		if err != nil {
			return value.Null, err
		}
		delta, err := op(c, value.Int(0), args[1].Amount())
		if err != nil {
			return value.Null, err
		}
		if err := c.ChargeTraversal(delta); err != nil {
			return value.Null, err
		}
		at, _ := firstPresent(getOptionalArg(args, 2, value.Null), value.Null)
		return args[1], c.Row.Post(account, c.accountRule, delta, at)
	}
}

func readBalance(c *Context, args []value.Value) (value.Value, error) {
	account, err := c.ledgerAccount(args[0])
	if errors.Is(err, errNullPart) {
		return value.Null, nil
	} else if err != nil {
		return value.Null, err
	}
	profile := getOptionalArg(args, 1, value.Void)
	if profile.Kind() != value.KindVoid {
		if err := checkName("profile", profile.Text()); err != nil {
			return value.Null, err
		}
	}
	return c.Row.Balance(profile.Text(), account)
}

func (c *Context) ledgerAccount(account value.Value) (string, error) {
	if err := c.ChargeSteps(ledgerSteps); err != nil {
		return "", err
	}
	name, err := accountName(c, account)
	return name.Text(), err
}

var accountEscaper = strings.NewReplacer(`\`, `\\`, `:`, `\:`)

func accountName(c *Context, account value.Value) (value.Value, error) {
	var name string
	var err error
	if account.Kind() == value.KindList {
		name, err = c.joinAccount(account)
	} else {
		name, err = c.accountPart(account)
	}
	if err != nil {
		return value.Null, err
	}
	if err := checkName("account", name); err != nil {
		return value.Null, err
	}
	return value.String(name), c.Allocate(int64(len(name)))
}

func (c *Context) joinAccount(parts value.Value) (string, error) {
	var buf [64]byte
	name := buf[:0]
	for rest := parts; rest.IsPair() && len(name) <= maxNameBytes; rest = rest.Cdr() {
		part, err := c.accountPart(rest.Car())
		if err != nil {
			return "", err
		}
		name = append(name, accountEscaper.Replace(part)...)
		if rest.Len() > 1 {
			name = append(name, ':')
		}
	}
	return string(name), nil
}

func (c *Context) accountPart(part value.Value) (string, error) {
	switch part.Kind() {
	case value.KindNull:
		return "", errNullPart
	case value.KindString, value.KindSymbol:
		return part.Text(), c.ChargeSteps(5 + int64(len(part.Text())/4))
	case value.KindNumber:
		n, err := c.canonicalize(part)
		if err != nil {
			return "", err
		}
		return c.printValue(n)
	}
	return "", fmt.Errorf("each part of an account must be a string or a number, got %s", describeValue(part))
}

func checkName(description, name string) error {
	switch {
	case name == "":
		return errors.New("the " + description + " has an empty name")
	case len(name) > maxNameBytes:
		return fmt.Errorf("the %s's name is longer than %d bytes", description, maxNameBytes)
	case strings.IndexByte(name, 0) >= 0:
		return errors.New("the " + description + "'s name holds a zero character, which PostgreSQL cannot store")
	}
	return nil
}
