import { WorkflowUpdateFailedError, type WorkflowOptions } from '@temporalio/client';
import { INTERNAL, SESSION_WORKFLOW, type UpdateName } from '../../session/protocol/names.js';
import { Line } from '../../store/line.js';
import { askServer } from '../../store/server-calls.js';
import { handleOf, type Address } from './address.js';
import { seeThroughCrowd } from './crowding.js';
import { unlessErasedRepeat } from './failures.js';
import { startOperation } from './start-operation.js';
import { withStartOptions, type Start } from '../write/starting.js';
import { askWorker, LOOK_MS, type RequestOptions, type WorkerRequestOptions } from './workers.js';

interface UpdateOptions extends RequestOptions {
  /** Within one run, the server answers a repeat of this id with the first one's result. */
  readonly updateId: string;
  /** Starts the session first, if it does not exist. */
  readonly start?: Start;
  /** How many rounds to wait for a worker that is there but busy. */
  readonly rounds?: number;
}

type Args = [input: unknown, envelope?: unknown];

/**
 * Sends an update in its turn, and waits for its result. Each kind has its own line, so that an interrupt never waits
 * behind a burst of messages. If `args` is a function, it is called when the turn has come.
 */
export function update<T>(
  address: Address,
  name: UpdateName,
  args: Args | (() => Args),
  options: UpdateOptions,
): Promise<T> {
  const inTurn = async (line: Line): Promise<T> => {
    const answered = new AbortController();
    const isTurnedAway = async (): Promise<boolean> => (await stageOf(address, options.updateId)) === 'unknown';
    const looking = seeThroughCrowd(address, line, isTurnedAway, answered.signal).catch(() => undefined);
    try {
      return await updateNow<T>(address, name, typeof args === 'function' ? args() : args, {
        ...options,
        isTurnedAway,
      });
    } finally {
      answered.abort();
      // If the caller closed its connection under a request that the SDK is retrying, that would throw from a timer.
      if (!options.signal?.aborted) await looking;
    }
  };
  return Line.join(address.endpoint, `${name} ${address.id}`, inTurn, options.signal);
}

function updateNow<T>(
  address: Address,
  name: UpdateName,
  args: Args,
  { updateId, start, ...options }: UpdateOptions & WorkerRequestOptions,
): Promise<T> {
  const { client } = address.endpoint;
  const alone = (): Promise<T> => handleOf(address).executeUpdate<T, typeof args>(name, { args, updateId });
  const withStart = (starting: WorkflowOptions): Promise<T> =>
    client.workflow.executeUpdateWithStart(name, {
      args,
      updateId,
      startWorkflowOperation: startOperation(SESSION_WORKFLOW, {
        ...starting,
        workflowIdConflictPolicy: 'USE_EXISTING',
        args: [start?.origin],
      }),
    });
  // A worker whose activity slots are all taken stops polling, and so looks dead. It still answers updates.
  const findsWorker = async (): Promise<boolean> =>
    (await stageOf(address, updateId)) === 'accepted' && (await takesHint(address));
  const call = start ? () => withStartOptions(address, start, withStart) : alone;
  return askWorker(address, () => call().catch(unlessErasedRepeat) as Promise<T>, { ...options, findsWorker });
}

/** True if a worker answers the one update that changes nothing, which it does by refusing it. */
function takesHint(address: Address): Promise<boolean> {
  const { client } = address.endpoint;
  return askServer({ client, timeoutMs: LOOK_MS }, () => handleOf(address).executeUpdate(INTERNAL.watched)).then(
    () => true,
    (error: unknown) => error instanceof WorkflowUpdateFailedError,
  );
}

const ADMITTED = 1;

/** Says how far an update has got: it is `waiting` at the server for a worker, or the session has `accepted` it. */
export async function stageOf(
  { endpoint: { client }, id }: Address,
  updateId: string,
): Promise<'waiting' | 'accepted' | 'unknown'> {
  const request = {
    namespace: client.options.namespace,
    updateRef: { workflowExecution: { workflowId: id }, updateId },
  };
  const found = await askServer({ client, timeoutMs: LOOK_MS }, () =>
    client.workflowService.pollWorkflowExecutionUpdate(request),
  ).catch(() => undefined);
  const stage: number = found?.stage ?? 0;
  if (stage < ADMITTED || found?.outcome?.failure) return 'unknown';
  return stage === ADMITTED ? 'waiting' : 'accepted';
}
