import type { z } from 'zod';
import { errorText, jsonBytes } from '../../messages/text.js';
import { LongloopError, parseInput, refuseOver } from '../../session/errors.js';
import { JSON_DEPTH, KB } from '../../session/frozen/thresholds.js';
import { refuseLargeAnswer, refuseLargeArguments, refuseLargeResult } from '../../session/protocol/input-sizes.js';
import * as inputs from '../../session/protocol/inputs.js';
import { INTERNAL, type UpdateName } from '../../session/protocol/names.js';

/** The most that the server takes in one payload. */
const PAYLOAD_BYTES = 2 * KB * KB;

/** For the state that a fork, an import or an erasure gives a session to go on from. */
export function refuseLargeState(carried: unknown): void {
  const wayOut = 'Let its waits and queued messages end first.';
  refuseOver(PAYLOAD_BYTES, jsonBytes(carried ?? null), "The session's state", wayOut);
}

type Check = (what: string, input: unknown) => void;

function check<T>(schema: z.ZodType<T>, refuseLarge?: (input: T) => void): Check {
  return (what, input) => {
    const parsed = parseInput(what, schema, input);
    refuseLarge?.(parsed);
  };
}

type CommandName = Exclude<UpdateName, 'send' | 'notify' | typeof INTERNAL.ready>;

/** A schema bounds every field but the one that has a check of its own. */
const CHECKS: Partial<Record<UpdateName, Check>> = {
  decide: check(inputs.decideInput, (input) => {
    refuseLargeArguments(input.arguments);
  }),
  answer: check(inputs.answerInput, ({ answer }) => {
    refuseLargeAnswer(answer);
  }),
  settle: check(inputs.settleInput, ({ result }) => {
    refuseLargeResult(result);
  }),
  [INTERNAL.switchLog]: check(inputs.switchLogInput, refuseLargeState),
  [INTERNAL.advance]: check(inputs.advanceInput),
  adopt: check(inputs.adoptInput),
  cancelWait: check(inputs.cancelWaitInput),
  close: check(inputs.attributionInput),
  compact: check(inputs.emptyInput),
  interrupt: check(inputs.interruptInput),
  resume: check(inputs.attributionInput),
  setMode: check(inputs.setModeInput),
} satisfies Record<CommandName, Check>;

/** Gives a command's input as the session will get it. It throws if the session would refuse its form or its size. */
export function checkedInput(name: UpdateName, given: unknown): unknown {
  const what = `${name} input`;
  let input: unknown;
  try {
    input = JSON.parse(JSON.stringify(given ?? {}));
  } catch (error) {
    const cause = error instanceof RangeError ? `it must nest at most ${JSON_DEPTH} levels.` : errorText(error);
    throw new LongloopError('invalid_input', `Invalid ${what}: ${cause}`);
  }
  CHECKS[name]?.(what, input);
  return input;
}
