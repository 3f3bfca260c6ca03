package value

import (
	"strings"

	"github.com/bojanz/currency"
	cldr "golang.org/x/text/currency"
)

// init adds the withdrawn ISO 4217 codes, which old invoices still hold, to the currency library's
// active ones. Its registry has no lock, so this cannot wait until first use.
func init() {
	// The withdrawn codes that CLDR lacks or whose digits differ from ISO's, by their minor units.
	corrections := map[uint8]string{
		0: "BEC BEF BEL BYB ESA ESB GRD LUC LUL PTE ROL TPE",
		2: "AYM BGJ BGK CHC CSJ GNE LAJ LSM MRO MVQ PEH ROK SLL STD TMM UGW UYN VNC XEU ZMK ZWC ZWD ZWN",
	}
	register := func(code string, digits uint8) {
		if !currency.IsValid(code) {
			currency.Register(code, currency.Definition{Digits: digits})
		}
	}
	for digits, codes := range corrections {
		for code := range strings.FieldsSeq(codes) {
			register(code, digits)
		}
	}
	for query := cldr.Query(cldr.Historical, cldr.NonTender); query.Next(); {
		// The other codes that start with X, such as gold's, have no minor unit.
		if code := query.Unit().String(); !strings.HasPrefix(code, "X") {
			digits, _ := cldr.Standard.Rounding(query.Unit())
			register(code, uint8(digits))
		}
	}
}
