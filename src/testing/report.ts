import { isDeepStrictEqual } from 'node:util';
import { abridge } from '../messages/text.js';
import type { JsonObject } from '../messages/values.js';
import type { Reply } from '../session/log/entries.js';

/** The result of one run of the scenario. */
export interface Observed {
  /** How often each effect ran. */
  readonly effects: Readonly<Record<string, number>>;
  /** The replies of each session except delegates, by session id, oldest first. */
  readonly replies: Readonly<Record<string, readonly Pick<Reply, 'outcome' | 'text' | 'output'>[]>>;
  /** The tool of each call whose outcome was unknown, delegates' too. */
  readonly unknownOutcomes: readonly string[];
  /** The keys that tools have written to each session's state, with their last values. Absent if none did. */
  readonly states?: Readonly<Record<string, JsonObject>>;
  /** For each session that has a workspace: its paths at the end, each with its type, its mode and a digest. */
  readonly files?: Readonly<Record<string, Readonly<Record<string, string>>>>;
}

export interface Problem {
  readonly kind:
    | 'effect_repeated'
    | 'effects_changed'
    | 'reply_changed'
    | 'state_changed'
    | 'files_changed'
    | 'scenario_failed'
    | 'loss_not_reached';
  readonly message: string;
}

export interface CrashRun extends Observed {
  /** When the worker was lost, such as `after ticket-1: refund (turn 1, call 1)`. */
  readonly loss: string;
  readonly problems: readonly Problem[];
}

export interface CrashReport {
  /** The run with no loss, which the others are compared with. */
  readonly clean: Observed;
  readonly runs: readonly CrashRun[];
}

/** Some runs had problems. The message lists them. */
export class CrashTestError extends Error {
  override readonly name = 'CrashTestError';
  declare readonly report: CrashReport;

  constructor(report: CrashReport) {
    const bad = report.runs.filter(({ problems }) => problems.length > 0);
    const lines = bad.flatMap(({ loss, problems }) => [
      `Worker lost ${loss}`,
      ...problems.map(({ message }) => `  ${message}`),
    ]);
    super([`${bad.length} of ${report.runs.length} runs went wrong.`, ...lines].join('\n'));
    // Not enumerable, or test runners would print every run.
    Object.defineProperty(this, 'report', { value: report });
  }
}

const SHOWN_BYTES = 400;

function times(count: number): string {
  return ['never', 'once', 'twice'][count] ?? `${count} times`;
}

function pairs<T>(was: Record<string, T>, now: Record<string, T>): { key: string; was?: T; now?: T }[] {
  const [before, after] = [new Map(Object.entries(was)), new Map(Object.entries(now))];
  const keys = new Set([...before.keys(), ...after.keys()]);
  return Array.from(keys, (key) => ({ key, was: before.get(key), now: after.get(key) }));
}

/**
 * Compares a run with the clean one. A repeated effect is always a problem. Other differences count only if the run
 * finished with no new unknown outcome, because a model or an operator who is told of one may rightly act differently.
 */
export function compare(clean: Observed, run: Observed, finished: boolean): Problem[] {
  const mustMatch = finished && run.unknownOutcomes.length <= clean.unknownOutcomes.length;
  const problems: Problem[] = [];
  for (const { key, was = 0, now = 0 } of pairs(clean.effects, run.effects)) {
    const message = `The effect ${JSON.stringify(key)} ran ${times(now)}; with no loss, ${times(was)}.`;
    if (now > Math.max(1, was)) problems.push({ kind: 'effect_repeated', message });
    else if (mustMatch && now !== was) problems.push({ kind: 'effects_changed', message });
  }
  const show = (reply: unknown): string => abridge(JSON.stringify(reply ?? null), SHOWN_BYTES);
  for (const { key, was = [], now = [] } of mustMatch ? pairs(clean.replies, run.replies) : []) {
    const at = (was.length > now.length ? was : now).findIndex((_, n) => !isDeepStrictEqual(was[n], now[n]));
    if (at === -1) continue;
    const message = `Reply ${at + 1} of ${JSON.stringify(key)} is ${show(now[at])}; with no loss, ${show(was[at])}.`;
    problems.push({ kind: 'reply_changed', message });
  }
  for (const { key, was, now } of mustMatch ? pairs(clean.states ?? {}, run.states ?? {}) : []) {
    if (isDeepStrictEqual(was, now)) continue;
    const message = `The state of ${JSON.stringify(key)} is ${show(now)}; with no loss, ${show(was)}.`;
    problems.push({ kind: 'state_changed', message });
  }
  for (const { key, was = {}, now = {} } of mustMatch ? pairs(clean.files ?? {}, run.files ?? {}) : []) {
    const paths = pairs(was, now).flatMap((path) => (path.was === path.now ? [] : [path.key]));
    const message = `The workspace of ${JSON.stringify(key)} differs from the one with no loss at ${show(paths)}.`;
    if (paths.length > 0) problems.push({ kind: 'files_changed', message });
  }
  return problems;
}
