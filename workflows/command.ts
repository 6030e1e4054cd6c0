import { CancellationScope, condition } from '@temporalio/workflow';
import type { z } from 'zod';
import { LongloopError, parseInput, type ErrorCode } from '../src/session/errors.js';
import type { Entry } from '../src/session/log/entries.js';
import type { Envelope } from '../src/session/protocol/inputs.js';
import { receiptOf } from '../src/session/state/receipts.js';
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
  const parse = (input: unknown): T => parseInput(`${name} input`, schema, input ?? undefined);
  return {
    check: (input) => check(parse(input)),
    handle: (input, envelope) => CancellationScope.nonCancellable(async () => await handle(parse(input), envelope)),
  };
}

/**
 * Makes a command that only logs the entries which its rule gives, once. Its receipt is never looked up in the sealed
 * index, because a repeat of a command expires long before its receipt gets there.
 */
export function loggingCommand<T>(
  run: Run,
  name: string,
  schema: z.ZodType<T>,
  rule: (input: T) => Entry[],
  answer: (wasApplied: boolean) => unknown = () => null,
): Command {
  return command(name, schema, rule, (input, { id }) => {
    if (id !== undefined && receiptOf(run.state, 'command', id)) return answer(true);
    const entries = rule(input);
    run.log(entries);
    if (id !== undefined && entries.length > 0) run.log([{ fact: 'command_applied', id }]);
    return answer(entries.length > 0);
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

/** Waits until a worker has looked at the start input, so that a workflow that is about to fail acknowledges nothing. */
export async function accepted(run: Run): Promise<null> {
  if (!run.started) await condition(() => run.started);
  const refusal = run.state.closing?.error;
  if (refusal) throw new LongloopError(refusal.code as ErrorCode, refusal.message);
  return null;
}
