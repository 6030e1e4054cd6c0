import { activityInfo, Context, log } from '@temporalio/activity';
import type { BoundTool } from '../src/definition/tools/bound-tool.js';
import { delegateInput } from '../src/definition/tools/delegate.js';
import { refuseDroppedKeys } from '../src/definition/tools/dropped-keys.js';
import { jsonSchemaOf } from '../src/definition/schema.js';
import type { Offer } from '../src/definition/loop/offer.js';
import { canonicalJson } from '../src/messages/digest.js';
import { parseArguments } from '../src/messages/parse-json.js';
import { abridge, errorText, jsonBytes, wellFormedJson } from '../src/messages/text.js';
import { toJson } from '../src/messages/to-json.js';
import type { Json, ToolCall } from '../src/messages/values.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { refusalOf } from '../src/session/rules/check-rules.js';
import type { Position, Stored } from '../src/session/log/entries.js';
import { parseInput, refuseOver } from '../src/session/errors.js';
import { attemptKey } from '../src/session/frozen/ids.js';
import { WHY } from '../src/session/frozen/texts.js';
import { INLINE_BYTES, WAKE_VALUE_BYTES } from '../src/session/frozen/thresholds.js';
import type { CallOutcome, Drifted } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import type { PastWait } from '../src/session/calls/table.js';
import type { TraceRef } from '../src/session/views/trace.js';
import type { WorkspaceState } from '../src/session/state/workspace.js';
import type { CallFiles } from './call-files.js';
import { CallChecks, Checks } from './checks.js';
import { drifted, ownLog, pinnedOffer, valuesOf, withBinding, type Host } from './host.js';
import { stampNow } from './liveness.js';

export interface CallInput extends Guard {
  readonly turn: Position;
  /** The turn's. */
  readonly key: string;
  readonly call: number;
  readonly trace?: TraceRef;
  /** Set once one of the call's waits has ended. */
  readonly wake?: PastWait;
  /** A person has been asked about the call. By the time that it runs, they have approved it. */
  readonly wasAsked?: true;
  /** The decision whose arguments replace the model's. */
  readonly edit?: Position;
  /** Arguments to check in place of either. */
  readonly arguments?: string;
}

export interface RunInput extends CallInput {
  /** Absent for a tool that runs at most once. */
  readonly attempts?: number;
  /** From an activity that ended before this one was scheduled. See `stampNow`. */
  readonly stamp?: string;
  /** The request in which a person saw the parsed input, and approved it. */
  readonly shown?: Position;
  /** The session knows that the tool writes state, so no other call that does is running. */
  readonly hasTurn?: true;
  /** For a tool that uses the workspace. */
  readonly files?: Pick<WorkspaceState, 'snapshot' | 'owner'>;
  /** For a call at the session's home, whose attempts the session counts. `inDoubt` is about those before this one. */
  readonly home?: { readonly id: string; readonly attempt: number; readonly inDoubt: boolean };
}

async function readCall(
  host: Host,
  { nonce, turn, call, edit, arguments: proposed }: CallInput,
): Promise<Pick<OpenedCall, 'call' | 'mode'>> {
  const source = ownLog(host, nonce);
  const entry = await host.cache.entry(source, turn);
  const { turn: said, mode = null } = present(entry.type === 'turn' ? entry : undefined, 'such call');
  const made = present(said.calls[call], 'such call');
  const decision = edit && (await host.cache.entry(source, edit));
  const edited = decision?.type === 'decision' ? decision.arguments : undefined;
  return { mode, call: { ...made, arguments: proposed ?? edited ?? made.arguments } };
}

/** A schema's own code may have put anything in the error, so the result checks see it on its way to the model. */
async function badArguments(checks: CallChecks, error: unknown, isEdit: boolean): Promise<CallOutcome> {
  const text = isEdit ? errorText(error) : await checks.checkedText(errorText(error));
  return checks.report({ kind: 'not_run', why: `its arguments are not valid: ${text}` });
}

/** A call, with the loop and the checks that apply to it. */
export interface OpenedCall {
  readonly offer: Offer;
  readonly call: ToolCall;
  /** The mode in which the model made it. */
  readonly mode: string | null;
  readonly checks: CallChecks;
  /** The id of the file store in which this attempt has used memory. */
  memoryStore?: string;
  /** Set while a tool that uses the workspace runs. */
  files?: CallFiles;
}

/** Checks the guard and reads the call. Undefined means that the worker's loop is not the pinned one. */
export async function openCall(host: Host, input: CallInput): Promise<OpenedCall | undefined> {
  const offer = await pinnedOffer(host, input);
  if (!offer) return undefined;
  const { call, mode } = await readCall(host, input);
  const key = attemptKey(input, input.call, input.wake?.count);
  const own = new Checks(host, input, offer);
  return { offer, call, mode, checks: new CallChecks(own, await own.above(), call, key) };
}

/** Binds the tool and parses its input, then hands both to `work`. */
export function withTool<Outcome>(
  host: Host,
  input: CallInput,
  { offer, call, checks }: OpenedCall,
  work: (tool: BoundTool, parsed: unknown) => Promise<Outcome>,
  bind = withBinding,
): Promise<Outcome | CallOutcome> {
  return bind(host, input, offer, async (bound) => {
    const tool = present(bound.tool(call.name), 'such tool');
    try {
      const json = parseArguments(call);
      checks.parsed = { input: await tool.parse(json) };
      if (input.arguments !== undefined) refuseDroppedKeys(json, checks.parsed.input, tool.inputSchema);
    } catch (error) {
      return badArguments(checks, error, input.arguments !== undefined);
    }
    return work(tool, checks.parsed.input);
  });
}

/** Runs the call checks. It gives nothing if the call may go ahead, and otherwise the outcome that holds it back. */
export async function heldBack(
  host: Host,
  input: CallInput,
  { checks }: OpenedCall,
  isApproved: boolean,
): Promise<CallOutcome | undefined> {
  const { refusal, reason } = await checks.beforeCall(isApproved, Context.current().cancellationSignal);
  if (refusal) return { kind: 'not_run', why: WHY.refused(refusalOf(refusal)) };
  if (reason === undefined) return undefined;
  return { kind: 'screened', needsApproval: true, reason, input: await shownInput(host, input, checks.parsed?.input) };
}

function asShown(parsed: unknown): Json {
  try {
    return toJson(parsed, { markGaps: true });
  } catch (error) {
    return `[The input cannot be shown. ${errorText(error)}]`;
  }
}

function shownInput(host: Host, { nonce }: Guard, parsed: unknown): Promise<Stored<Json>> {
  return ownLog(host, nonce).segments.store(asShown(parsed), 'The input');
}

/** What the model is told of an approver's edit: the input that will run, as the result checks leave it. */
async function toldOfEdit({ call, checks }: OpenedCall, parsed: unknown): Promise<string | undefined> {
  const isAsGiven = comparable(parseArguments(call)) === comparable(asShown(parsed));
  const text = await checks.checkedText(
    isAsGiven ? call.arguments : JSON.stringify(asShown(parsed)),
    'editedArguments',
  );
  return text === call.arguments ? undefined : abridge(text, WAKE_VALUE_BYTES);
}

function comparable(input: Json): string {
  return canonicalJson(wellFormedJson(input));
}

/** False if a request or an edit recorded another input than this, as happens when a default or a transform reads a clock or a database. */
export async function isAsShown(
  host: Host,
  { nonce, edit }: CallInput,
  request: Position | undefined,
  parsed: unknown,
): Promise<boolean> {
  const position = request ?? edit;
  const entry = position && (await host.cache.entry(ownLog(host, nonce), position));
  const recorded = entry?.type === 'approval_requested' || entry?.type === 'decision' ? entry.input : undefined;
  // An edit that 0.2.0 logged has no input.
  if (recorded === undefined) return entry?.type !== 'approval_requested';
  return comparable(recorded) === comparable(asShown(parsed));
}

/** Says whether a call needs a person's approval, or whether edited arguments will do. It has no effect, so it may be retried. */
export async function screenCall(host: Host, input: CallInput): Promise<CallOutcome | Drifted> {
  const opened = await openCall(host, input);
  if (!opened) return drifted(host, input);
  const isEdit = input.arguments !== undefined;
  if (isEdit && opened.offer.driver)
    return {
      kind: 'not_run',
      why: 'an agent cannot take edited arguments. Deny its request, and say what you want in the reason.',
    };
  const screen = async (needsApproval: boolean, parsed: unknown): Promise<CallOutcome> => {
    // A call that nobody is asked about meets its checks when it runs.
    if (!(needsApproval || input.wasAsked)) {
      return { kind: 'screened', needsApproval, stamp: stampNow() };
    }
    const held = await heldBack(host, input, opened, isEdit);
    if (held) return opened.checks.report(held);
    const told = isEdit ? await toldOfEdit(opened, parsed) : undefined;
    return opened.checks.report({
      kind: 'screened',
      needsApproval,
      input: await shownInput(host, input, parsed),
      told,
    });
  };
  if (opened.offer.delegates.some(({ name }) => name === opened.call.name))
    return withTask(input, opened, (task) => screen(false, { task }));

  return withTool(host, input, opened, async (tool, parsed) => {
    const { state } = tool.draftState(await valuesOf(host, input));
    const needsApproval = await tool.needsApproval(parsed, state).catch(() => {
      const sessionId = activityInfo().workflowExecution?.workflowId;
      log.warn('An approval predicate threw, so the call waits for approval', { sessionId, tool: tool.name });
      return true;
    });
    return screen(needsApproval, parsed);
  });
}

/** What `withTool` is to a tool, for a delegate. */
async function withTask<Outcome>(
  input: CallInput,
  { call, checks }: OpenedCall,
  work: (task: string) => Promise<Outcome>,
): Promise<Outcome | CallOutcome> {
  let task: string;
  try {
    const json = parseArguments(call);
    ({ task } = parseInput('input', delegateInput, json));
    if (input.arguments !== undefined) refuseDroppedKeys(json, { task }, jsonSchemaOf(delegateInput));
    refuseOver(INLINE_BYTES, jsonBytes(task), 'The task', 'Give a shorter one.');
  } catch (error) {
    return badArguments(checks, error, input.arguments !== undefined);
  }
  checks.parsed = { input: { task } };
  return work(task);
}

/** Checks the guard, and reads and checks the task that a call hands to a delegate. */
export async function readTask(
  host: Host,
  input: CallInput,
): Promise<{ kind: 'task'; task: string } | CallOutcome | Drifted> {
  const opened = await openCall(host, input);
  if (!opened) return drifted(host, input);
  return withTask(input, opened, async (task) => {
    const held = await heldBack(host, input, opened, input.wasAsked ?? false);
    return held ? opened.checks.report(held) : { kind: 'task' as const, task };
  });
}
