import { wakeResult } from '../src/session/calls/waits.js';
import { present } from '../src/session/present.js';
import type { CallOutcome, Drifted, Wakes } from '../src/session/protocol/outcomes.js';
import { checkedResult } from './check-result.js';
import { drifted, type Host } from './host.js';
import { pastWait } from './tool-result.js';
import { openCall, type CallInput, type OpenedCall } from './tools.js';

/** Makes the result of a wait that has ended, unless the tool has an `onWake` by now. It has no effect, so it may be retried. */
export async function waitResult(host: Host, input: CallInput): Promise<CallOutcome | Wakes | Drifted> {
  const opened = await openCall(host, input);
  if (!opened) return drifted(host, input);
  // Only the worker that has a factory's instance can tell whether its product has the hook.
  const mayHaveHook = opened.offer.hasOnWake(opened.call.name) ?? true;
  return mayHaveHook ? { kind: 'wakes' } : resultWithoutHook(host, input, opened);
}

export async function resultWithoutHook(host: Host, input: CallInput, opened: OpenedCall): Promise<CallOutcome> {
  const { wait, end, parts } = await pastWait(host, input, present(input.wake, 'wait'));
  return checkedResult(host, input, opened, wakeResult(wait, end), parts);
}
