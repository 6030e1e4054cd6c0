import { setTimeout as sleep } from 'node:timers/promises';
import { CompleteAsyncError, Context } from '@temporalio/activity';
import { ActivityNotFoundError, TerminatedFailure, WorkflowNotFoundError } from '@temporalio/client';
import type { FileStore } from '../src/files/store.js';
import { sessionObjects } from '../src/files/temporal.js';
import { attemptKey, lateResultId } from '../src/session/frozen/ids.js';
import type { KeptResult, LateResult } from '../src/session/calls/late-results.js';
import { textBody } from '../src/session/calls/results.js';
import { RESULT_OUTLIVED_ERASURE } from '../src/session/frozen/texts.js';
import { DEFAULT_HOUSEKEEPING } from '../src/session/frozen/thresholds.js';
import { DELETED, INTERNAL, LATE_RESULT_WORKFLOW } from '../src/session/protocol/names.js';
import type { Drifted, Moved, OutOfTurn, RunOutcome } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import { keyOf } from '../src/session/state/receipts.js';
import { describeWorkflow, isOpen, memoIn, type Execution } from '../src/store/executions.js';
import { RunReader } from '../src/store/history/run-reader.js';
import { findReceipt } from '../src/store/receipt-index.js';
import { Segments } from '../src/store/segments.js';
import type { RunInput } from './tools.js';

// A tool's result must reach its session even if the server has given the attempt up. Temporal's worker drops such a
// result in silence, so we report results ourselves, see the answer, and send what is refused by signal.

const REQUEST_MS = 30_000;
const RETRY_MS = 1_000;
/** How long a worker keeps a result for a server that does not answer. */
const KEEP_MS = 3_600_000;

/** Repeats a request until the server answers it, or refuses it with an error that `isAnswer` knows. */
async function persist<T>(
  context: Context,
  request: () => Promise<T>,
  isAnswer: (error: unknown) => boolean = () => false,
): Promise<T> {
  for (const end = performance.now() + KEEP_MS; ;) {
    try {
      return await context.client.withDeadline(Date.now() + REQUEST_MS, request);
    } catch (error) {
      if (isAnswer(error) || performance.now() > end || context.cancellationDetails?.workerShutdown) throw error;
      await sleep(RETRY_MS, undefined, { ref: false });
    }
  }
}

/** Gives a result a workflow of its own, since its session has closed. */
async function keepApart(
  { client, info, log }: Context,
  { nonce, turn, call }: RunInput,
  late: LateResult,
): Promise<void> {
  const { key, outcome } = late;
  const kept: KeptResult = { v: 1, key, outcome, turn: turn.offset, call };
  await client.workflow.start(LATE_RESULT_WORKFLOW, {
    workflowId: lateResultId(nonce, key),
    workflowIdConflictPolicy: 'USE_EXISTING',
    taskQueue: info.taskQueue,
    args: [kept],
  });
  const sessionId = info.workflowExecution?.workflowId;
  log.warn('A tool ran to its end after its session had closed. `longloop status` shows its result', { sessionId });
}

async function isBeingDeleted({ client }: Context, { workflowId, runId, status }: Execution): Promise<boolean> {
  if (status.name !== 'TERMINATED') return false;
  const ending: unknown = await client.workflow
    .getHandle(workflowId, runId)
    .result()
    .catch((error: unknown) => (error as Error).cause);
  return ending instanceof TerminatedFailure && ending.message === DELETED;
}

/** Nobody here knows the text that was erased, so all that could hold it is left out. */
function withheld({ key, outcome }: LateResult): LateResult {
  const status = outcome.kind === 'result' ? outcome.status : 'ok';
  const state = outcome.kind === 'wait' || outcome.state ? {} : undefined;
  return {
    key,
    withheld: true,
    outcome: { kind: 'result', status, body: { value: textBody('', RESULT_OUTLIVED_ERASURE) }, state },
  };
}

/** Gives the nonce of a closed run whose log is an erasure's copy, if it still expected this result. */
async function awaitingCopy(context: Context, run: Execution, { key }: LateResult): Promise<string | undefined> {
  if (await isBeingDeleted(context, run)) return undefined;
  const reader = RunReader.of(context.client, run);
  await reader.refresh({ client: context.client, timeoutMs: REQUEST_MS });
  const { state } = reader.fold;
  const { nonce } = state.origin;
  const owner = { session: run.workflowId, nonce, checkMs: DEFAULT_HOUSEKEEPING.segmentCheckMs };
  const receipt = await findReceipt(new Segments(context.client, run.taskQueue, owner), state, keyOf('attempt', key));
  return receipt?.awaited && nonce;
}

/** Stores a result where it belongs, and says whether it could. Its contents never outlive an erasure or a deletion. */
async function bring(
  context: Context,
  session: string,
  input: RunInput,
  late: LateResult,
  files: FileStore | undefined,
): Promise<boolean> {
  const { client, info } = context;
  const { nonce } = input;
  const run = await describeWorkflow({ client, timeoutMs: REQUEST_MS }, session);
  const isOwn = !!run && memoIn(run)?.nonce === nonce && !(await isBeingDeleted(context, run));
  if (!isOwn && late.outcome.kind === 'result' && 'segments' in late.outcome.body) {
    const owner = { session, nonce, checkMs: DEFAULT_HOUSEKEEPING.segmentCheckMs };
    await new Segments(client, info.taskQueue, owner).delete(late.outcome.body.segments);
  }
  const store = input.store ?? (late.outcome.kind === 'result' ? late.outcome.body.store : undefined);
  // If the store fails, the result must still be delivered, and the sweep takes the files.
  if (!isOwn && store !== undefined)
    await sessionObjects(client, files, { session, nonce, store })
      .deleteAll()
      .catch(() => undefined);
  if (!run) return false;
  if (!isOpen(run)) {
    const heir = isOwn ? nonce : await awaitingCopy(context, run, late);
    if (heir !== undefined) await keepApart(context, { ...input, nonce: heir }, isOwn ? late : withheld(late));
    return heir !== undefined;
  }
  try {
    // It goes to this very run, since the next may be the one after an erasure.
    await client.workflow.getHandle(session, run.runId).signal(INTERNAL.late, isOwn ? late : withheld(late));
    return true;
  } catch (error) {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
    return bring(context, session, input, late, files);
  }
}

/** Brings a result to the session by signal. It never rejects. */
export async function deliverLate(
  context: Context,
  input: RunInput,
  outcome: RunOutcome | Drifted | OutOfTurn | Moved,
  files: FileStore | undefined,
): Promise<void> {
  if (outcome.kind !== 'result' && outcome.kind !== 'wait') return;
  // When one attempt of an idempotent call fails, that says nothing about its others.
  if (outcome.kind === 'result' && outcome.status !== 'ok' && input.attempts !== undefined) return;
  const { workflowId } = present(context.info.workflowExecution, 'workflow');
  const late: LateResult = { key: attemptKey(input, input.call, input.wake?.count), valuesAt: input.valuesAt, outcome };
  // No refusal is final. A run that has had too many signals, for one, takes more once a worker has rolled it over.
  const isStored = await persist(context, () => bring(context, workflowId, input, late, files)).catch(() => false);
  if (isStored) return;
  const message = 'A tool ran to its end after its call was given up, and its session is deleted or out of reach';
  context.log.warn(message, { sessionId: workflowId, idempotencyKey: late.key });
}

/** Reports the result of `runTool` to the server, and then tells Temporal's worker that it has nothing to report. */
export async function deliverResult(
  context: Context,
  input: RunInput,
  outcome: RunOutcome | Drifted,
  files: FileStore | undefined,
): Promise<RunOutcome | Drifted> {
  if (outcome.kind !== 'result' && outcome.kind !== 'wait') return outcome;
  const { taskToken, namespace, activityId, workflowExecution } = context.info;
  const serializationContext = {
    type: 'activity',
    namespace,
    workflowId: workflowExecution?.workflowId,
    activityId,
    isLocal: false,
  } as const;
  const isRefused = (error: unknown): boolean => error instanceof ActivityNotFoundError;
  try {
    await persist(
      context,
      () => context.client.activity.complete(taskToken, outcome, { serializationContext }),
      isRefused,
    );
  } catch (error) {
    if (!isRefused(error)) return outcome;
    await deliverLate(context, input, outcome, files);
  }
  throw new CompleteAsyncError();
}
