import { z } from 'zod';
import { resultOf, textBody } from './call-rules.js';
import { callAt, findCall, idempotencyKeyOf } from './calls.js';
import { checkedEntries } from './check-rules.js';
import type { Entry } from '../../../src/session/log/entries.js';
import { OWN_ACTOR, REASON, WAIT_TEXT } from '../../../src/session/frozen/texts.js';
import type { InFlight } from './next-action.js';
import type { RunOutcome } from '../../../src/session/protocol/outcomes.js';
import { settingsOfTool } from '../../../src/session/state/settings.js';
import type { Call, SessionState } from './state.js';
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
  outcome: z.custom<Extract<RunOutcome, { kind: 'result' | 'wait' }>>((value) => outcomeShape.safeParse(value).success),
});
export type LateResult = z.infer<typeof lateResultInput>;

/** The call that has this idempotency key, if it has not ended. */
export function callWithKey(state: SessionState, key: string): number | undefined {
  return findCall(state, ({ unchecked }, ref) => !unchecked && idempotencyKeyOf(state, ref) === key);
}

/** True if the outcome changes a state that another call has changed since, or is changing now. */
function wouldUndoChanges(state: SessionState, { valuesAt, outcome }: LateResult, inFlight: InFlight): boolean {
  const isWriting = ({ tool }: Call, ref: number): unknown =>
    inFlight.has(ref) && settingsOfTool(state.settings, tool).writesState;
  return outcome.state !== undefined && (valuesAt !== state.valuesAt || findCall(state, isWriting) !== undefined);
}

/**
 * A late outcome is that of its call, and so settles a hold, if the call is still open and its changes to the state can
 * still be made. Otherwise it is logged for the model's next turn, without them. A repeat, or the outcome of a call that
 * was never given up, changes nothing.
 */
export function onLateResult(state: SessionState, late: LateResult, inFlight: InFlight): Entry[] {
  const { key, outcome } = late;
  const [, tool, callId = ''] = state.givenUp?.find(([other]) => other === key) ?? [];
  const ref = wouldUndoChanges(state, late, inFlight) ? undefined : callWithKey(state, key);
  if (ref === undefined) {
    const { status, body } =
      outcome.kind === 'result'
        ? outcome
        : ({ status: 'failed', body: { value: textBody(callId, WAIT_TEXT.tooLate) } } as const);
    return tool === undefined
      ? []
      : [...checkedEntries(outcome.checked, tool), { type: 'late_result', key, tool, status, body }];
  }

  const { request, wait, detachedUntil, tool: name } = callAt(state, ref);
  if (wait || (tool === undefined && detachedUntil === undefined)) return [];
  const entries =
    outcome.kind === 'wait'
      ? beginWait(state, ref, outcome)
      : [
          ...checkedEntries(outcome.checked, name, ref),
          resultOf(state, ref, { status: outcome.status, body: outcome.body, late: true, state: outcome.state }),
        ];
  if (!request) return entries;
  return [
    { type: 'settled', id: request.id, rerun: false, actor: OWN_ACTOR, reason: REASON.lateResult, signature: key },
    ...entries,
  ];
}
