package ledger

import (
	"fmt"

	"github.com/pgsteel/pgsteel/internal/pgvalue"
	"github.com/pgsteel/pgsteel/internal/value"
)

const (
	// MaxProfile is the maximum length of a profile name in bytes. It leaves space for the account name in
	// a B-tree entry.
	MaxProfile = 256
	// maxPerRow bounds the postings that one row makes, and the balances that it reads.
	maxPerRow = 1000
	// maxDigits limits an amount, so that no balance can overflow numeric.
	maxDigits = 1000
)

// ProfileName returns the profile that the value of a column names.
func ProfileName(v value.Value) (string, error) {
	name := v.Text()
	if v.Kind() == value.KindNumber {
		name = value.ToDecimal(v).String()
	}
	if name == "" || len(name) > MaxProfile {
		return "", fmt.Errorf("the profile must be a number, or text of 1 to %d bytes; got %s", MaxProfile, v.Preview())
	}
	return name, nil
}

// CheckAccountLimit returns an error if a row with usedCount postings or balance reads may not add another.
func CheckAccountLimit(usedCount int) error {
	if usedCount >= maxPerRow {
		return fmt.Errorf("a row cannot post more than %d times, or read more balances than that", maxPerRow)
	}
	return nil
}

// NewPosting returns the posting for a script's call, with amount converted to the stored numeric value.
func NewPosting(account Account, amount, at value.Value) (p Posting, err error) {
	p = Posting{Account: account, At: NoTimestamp}
	if !at.IsNull() {
		if year := at.Time().Year(); year < -4000 || year > 290_000 {
			return p, fmt.Errorf("the time %s is out of range", at)
		}
		p.At = at.Micros()
		p.WallClock = at.Kind() != value.KindTimestampTZ
	}
	if amount.Words() > 0 && value.Exponent(amount) >= maxDigits {
		return p, fmt.Errorf("an amount cannot have more than %d digits", maxDigits)
	}
	p.Amount, err = pgvalue.Numeric.Store(amount)
	return p, err
}
