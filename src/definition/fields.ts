import { msToNumber, type Duration } from '@temporalio/common/time';
import { z } from 'zod';
import { issuesText, safeText } from '../messages/text.js';
import { isPlainObject } from '../messages/to-json.js';
import { LongloopError } from '../session/errors.js';

export const LONGEST_DURATION_MS = 10 * 366 * 86_400_000;

export const TOOL_NAME = /^[A-Za-z_][A-Za-z0-9_-]{0,63}$/;
export const MODE_NAME = /^[A-Za-z0-9_-]{1,64}$/;
/** Wider than the Agent Skills specification, since published skills also have capitals and underscores. */
export const SKILL_NAME = /^[\p{L}\d][\p{L}\p{M}\d_-]{0,63}$/u;

export const toolName = z.string().regex(TOOL_NAME, `a tool name must match ${TOOL_NAME.source}`);
export const modeName = z.string().regex(MODE_NAME, `a mode name must match ${MODE_NAME.source}`);

export const prose = z.string().transform((text) => text.toWellFormed());

/** A name that is stored and shown. */
export const label = z
  .string()
  .max(256)
  .regex(/\S/, 'must not be blank')
  .regex(/^[^\p{Cc}\p{Cs}]*$/u, 'must hold no control character or lone surrogate');

/** Temporal stores attempt counts in 32 bits. */
export const attemptCount = z.int32().positive();

export const durationMs = z.unknown().transform((value, context) => {
  const ms = millisecondsOf(value);
  if (ms > 0 && ms <= LONGEST_DURATION_MS) return Math.ceil(ms);
  context.addIssue(
    "expected a duration above zero and within ten years, as a number of milliseconds or as text with a unit, such as '10 min'",
  );
  return z.NEVER;
});

/** True of a text such as `'30'`. Temporal would read it as milliseconds, which is seldom what its writer meant. */
export function lacksUnit(value: unknown): boolean {
  return typeof value === 'string' && !/[a-z]/i.test(value);
}

function millisecondsOf(value: unknown): number {
  if ((typeof value !== 'number' && typeof value !== 'string') || lacksUnit(value)) return NaN;
  try {
    return msToNumber(value as Duration);
  } catch {
    return NaN;
  }
}

export function callback<Signature>(): z.ZodType<Signature> {
  return z.custom<Signature>((value) => typeof value === 'function', 'expected a function');
}

/** Reads a record into a map, where a key such as `__proto__` is a key like any other. */
export function byName<Value>(name: z.ZodType<string>, value: z.ZodType<Value>): z.ZodType<Map<string, Value>> {
  return z
    .custom<object>(isPlainObject, 'expected a plain object, keyed by name')
    .transform((record) => new Map<unknown, unknown>(Object.entries(record)))
    .pipe(z.map(name, value));
}

export function sortedByName<Item extends { readonly name: string }>(items: Iterable<Item>): Item[] {
  return [...items].sort((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
}

export function repeated(names: readonly string[]): string[] {
  const seen = new Set<string>();
  return [...new Set(names.filter((name) => seen.size === seen.add(name).size))];
}

export function quoted(names: Iterable<string>): string {
  return Array.from(names, (name) => JSON.stringify(safeText(name, 256))).join(', ') || 'none';
}

/** Names a thing in an error, as in `loop "support"`. The options are unchecked, so they may have no name. */
export function titled(kind: string, options: unknown): string {
  const name = z.object({ name: z.string() }).safeParse(options).data?.name;
  return name === undefined ? kind : `${kind} ${quoted([name])}`;
}

export function invalidDefinition(what: string, problems: readonly string[]): LongloopError {
  return new LongloopError('invalid_definition', `Invalid ${what}: ${problems.join('; ')}`);
}

/** Parses options, or throws one `invalid_definition` that names each bad field and each of the `conflicts`. */
export function parseDefinition<T>(
  what: string,
  schema: z.ZodType<T>,
  options: unknown,
  conflicts: readonly string[] = [],
): T {
  const parsed = schema.safeParse(options);
  if (!parsed.success) throw invalidDefinition(what, [issuesText(parsed.error), ...conflicts]);
  if (conflicts.length > 0) throw invalidDefinition(what, conflicts);
  return parsed.data;
}
