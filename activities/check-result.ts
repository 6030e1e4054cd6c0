import { decodeResultMessage } from '../src/messages/codecs.js';
import type { Position, ResultBody, ResultStatus } from '../src/session/log/entries.js';
import type { CallOutcome, Drifted } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import { readRecord } from '../src/store/log-reader.js';
import { plainInput } from './checks.js';
import { drifted, ownLog, withBinding, type Host } from './host.js';
import { storeResult } from './tool-result.js';
import { openCall, type CallInput, type OpenedCall } from './tools.js';
import type { Content } from '../src/messages/values.js';
import { withEventParts } from './attachments.js';

export interface ResultInput extends CallInput {
  /** The `unchecked_result` entry. */
  readonly result: Position;
}

/** Runs the result checks on a result that came from an operator, a delegate or a wait. It may be retried. */
export async function checkResult(host: Host, input: ResultInput): Promise<CallOutcome | Drifted> {
  const opened = await openCall(host, input);
  if (!opened) return drifted(host, input);
  // A decoded entry has no body, so that no reader of the log comes across the unchecked text.
  const log = ownLog(host, input.nonce);
  const record = await readRecord(log, input.result.offset);
  const { status, body } = present(record.type === 'unchecked_result' ? record : undefined, 'unchecked result');
  const { message } = 'value' in body ? body.value : ((await log.segments.load(body.segments)) as ResultBody);
  const decoded = decodeResultMessage(message);
  return checkedResult(host, input, opened, { status, text: 'content' in decoded ? decoded.content : '' });
}

/** Makes a call's outcome of a text that did not come from its tool, once the result checks have seen it. */
export async function checkedResult(
  host: Host,
  input: CallInput,
  opened: OpenedCall,
  { status, text }: { readonly status: ResultStatus; readonly text: string },
  ofEvent: readonly Content[] = [],
): Promise<CallOutcome> {
  const { offer, call, checks } = opened;
  checks.parsed = await withBinding(host, input, offer, async (bound) =>
    bound
      .tool(call.name)
      ?.parse(plainInput(call))
      .then(
        (parsed) => ({ input: parsed }),
        () => undefined,
      ),
  );
  return checks.report({
    ...(await storeResult(host, input, opened, withEventParts({ status: 'ok', text, attachments: [] }, ofEvent))),
    status,
  });
}
