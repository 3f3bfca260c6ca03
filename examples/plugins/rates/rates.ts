// Exchange rates from a file:  (* $amount (fx-rate $currency))
type Steel = { decimal(text: string): unknown };

export default (options: { file: string }, steel: Steel) => {
  // The rates are strings, so they never pass through floating point.
  const text = new TextDecoder().decode(Deno.readFileSync(options.file));
  const rates = new Map<string, string>(Object.entries(JSON.parse(text)));
  return {
    name: "rates",
    functions: {
      "fx-rate": (currency: string | null) => {
        if (currency === null) return null;
        const rate = rates.get(currency);
        if (rate === undefined) throw new Error(`${options.file} has no rate for ${currency}`);
        return steel.decimal(rate);
      },
    },
  };
};
