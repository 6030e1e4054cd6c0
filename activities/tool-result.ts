import type { BoundTool } from '../src/definition/tools/bound-tool.js';
import { toolOutput, unkeptOutput, type ToolOutput } from '../src/definition/tools/tool-output.js';
import { isWait, parseWait } from '../src/definition/tools/wait.js';
import { partToJson } from '../src/messages/codecs.js';
import { errorText } from '../src/messages/text.js';
import type { JsonObject, ToolCall } from '../src/messages/values.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { textBody } from '../src/session/calls/results.js';
import type { ResultBody } from '../src/session/log/entries.js';
import { LongloopError } from '../src/session/errors.js';
import type { CallOutcome, RunOutcome } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import type { PastWait } from '../src/session/calls/table.js';
import type { WaitEndedEntry, WaitRequest, Wake } from '../src/session/log/wait-entries.js';
import { wakeResult } from '../src/session/calls/waits.js';
import { ownLog, type Host } from './host.js';
import type { OpenedCall } from './tools.js';

function bodyOf(call: ToolCall, { text, attachments }: ToolOutput): ResultBody {
  return { ...textBody(call.id, text), ...(attachments.length > 0 && { attachments: attachments.map(partToJson) }) };
}

/** Makes a call's outcome of what its tool gave, once the result checks have seen it. A large result goes to segments. */
export async function storeResult(
  host: Host,
  { nonce }: Guard,
  { call, checks, files }: OpenedCall,
  own: ToolOutput,
): Promise<CallOutcome & { kind: 'result' }> {
  const given = files ? await files.amended(own) : own;
  const output = await checks.checkedOutput(given);
  try {
    return {
      kind: 'result',
      status: output.status,
      body: await ownLog(host, nonce).segments.store(bodyOf(call, output), 'The result'),
    };
  } catch (error) {
    if (!(error instanceof LongloopError) || error.code !== 'too_large') throw error;
    return { kind: 'result', status: 'failed', body: { value: bodyOf(call, unkeptOutput(error)) } };
  }
}

/** Makes a call's outcome of what its tool returned. The changes to the state are kept with a result or a wait that is. */
export async function outcomeOf(
  host: Host,
  guard: Guard,
  tool: BoundTool,
  opened: OpenedCall,
  value: unknown,
  state?: JsonObject,
): Promise<RunOutcome> {
  if (!isWait(value)) return { ...(await storeResult(host, guard, opened, toolOutput(value))), state };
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

/** Reads what a wait was for, and how it ended. */
export async function pastWait(
  host: Host,
  { nonce }: Guard,
  wake: PastWait,
): Promise<{ wait: WaitRequest; end: WaitEndedEntry }> {
  const source = ownLog(host, nonce);
  const [began, ended] = await Promise.all([
    host.cache.entry(source, wake.began),
    host.cache.entry(source, wake.ended),
  ]);
  const { wait } = present(began.type === 'waiting' ? began : undefined, 'wait');
  return { wait, end: present(ended.type === 'wait_ended' ? ended : undefined, 'end of the wait') };
}

/** What a call's attempt does: it runs the tool, or after a wait, its `onWake`. */
export async function workOf(
  host: Host,
  guard: Guard & { readonly wake?: PastWait },
  tool: BoundTool,
): Promise<BoundTool['run']> {
  const { wake } = guard;
  if (!wake) return (input, options) => tool.run(input, options);
  const { wait, end } = await pastWait(host, guard, wake);
  const told = structuredClone({ reason: end.cause, value: end.value, data: wait.data }) as Wake;
  // A deploy may have taken the hook away.
  return (input, options) => tool.onWake?.(input, told, options) ?? Promise.resolve(wakeResult(wait, end).text);
}
