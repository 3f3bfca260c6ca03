package builtin_test

import (
	"fmt"
	"strings"
	"testing"
)

// The expected minor units are ISO 4217's, as java.util.Currency of OpenJDK 17 reports them.
func TestWithdrawnCurrenciesKeepTheirMinorUnits(t *testing.T) {
	for expected, codes := range map[string]string{
		"11": "ADP BEF BYB BYR ESP GRD ITL LUF MGF PTE ROL TPE TRL",
		"10.51": `AFA ANG ATS AYM AZM BGL BGN CSD CUC CYP DEM EEK FIM FRF GHC GWP HRK IEP LTL LVL MRO MTL MZM NLG RUR SDD SIT SKK SLL
			SRG STD TMM USS VEB VEF YUM ZMK ZWD ZWL ZWN ZWR`,
	} {
		for code := range strings.FieldsSeq(codes) {
			checkCase(t, fmt.Sprintf(`(money-round (money-new 10.505 %q)) => %s %s`, code, expected, code))
		}
	}
	for code := range strings.FieldsSeq(`ALK AOK AON AOR ARA ARP BAD BEC BEL BGJ BGK BOP BRB BRC BRE BRN BRR BUK CHC CSJ CSK DDM ECS ECV ESA ESB
		GEK GNE GNS GQE GWE HRD ILP ILR ISJ LAJ LSM LTT LUC LUL LVR MLF MTP MVQ MXP MZE NIC PEH PEI PES PLZ RHD ROK SDP SUR TJR UAK UGS UGW
		UYN UYP VNC XEU YDD YUD YUN ZAL ZRN ZRZ ZWC`) {
		checkCase(t, fmt.Sprintf(`(money-currency (money-new 1 %q)) => %[1]q`, code))
	}
	checkCase(t, `(money-allocate (money-new 100 "ITL") 3) => (34 ITL 33 ITL 33 ITL)`)
	checkCase(t, `(split-whitespace (money-format (money-new 1234.5 "DEM") "de")) => ("1.234,50" "DEM")`)
	checkCase(t, `(money-new 1 "XAU") => error: unknown currency`)
	checkCase(t, `(money-round (money-new 1.2345 "IQD")) => 1.235 IQD`) // CLDR gives it no fraction digits.
}
