import type { z } from 'zod';
import { delegateWith } from './rules/calls.js';
import type { Entry } from '../../src/session/log/entries.js';
import { answerInput, cancelWaitInput, decideInput, settleInput } from './rules/inputs.js';
import { present } from '../../src/session/present.js';
import { onAnswer, onDecide, onSettle, refuseExpired } from './rules/verdicts.js';
import { onCancelWait } from './rules/waits.js';
import { command, needsNewRules, type Command } from './command.js';
import { forward } from './delegates.js';
import { approveWithEdit } from './edits.js';
import { withinExpiry } from './expiry.js';
import type { Run } from './run.js';

type VerdictName = 'decide' | 'settle' | 'answer' | 'cancelWait';

/** The commands by which a person ends a request. If the request is a delegate's, they are passed on to it. */
export function verdictCommands(run: Run): Record<VerdictName, Command> {
  const { state } = run;
  return {
    decide: decideCommand(run),
    settle: verdict(run, 'settle', settleInput, (input) => onSettle(state, input)),
    answer: needsNewRules(
      run,
      verdict(run, 'answer', answerInput, (input) => onAnswer(state, input)),
    ),
    cancelWait: needsNewRules(
      run,
      verdict(run, 'cancelWait', cancelWaitInput, (input) => onCancelWait(state, input)),
    ),
  };
}

function verdict<T extends { id: string }>(
  run: Run,
  update: VerdictName,
  schema: z.ZodType<T>,
  rule: (input: T) => Entry[],
): Command {
  const check = (input: T): void => {
    rule(input);
    refuseExpired(run.state, input.id, run.now);
  };
  return command(update, schema, check, async (input) => {
    const delegate = delegateWith(run.state, input.id);
    run.log(rule(input));
    if (delegate) await forward(run, delegate, { update, input });
    return null;
  });
}

function decideCommand(run: Run): Command {
  const plain = verdict(run, 'decide', decideInput, (input) => onDecide(run.state, input));
  const editing = needsNewRules(
    run,
    command('decide', decideInput, plain.check, async (input, envelope) => {
      const edit = { ...input, arguments: present(input.arguments, 'arguments') };
      await withinExpiry(envelope, (refuseLate) => approveWithEdit(run, edit, envelope, refuseLate));
      return null;
    }),
  );
  const hasEdit = (input: unknown): boolean => (input as { arguments?: unknown } | null)?.arguments !== undefined;
  return {
    check: plain.check,
    handle: (input, envelope) => (hasEdit(input) ? editing : plain).handle(input, envelope),
  };
}
