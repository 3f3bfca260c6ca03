// The entry module of a plugin's worker: it loads the plugin and serves requests for it.
// Nothing here is a security boundary, for the plugin shares this process and can change any of it.
// Package deno describes the protocol, and package wire the form of values.

import { Console } from "node:console";
import process from "node:process";

const VERSION = 1;
// Responses are buffered for this long, or up to this many bytes, so that many share a line.
const FLUSH_INTERVAL_MS = 10;
const MAX_BUFFER_BYTES = 256 << 10;
const MAX_DEPTH = 1000;
const HOOKS = ["beforeBatch", "transformAst", "transformValue", "afterRow", "afterBatch"] as const;

type Wire = null | boolean | number | string | Wire[];
type Callable = (...args: unknown[]) => unknown;
type FunctionDeclaration = Callable | { minArgs?: number; maxArgs?: number; call: Callable };
type Plugin = Partial<Record<(typeof HOOKS)[number], Callable>> & {
  name: string;
  functions?: Record<string, FunctionDeclaration>;
  columns?: string[];
};
type Row = {
  table: string;
  key: string;
  changed?: Record<string, Wire>;
  postings?: { profile: string; account: string; delta: Wire }[];
};

// Values

class Decimal {
  constructor(readonly text: string) {}
  toString(): string {
    return this.text;
  }
  toJSON(): string {
    return this.text;
  }
  valueOf(): number {
    return Number(this.text);
  }
}

class Money {
  constructor(readonly amount: unknown, readonly currency: string) {}
}

class Interval {
  constructor(readonly months: unknown, readonly days: unknown, readonly microseconds: unknown) {}
}

class TimeOfDay extends Interval {}

// The empty range has the brackets "empty".
class Range {
  constructor(readonly lower: unknown, readonly upper: unknown, readonly brackets: string) {}
}

function decimal(x: unknown): Decimal {
  const text = String(x);
  if (!/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text)) throw new TypeError(`"${text}" is not a decimal number`);
  return new Decimal(text);
}

const steel = {
  decimal,
  money: (amount: unknown, currency: string): Money => new Money(decimal(amount), currency),
  interval: (months: unknown = 0, days: unknown = 0, microseconds: unknown = 0): Interval =>
    new Interval(months, days, microseconds),
  range: (lower: unknown = null, upper: unknown = null, brackets = "[)"): Range => new Range(lower, upper, brackets),
};

function decodeValue(wire: Wire): unknown {
  if (!Array.isArray(wire)) return wire;
  const text = wire[1] as string;
  switch (wire[0]) {
    case "n":
      return new Decimal(text);
    case "i":
      return BigInt(text);
    case "d":
      return Temporal.PlainDate.from(text);
    case "t":
      return Temporal.PlainDateTime.from(text);
    case "z":
      return Temporal.Instant.from(text);
  }
  const items = wire.slice(1).map(decodeValue);
  switch (wire[0]) {
    case "m":
      return new Money(items[0], items[1] as string);
    case "p":
      return new Interval(items[0], items[1], items[2]);
    case "c":
      return new TimeOfDay(0, 0, items[0]);
    case "r":
      return items.length ? new Range(items[0], items[1], items[2] as string) : new Range(null, null, "empty");
    case "h": {
      const entries: [unknown, unknown][] = [];
      for (let i = 0; i < items.length; i += 2) entries.push([items[i], items[i + 1]]);
      return entries.every(([key]) => typeof key === "string") ? Object.fromEntries(entries) : new Map(entries);
    }
  }
  return items;
}

function encodeValue(x: unknown, depth = 0): Wire {
  switch (typeof x) {
    case "undefined":
      return null;
    case "boolean":
    case "string":
      return x;
    case "bigint":
      return ["i", String(x)];
    case "number":
      if (Number.isSafeInteger(x)) return x;
      if (!Number.isFinite(x)) throw new RangeError(`the result is ${x}`);
      if (Number.isInteger(x)) {
        throw new RangeError(`the result ${x} may have lost digits; return a bigint or a decimal`);
      }
      return ["n", String(x)];
    case "object":
      return x === null ? null : encodeObject(x, depth);
  }
  throw new TypeError(`a ${typeof x} cannot be returned to a script`);
}

function encodeObject(x: object, depth: number): Wire {
  if (x instanceof Decimal) return ["n", x.text];
  if (depth > MAX_DEPTH) throw new RangeError(`the result is nested more than ${MAX_DEPTH} levels deep`);
  const tagged = (tag: string, items: unknown[]): Wire => [tag, ...items.map((item) => encodeValue(item, depth + 1))];
  if (Array.isArray(x) || x instanceof Set) return tagged("l", [...x]);
  if (x instanceof Map) return tagged("h", [...x].flat());
  if (x instanceof Money) return tagged("m", [x.amount, x.currency]);
  if (x instanceof Range) return x.brackets === "empty" ? ["r"] : tagged("r", [x.lower, x.upper, x.brackets]);
  if (x instanceof TimeOfDay) return tagged("c", [x.microseconds]);
  if (x instanceof Interval) return tagged("p", [x.months, x.days, x.microseconds]);
  if ([null, Object.prototype].includes(Object.getPrototypeOf(x))) return tagged("h", Object.entries(x).flat());
  if (x instanceof Date) return ["z", x.toISOString()];
  if (x instanceof Temporal.PlainDate) return ["d", x.toString()];
  if (x instanceof Temporal.PlainDateTime) return ["t", x.toString()];
  if (x instanceof Temporal.Instant) return ["z", x.toString()];
  throw new TypeError(`a ${x.constructor?.name} cannot be returned to a script`);
}

// parseKey reads JSON without rounding its numbers.
function parseKey(json: string): unknown {
  return JSON.parse(json || "null", (_key: string, x: unknown, context?: { source: string }) => {
    if (typeof x !== "number") return x;
    if (!/^-?\d+$/.test(context!.source)) return new Decimal(context!.source);
    return Number.isSafeInteger(x) ? x : BigInt(context!.source);
  });
}

// Requests

const encoder = new TextEncoder();
const functions = new Map<string, Callable>();
let plugin: Plugin;
let bufferLimitBytes = MAX_BUFFER_BYTES;
let requestId = 0;

function sendMessage(field: "result" | "error", json: string): void {
  const line = encoder.encode(`{"v":${VERSION},"id":${requestId},"${field}":${json}}\n`);
  for (let sent = 0; sent < line.length;) sent += Deno.stdout.writeSync(line.subarray(sent));
}

function sendResult(result: unknown): void {
  sendMessage("result", JSON.stringify(result));
}

function formatException(thrown: unknown): string {
  return (thrown instanceof Error ? thrown.message || thrown.name : Deno.inspect(thrown)).slice(0, 800);
}

async function runHook(name: (typeof HOOKS)[number], ...args: unknown[]): Promise<unknown> {
  try {
    return await plugin[name]?.(...args);
  } catch (thrown) {
    throw new Error(`${name}: ${formatException(thrown)}`);
  }
}

function registerFunction(
  [name, declaration]: [string, FunctionDeclaration],
): { name: string; minArgs: number; maxArgs: number } {
  const definition = typeof declaration === "function" ? { call: declaration } : declaration;
  if (typeof definition?.call !== "function") throw new TypeError(`functions["${name}"] is not a function`);
  const minArgs = definition.minArgs ?? definition.call.length;
  const declaredMaxArgs = definition.maxArgs ?? Math.max(minArgs, definition.call.length);
  const maxArgs = declaredMaxArgs === Infinity ? -1 : declaredMaxArgs;
  if (!Number.isInteger(minArgs) || !Number.isInteger(maxArgs)) {
    throw new TypeError(`minArgs and maxArgs of ${name} must be whole numbers`);
  }
  functions.set(name, definition.call.bind(plugin.functions));
  return { name, minArgs, maxArgs };
}

function validatePlugin(): void {
  if (typeof plugin?.name !== "string") throw new TypeError("its factory must return an object with a name");
  const keys: string[] = ["name", "functions", "columns", ...HOOKS];
  for (const [key, member] of Object.entries(plugin)) {
    // A misspelt hook would otherwise be ignored silently.
    if (typeof member === "function" && !keys.includes(key)) {
      throw new TypeError(`${key} is not a hook (${HOOKS.join(", ")}); functions for scripts go under functions`);
    }
  }
  for (const name of HOOKS) {
    if (plugin[name] && typeof plugin[name] !== "function") throw new TypeError(`${name} is not a function`);
  }
  const columns = plugin.columns ?? [];
  if (!Array.isArray(columns) || columns.some((column) => typeof column !== "string")) {
    throw new TypeError('columns must be a list of "table.column"');
  }
}

async function loadPlugin(body: { specifier: string; options: unknown; maxOutputBytes: number }): Promise<void> {
  bufferLimitBytes = Math.min(MAX_BUFFER_BYTES, body.maxOutputBytes - 64);
  const factory = (await import(body.specifier)).default;
  if (typeof factory !== "function") {
    throw new TypeError("its default export must be a function that returns the plugin");
  }
  plugin = await factory(body.options, steel);
  validatePlugin();
  functions.set(`:${plugin.name}`, async (value, table, name) => {
    const result = await plugin.transformValue!(value, { table, name });
    return result === undefined ? value : result;
  });
  sendResult({
    name: plugin.name,
    functions: Object.entries(plugin.functions ?? {}).map(registerFunction),
    hooks: HOOKS.filter((name) => plugin[name]),
    columns: plugin.columns,
  });
}

async function runCalls(body: { oneByOne: boolean; calls: [string, ...Wire[]][] }): Promise<void> {
  let buffered = "";
  let lastSentAt = Date.now();
  const flush = (): void => {
    if (buffered) sendMessage("result", `[${buffered}]`);
    buffered = "";
    lastSentAt = Date.now();
  };
  for (const wire of body.calls) {
    const name = wire[0];
    let response: string;
    try {
      const args: unknown[] = [];
      for (let i = 1; i < wire.length; i++) args.push(decodeValue(wire[i]));
      const result = functions.get(name)!(...args);
      response = JSON.stringify(encodeValue(result instanceof Promise ? await result : result));
    } catch (thrown) {
      const [tag, callee] = name.startsWith(":") ? ["E", "transformValue"] : ["e", name];
      response = JSON.stringify([tag, `${callee}: ${formatException(thrown)}`]);
    }
    // One UTF-16 unit takes at declaredMaxArgs three bytes.
    if (3 * (buffered.length + response.length + 1) > bufferLimitBytes) flush();
    buffered = buffered ? `${buffered},${response}` : response;
    if (body.oneByOne || 3 * buffered.length > bufferLimitBytes || Date.now() - lastSentAt >= FLUSH_INTERVAL_MS) {
      flush();
    }
  }
  flush();
}

async function deliverBatch(body: { id: string; part: number; rows: Row[] }): Promise<void> {
  const rows = body.rows.map((row) => ({
    table: row.table,
    key: parseKey(row.key),
    changed: Object.fromEntries(Object.entries(row.changed ?? {}).map(([column, x]) => [column, decodeValue(x)])),
    postings: (row.postings ?? []).map((posting) => ({ ...posting, delta: decodeValue(posting.delta) })),
  }));
  let lastSentAt = Date.now();
  for (const row of plugin.afterRow ? rows : []) {
    await runHook("afterRow", row);
    if (Date.now() - lastSentAt >= FLUSH_INTERVAL_MS) {
      sendResult(false);
      lastSentAt = Date.now();
    }
  }
  await runHook("afterBatch", { id: body.id, part: body.part, rows });
  sendResult(true);
}

async function handleRequest(line: string): Promise<void> {
  const { v, id, op, body } = JSON.parse(line);
  requestId = id;
  if (v !== VERSION) throw new Error(`protocol version ${v} is not ${VERSION}`);
  switch (op) {
    case "load":
      return await loadPlugin(body);
    case "call":
      return await runCalls(body);
    case "deliver":
      return await deliverBatch(body);
    case "transformAst":
      return sendResult(await runHook(op, body.ast, body.script) ?? body.ast);
    case "beforeBatch":
      await runHook(op);
      return sendResult(null);
  }
  throw new Error(`unknown request ${op}`);
}

async function* readLines(): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  const buffer = new Uint8Array(64 << 10);
  let pending = "";
  for (let n; (n = await Deno.stdin.read(buffer)) !== null;) {
    pending += decoder.decode(buffer.subarray(0, n), { stream: true });
    // The service sends nothing more until it has its reply, so a newline is always the last byte of a read.
    if (buffer[n - 1] === 10) {
      yield pending;
      pending = "";
    }
  }
}

// Standard output carries the protocol, so all that is logged goes to standard error.
Object.assign(console, new Console({ stdout: process.stderr, colorMode: false }));

// Hooks pass rows on with JSON.stringify, which would throw for the one row with a large integer.
Object.defineProperty(BigInt.prototype, "toJSON", {
  value(this: bigint): string {
    return String(this);
  },
  writable: true,
  configurable: true,
});
if (typeof Temporal === "undefined") throw new Error("this Deno is too old");
sendResult(null);
for await (const line of readLines()) {
  await handleRequest(line).catch((thrown) =>
    sendMessage("error", JSON.stringify(formatException(thrown) || "it threw an empty error"))
  );
}
Deno.exit();
