import type { BoundTool } from '../src/definition/tools/bound-tool.js';
import { toolOutput, unkeptOutput, type ToolOutput } from '../src/definition/tools/tool-output.js';
import { isWait, parseWait } from '../src/definition/tools/wait.js';
import { partToJson } from '../src/messages/codecs.js';
import { errorText } from '../src/messages/text.js';
import type { Content, JsonObject, ToolCall } from '../src/messages/values.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { textBody } from '../src/session/calls/results.js';
import type { ResultBody } from '../src/session/log/entries.js';
import { LongloopError } from '../src/session/errors.js';
import type { CallOutcome, RunOutcome } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import type { PastWait } from '../src/session/calls/table.js';
import type { WaitEndedEntry, WaitRequest, Wake } from '../src/session/log/wait-entries.js';
import { ownLog, type Host } from './host.js';
import type { CallInput, OpenedCall } from './tools.js';
import { storeIn } from '../src/files/attachments.js';
import { attachmentsFor, eventParts, keptParts, readableOutput, withEventParts } from './attachments.js';

function bodyOf(call: ToolCall, { text, attachments }: ToolOutput): ResultBody {
  return { ...textBody(call.id, text), ...(attachments.length > 0 && { attachments: attachments.map(partToJson) }) };
}

/** Makes a call's outcome of what its tool gave, once the result checks have seen it. A large result goes to segments. */
export async function storeResult(
  host: Host,
  guard: Guard,
  { call, checks, files }: OpenedCall,
  own: ToolOutput,
): Promise<CallOutcome & { kind: 'result' }> {
  const given = files ? await files.amended(own) : own;
  try {
    const checked = await checks.checkedOutput(checks.checksResults ? await readableOutput(host, guard, given) : given);
    const output = { ...checked, attachments: await keptParts(host, guard, checked.attachments) };
    const body = await ownLog(host, guard.nonce).segments.store(bodyOf(call, output), 'The result');
    return { kind: 'result', status: output.status, body: { ...body, ...storeIn(output.attachments) } };
  } catch (error) {
    if (!(error instanceof LongloopError) || error.code !== 'too_large') throw error;
    return { kind: 'result', status: 'failed', body: { value: bodyOf(call, unkeptOutput(error)) } };
  }
}

/** Makes a call's outcome of what its tool returned. The changes to the state are kept with a result or a wait that is. */
export async function outcomeOf(
  host: Host,
  guard: Guard & { readonly wake?: PastWait },
  tool: BoundTool,
  opened: OpenedCall,
  value: unknown,
  state?: JsonObject,
): Promise<RunOutcome> {
  if (!isWait(value)) {
    const parts = guard.wake ? (await pastWait(host, guard, guard.wake)).parts : [];
    return { ...(await storeResult(host, guard, opened, withEventParts(toolOutput(value), parts))), state };
  }
  await opened.files?.commit();
  if (opened.files?.isRolledBack) return storeResult(host, guard, opened, toolOutput(''));
  try {
    const wait = parseWait(value);
    const asked = wait.question === undefined ? {} : await opened.checks.checkedQuestion(wait.question, wait.choices);
    if ('withheld' in asked) {
      return { kind: 'result', status: 'failed', body: { value: textBody(opened.call.id, asked.withheld) }, state };
    }
    const at = wait.afterMs === undefined ? wait.at : Date.now() + wait.afterMs;
    const background = wait.background === undefined ? undefined : await opened.checks.checkedText(wait.background);
    return { kind: 'wait', wait: { ...wait, ...asked, at, background }, wakes: tool.onWake && true, state };
  } catch (error) {
    return storeResult(host, guard, opened, { status: 'failed', text: `Error: ${errorText(error)}`, attachments: [] });
  }
}

/** Reads what a wait was for, how it ended, and the parts that came with its event. */
export async function pastWait(
  host: Host,
  { nonce }: Guard,
  wake: PastWait,
): Promise<{ wait: WaitRequest; end: WaitEndedEntry; parts: readonly Content[] }> {
  const source = ownLog(host, nonce);
  const [began, ended] = await Promise.all([
    host.cache.entry(source, wake.began),
    host.cache.entry(source, wake.ended),
  ]);
  const { wait } = present(began.type === 'waiting' ? began : undefined, 'wait');
  const end = present(ended.type === 'wait_ended' ? ended : undefined, 'end of the wait');
  return { wait, end, parts: await eventParts(host, nonce, end.partsAt) };
}

/** What a call's attempt does: it runs the tool, or after a wait, its `onWake`. */
export async function workOf(host: Host, guard: CallInput, tool: BoundTool): Promise<BoundTool['run']> {
  const past = guard.wake && (await pastWait(host, guard, guard.wake));
  const attachmentsUntil = await attachmentsFor(host, guard, past?.parts ?? []);
  if (!past) return (input, options) => tool.run(input, { ...options, attachments: attachmentsUntil(options.signal) });
  const { wait, end } = past;
  const told = structuredClone({ reason: end.cause, value: end.value, data: wait.data }) as Wake;
  const onWake = present(tool.onWake, 'onWake');
  return (input, options) => onWake(input, told, { ...options, attachments: attachmentsUntil(options.signal) });
}
