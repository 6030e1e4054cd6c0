import { wakeResult } from '../src/session/calls/waits.js';
import { present } from '../src/session/present.js';
import type { CallOutcome, Drifted, Wakes } from '../src/session/protocol/outcomes.js';
import { checkedResult } from './check-result.js';
import { drifted, withBinding, type Host } from './host.js';
import { pastWait } from './tool-result.js';
import { openCall, type CallInput } from './tools.js';

/** Makes the result of a wait that has ended, unless the tool has an `onWake` by now. It has no effect, so it may be retried. */
export async function waitResult(host: Host, input: CallInput): Promise<CallOutcome | Wakes | Drifted> {
  const opened = await openCall(host, input);
  if (!opened) return drifted(host, input);
  const { offer, call } = opened;
  const hasHook =
    offer.hasOnWake(call.name) ??
    (await withBinding(host, input, offer, (bound) => Promise.resolve(bound.tool(call.name)?.onWake !== undefined)));
  if (hasHook) return { kind: 'wakes' };
  const { wait, end, parts } = await pastWait(host, input, present(input.wake, 'wait'));
  return checkedResult(host, input, opened, wakeResult(wait, end), parts);
}
