// Checks bank account numbers with an npm package, which deno.lock pins:  (iban-valid? $iban)
import { electronicFormatIBAN, isValidIBAN } from "npm:ibantools@4.5.4";

export default () => ({
  name: "iban",
  functions: {
    "iban-valid?": (iban: string | null) => iban === null ? null : isValidIBAN(electronicFormatIBAN(iban) ?? ""),
  },
});
