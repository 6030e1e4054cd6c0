import { Context } from '@temporalio/activity';
import type { BoundTool } from '../src/definition/tools/bound-tool.js';
import { UnknownOutcomeError } from '../src/definition/tools/tool.js';
import { errorText, stackFrames } from '../src/messages/text.js';

import { attemptKey } from '../src/session/frozen/ids.js';
import type { CallOutcome, Drifted, Moved, OutOfTurn, RunOutcome } from '../src/session/protocol/outcomes.js';
import { allowCall } from './agent-call.js';
import { failureOf, retryableFailure, unlessCancelled } from './attempt.js';
import { drifted, hasLostInstance, valuesOf, withInstance, type Host } from './host.js';
import { startIfLive } from './liveness.js';
import { memoryFor, withMemoryStore } from './memory.js';
import { deliverLate } from './result-delivery.js';
import { outcomeOf, storeResult, workOf } from './tool-result.js';
import { toolSignal } from './tool-signal.js';
import { inToolSpan } from './tool-span.js';
import { heldBack, isAsShown, openCall, withTool, type OpenedCall, type RunInput } from './tools.js';
import { resultWithoutHook } from './wait-result.js';
import { withFiles } from './workspace.js';

/** How long a signalled tool has to return its true result. One that comes later is delivered as a late result. */
const ABORT_GRACE_MS = 2_000;

const NOT_AS_SHOWN =
  "its input is no longer the one that was approved, since the tool's schema parses the same arguments differently each time.";

type Answer = RunOutcome | Drifted | OutOfTurn | Moved;

/** Runs one attempt of a call. It throws only to ask for another. */
export async function runTool(host: Host, input: RunInput): Promise<Answer> {
  const context = Context.current();
  const { heartbeatDetails } = context.info as { heartbeatDetails: unknown };
  const { attempt } = input.home ?? context.info;
  // An attempt that is known to have had no effect leaves its number in a last heartbeat. Any other may have had one.
  const earlierInDoubt = input.home?.inDoubt ?? (attempt > 1 && heartbeatDetails !== attempt - 1);
  const mayRetry = attempt < (input.attempts ?? 1);
  const idempotencyKey = attemptKey(input, input.call, input.wake?.count);
  const { signal, end } = toolSignal(idempotencyKey);
  const progress = { started: false, mayHaveActed: false };
  const gaveUp = (why: string): CallOutcome => ({
    kind: progress.started || earlierInDoubt ? 'unknown' : 'not_run',
    why,
  });
  const signalled = (): CallOutcome => gaveUp('it was stopped by an interrupt or a timeout.');

  const failed = (error: unknown, text: string): CallOutcome => {
    if (signal.aborted) return signalled();
    if (!mayRetry) return gaveUp(text);
    if (!progress.mayHaveActed && !earlierInDoubt) context.heartbeat(attempt);
    throw retryableFailure({
      error: { ...failureOf(error, 'tool_failed'), message: text },
      ...(!progress.mayHaveActed && { noEffect: true }),
    });
  };

  const prepare = async (opened: OpenedCall, tool: BoundTool, parsed: unknown): Promise<RunOutcome> => {
    if (input.wake && !tool.onWake) return resultWithoutHook(host, input, opened);
    if (!(await isAsShown(host, input, input.shown, parsed))) return { kind: 'not_run', why: NOT_AS_SHOWN };
    const held = await heldBack(host, input, opened, input.wasAsked ?? false);
    if (held) return held.kind === 'screened' && earlierInDoubt ? { ...held, retried: true } : held;
    if (opened.offer.driver)
      return allowCall(host, input, opened, signal, () => (progress.started = progress.mayHaveActed = true));
    const [work, values] = await Promise.all([workOf(host, input, tool), valuesOf(host, input)]);
    const { changes, ...draft } = tool.draftState(values);
    const memory = await memoryFor(host, input, opened, { idempotencyKey, signal });
    const options = { idempotencyKey, signal, memory, mode: opened.mode, ...draft };
    const finish = (value: unknown): Promise<RunOutcome> => outcomeOf(host, input, tool, opened, value, changes());
    // An approver is not shown what `ignore` leaves out, so a tool that may ship files must not find changes there.
    if (input.wasAsked && input.files && !input.wake && !opened.offer.isWorkspaceTool(tool.name))
      host.workspaces?.folders.dropIfChangedUnshown(input.files.owner?.nonce ?? input.nonce);
    return withFiles(host, input, opened, signal, async () => {
      const withWorkspace = (): Promise<unknown> => work(parsed, { ...options, workspace: opened.files?.workspace });
      return (await startIfLive(input.stamp, () => start(opened, withWorkspace, finish))) ?? signalled();
    });
  };
  const start = async (
    opened: OpenedCall,
    work: () => Promise<unknown>,
    finish: (value: unknown) => Promise<RunOutcome>,
  ): Promise<RunOutcome> => {
    progress.started = progress.mayHaveActed = true;
    let value: unknown;
    try {
      value = await work();
    } catch (error) {
      // The message may hold a user's data, so the worker's log gets only the frames.
      if (!signal.aborted) context.log.warn('A tool threw', { tool: opened.call.name, frames: stackFrames(error) });
      if (signal.aborted || error instanceof UnknownOutcomeError) throw error;
      if (mayRetry && (error as { retryable?: unknown } | null)?.retryable === true) {
        progress.mayHaveActed = false;
        throw error;
      }
      const text = errorText(error);
      if (earlierInDoubt)
        return gaveUp(`an attempt was lost, and a later one failed: ${await opened.checks.checkedText(text)}`);
      return storeResult(host, input, opened, { status: 'failed', text: `Error: ${text}`, attachments: [] });
    }
    return finish(value);
  };
  /** The text of an error is stored too, in the result or with the failed attempt, so the result checks see it first. */
  const run = async (opened: OpenedCall): Promise<RunOutcome> => {
    const { checks } = opened;
    const bind = opened.offer.isFromFactory(opened.call.name) ? withInstance : undefined;
    const outcome = await withTool(host, input, opened, (tool, parsed) => prepare(opened, tool, parsed), bind).catch(
      async (error: unknown) =>
        signal.aborted ? signalled() : failed(error, await checks.checkedText(errorText(error))),
    );
    return checks.report(
      outcome.kind === 'not_run' ? { ...outcome, ...gaveUp(outcome.why) } : withMemoryStore(outcome, opened),
    );
  };

  const runInTurn = async (opened: OpenedCall): Promise<Answer> => {
    const writers = opened.offer.toolSettings.filter(({ writesState }) => writesState);
    if (!input.hasTurn && writers.some(({ name }) => name === opened.call.name))
      return { kind: 'out_of_turn', writers, ...(earlierInDoubt && { retried: true }) };
    if (opened.offer.isFromFactory(opened.call.name) && hasLostInstance(host, input)) return { kind: 'moved' };
    return inToolSpan(host, input, opened, () => run(opened));
  };

  const running = openCall(host, input).then<Answer, CallOutcome>(
    (opened) => (opened ? runInTurn(opened) : drifted(host, input)),
    (error: unknown) => failed(error, errorText(error)),
  );
  const outcome = await unlessCancelled<Answer | undefined>(
    running.finally(end),
    ABORT_GRACE_MS,
    () => undefined,
    signal,
  );
  if (outcome) return outcome;
  running.then(
    (late) => deliverLate(context, input, late, host.files),
    () => undefined,
  );
  return signalled();
}
