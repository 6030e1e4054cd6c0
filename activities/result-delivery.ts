import { setTimeout as sleep } from 'node:timers/promises';
import { CompleteAsyncError, Context } from '@temporalio/activity';
import { ActivityNotFoundError, TerminatedFailure, WorkflowNotFoundError } from '@temporalio/client';
import { attemptKey, lateResultId } from '../src/session/frozen/ids.js';
import type { KeptResult, LateResult } from '../src/session/calls/late-results.js';
import { DELETED, INTERNAL, LATE_RESULT_WORKFLOW } from '../src/session/protocol/names.js';
import type { Drifted, OutOfTurn, RunOutcome } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import { memoIn } from '../src/store/executions.js';
import { isUnanswered } from '../src/store/server-calls.js';
import type { RunInput } from './tools.js';

// A tool's result must reach its session even if the server has given the attempt up. Temporal's worker drops such a
// result in silence, so we report results ourselves, see the answer, and send what is refused by signal.

const REQUEST_MS = 30_000;
const RETRY_MS = 1_000;
/** How long a worker keeps a result for a server that does not answer. */
const KEEP_MS = 3_600_000;

/** Repeats a request until the server answers it, or refuses it with an error that `isAnswer` knows. */
async function persist(
  context: Context,
  request: () => Promise<unknown>,
  isAnswer: (error: unknown) => boolean,
): Promise<void> {
  for (const end = performance.now() + KEEP_MS; ;) {
    try {
      await context.client.withDeadline(Date.now() + REQUEST_MS, request);
      return;
    } catch (error) {
      if (isAnswer(error) || performance.now() > end || context.cancellationDetails?.workerShutdown) throw error;
      await sleep(RETRY_MS, undefined, { ref: false });
    }
  }
}

/** Gives a result a workflow of its own, since its session has closed. That of a deleted session is dropped. */
async function keepApart(
  { client, info }: Context,
  workflowId: string,
  { nonce, turn, call }: RunInput,
  { key, outcome }: LateResult,
): Promise<void> {
  const session = client.workflow.getHandle(workflowId);
  const run = await session.describe();
  const ending: unknown =
    run.status.name === 'TERMINATED' && (await session.result().catch((error: unknown) => (error as Error).cause));
  if (memoIn(run)?.nonce !== nonce || (ending instanceof TerminatedFailure && ending.message === DELETED)) return;
  const kept: KeptResult = { v: 1, key, outcome, turn: turn.offset, call };
  await client.workflow.start(LATE_RESULT_WORKFLOW, {
    workflowId: lateResultId(nonce, key),
    workflowIdConflictPolicy: 'USE_EXISTING',
    taskQueue: info.taskQueue,
    args: [kept],
  });
}

/** Brings a result to the session by signal. It never rejects. */
export async function deliverLate(
  context: Context,
  input: RunInput,
  outcome: RunOutcome | Drifted | OutOfTurn,
): Promise<void> {
  if (outcome.kind !== 'result' && outcome.kind !== 'wait') return;
  // When one attempt of an idempotent call fails, that says nothing about its others.
  if (outcome.kind === 'result' && outcome.status !== 'ok' && input.attempts !== undefined) return;
  const { workflowId } = present(context.info.workflowExecution, 'workflow');
  const late: LateResult = { key: attemptKey(input, input.call, input.wake?.count), valuesAt: input.valuesAt, outcome };
  const bring = (): Promise<void> =>
    context.client.workflow
      .getHandle(workflowId)
      .signal(INTERNAL.late, late)
      .catch((error: unknown) => {
        if (!(error instanceof WorkflowNotFoundError)) throw error;
        return keepApart(context, workflowId, input, late);
      });
  try {
    await persist(context, bring, (error) => !isUnanswered(error));
  } catch {
    const message = 'A tool ran to its end after its call was given up, and its session is deleted or out of reach';
    context.log.warn(message, { sessionId: workflowId, idempotencyKey: late.key });
  }
}

/** Reports the result of `runTool` to the server, and then tells Temporal's worker that it has nothing to report. */
export async function deliverResult(
  context: Context,
  input: RunInput,
  outcome: RunOutcome | Drifted,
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
    await deliverLate(context, input, outcome);
  }
  throw new CompleteAsyncError();
}
