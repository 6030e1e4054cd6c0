import { z } from 'zod';
import { OWN_ACTOR, REASON, RESULT_OUTLIVED_ERASURE, WAIT_TEXT } from '../frozen/texts.js';
import type { Entry } from '../log/entries.js';
import type { RunOutcome } from '../protocol/outcomes.js';
import { checkedEntries } from '../rules/check-rules.js';
import { receiptOf } from '../state/receipts.js';
import { settingsOfTool } from '../state/settings.js';
import type { SessionState } from '../state/state.js';
import { resultOf, textBody } from './results.js';
import { idempotencyKeyOf, type Call } from './table.js';
import { beginWait } from './waits.js';

const storedBody = z.union([
  z.object({ value: z.looseObject({ message: z.looseObject({}) }) }),
  z.object({ segments: z.array(z.string()) }),
]);
const outcomeShape = z.union([
  z.object({ kind: z.literal('result'), status: z.enum(['ok', 'failed']), body: storedBody }),
  z.object({ kind: z.literal('wait'), wait: z.object({ kind: z.string() }) }),
]);

/** The signal by which a worker brings the outcome of an attempt that the server had given up. */
export const lateResultInput = z.object({
  /** The attempt's idempotency key. */
  key: z.string(),
  /** The `valuesAt` of the state that the attempt saw. */
  valuesAt: z.string().optional(),
  /** Set if a text was erased while the attempt ran. The outcome's body and its changes to the state are then empty. */
  withheld: z.literal(true).optional(),
  outcome: z.custom<Extract<RunOutcome, { kind: 'result' | 'wait' }>>((value) => outcomeShape.safeParse(value).success),
});
export type LateResult = z.infer<typeof lateResultInput>;

/** The input of the workflow that keeps a late result which a closed session could not take. */
export interface KeptResult extends Pick<LateResult, 'key' | 'outcome'> {
  readonly v: 1;
  /** The offset of the call's turn, and its index there. */
  readonly turn: number;
  readonly call: number;
}

type InFlight = Pick<ReadonlySet<number>, 'has'>;

/** The call that has this idempotency key, if it has not ended. */
export function callWithKey(state: SessionState, key: string): Call | undefined {
  return state.calls.find((call) => call.phase !== 'checking' && idempotencyKeyOf(state, call) === key);
}

/** True if the outcome changes a state that another call has changed since, or is changing now. */
function wouldUndoChanges(
  state: SessionState,
  { valuesAt, outcome, withheld }: LateResult,
  inFlight: InFlight,
): boolean {
  const isWriting = ({ ref, tool }: Call): unknown =>
    inFlight.has(ref) && settingsOfTool(state.settings, tool).writesState;
  return (
    outcome.state !== undefined && (withheld === true || valuesAt !== state.valuesAt || state.calls.some(isWriting))
  );
}

/** Ends the request of a call that waits for a person, since its true result has come. */
export function settledByResult(call: Call, key: string): Entry[] {
  if (call.phase !== 'held' && call.phase !== 'asking') return [];
  const { id } = call.request;
  return [{ type: 'settled', id, rerun: false, actor: OWN_ACTOR, reason: REASON.lateResult, signature: key }];
}

/**
 * A late outcome is that of its call, and so settles a hold, if the call is still open and its changes to the state can
 * still be made. Otherwise it is logged for the model's next turn, without them. A repeat, or the outcome of a call that
 * was never given up, changes nothing.
 */
export function onLateResult(state: SessionState, late: LateResult, inFlight: InFlight): Entry[] {
  const { key } = late;
  const open = callWithKey(state, key);
  const awaited = open?.phase === 'detached' ? open : receiptOf(state, 'attempt', key)?.awaited;
  if (!awaited || open?.phase === 'waiting') return [];
  const { tool } = awaited;
  const outcome = {
    ...late.outcome,
    ...(late.withheld && { body: { value: textBody(awaited.id, RESULT_OUTLIVED_ERASURE) } }),
  };
  // The files of an attempt that was given up have been rolled back. A detached one has kept its turn at them.
  const filesRolledBack = (outcome.snapshot !== undefined && open?.phase !== 'detached') || undefined;
  if (!open || filesRolledBack || wouldUndoChanges(state, late, inFlight)) {
    const tooLate = { status: 'failed', body: { value: textBody(awaited.id, WAIT_TEXT.tooLate) } } as const;
    const { status, body } = outcome.kind === 'result' ? outcome : tooLate;
    return [
      ...checkedEntries(outcome.checked, tool),
      { type: 'late_result', key, tool, status, body, filesRolledBack },
    ];
  }
  if (outcome.kind === 'wait') return [...settledByResult(open, key), ...beginWait(state, open, outcome)];
  const result = resultOf(state, open, {
    status: outcome.status,
    body: outcome.body,
    late: true,
    state: outcome.state,
    snapshot: outcome.snapshot,
  });
  return [...settledByResult(open, key), ...checkedEntries(outcome.checked, tool, open.ref), result];
}
