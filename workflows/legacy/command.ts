import { CancellationScope, condition } from '@temporalio/workflow';
import type { z } from 'zod';
import type { Entry } from '../../src/session/log/entries.js';
import { LongloopError, type ErrorCode } from '../../src/session/errors.js';
import { parseCommand } from './rules/refusals.js';
import { follows } from './rules/versions.js';
import type { Envelope } from './rules/inputs.js';
import { withinExpiry } from './expiry.js';
import type { Run } from './run.js';

// The ways to make a command, which is what an update or a signal does to a session.

/** Takes raw input. `check` changes nothing and is not replayed. `handle` checks again, since a signal may reach it. */
export interface Command {
  readonly check: (input: unknown) => unknown;
  readonly handle: (input: unknown, envelope: Envelope) => Promise<unknown>;
}

export function command<T>(
  name: string,
  schema: z.ZodType<T>,
  check: (input: T) => unknown,
  handle: (input: T, envelope: Envelope) => unknown,
): Command {
  const parse = (input: unknown): T => parseCommand(`${name} input`, schema, input ?? undefined);
  return {
    check: (input) => check(parse(input)),
    handle: (input, envelope) => CancellationScope.nonCancellable(async () => await handle(parse(input), envelope)),
  };
}

/** Makes a command that only logs the entries which its rule gives. */
export function loggingCommand<T>(
  run: Run,
  name: string,
  schema: z.ZodType<T>,
  rule: (input: T) => Entry[],
  answer = (_: Entry[]): unknown => null,
): Command {
  return command(name, schema, rule, (input) => {
    const entries = rule(input);
    run.log(entries);
    return answer(entries);
  });
}

/** Makes a command that needs the session to be pinned. If the session has just started, it waits for that. */
export function pinnedCommand<T>(
  run: Run,
  name: string,
  schema: z.ZodType<T>,
  check: (input: T) => unknown,
  handle: (input: T, refuseLate: () => void) => unknown,
  { probes = false } = {},
): Command {
  return command(
    name,
    schema,
    (input) => run.started && check(input),
    (input, envelope) =>
      withinExpiry(probes || !run.started ? envelope : {}, async (refuseLate) => {
        await accepted(run);
        refuseLate();
        check(input);
        return handle(input, refuseLate);
      }),
  );
}

/** Refuses the command in a session that its workers still hold on version 1 of the rules. */
export function needsNewRules({ state }: Run, { check, handle }: Command): Command {
  const message = 'The session still runs under the rules of longloop 0.1.0. Let its workers take the new ones.';
  return {
    check,
    handle: (...args) =>
      follows(state, 'waits') ? handle(...args) : Promise.reject(new LongloopError('upgrade_needed', message)),
  };
}

/** Waits until a worker has looked at the start input, so that a workflow that is about to fail acknowledges nothing. */
export async function accepted(run: Run): Promise<null> {
  if (!run.started) await condition(() => run.started);
  const refusal = run.state.closing?.error;
  if (refusal) throw new LongloopError(refusal.code as ErrorCode, refusal.message);
  return null;
}
