import { setTimeout as sleep } from 'node:timers/promises';
import { isGrpcServiceError, type WorkflowExecutionInfo } from '@temporalio/client';
import pMap from 'p-map';
import { LongloopError } from '../session/errors.js';
import { SESSION_WORKFLOW } from '../session/protocol.js';
import { ownedIdPrefix } from '../session/state.js';
import { askServer, Channel, type Endpoint } from './channel.js';
import { literal, memoIn, workflows } from './listing.js';

type RunId = Pick<WorkflowExecutionInfo, 'workflowId' | 'runId'>;

const NOT_FOUND = 5;
const LOOK_MS = 100;

async function all(endpoint: Endpoint, query: string): Promise<WorkflowExecutionInfo[]> {
  const found: WorkflowExecutionInfo[] = [];
  for await (const workflow of workflows(endpoint, query)) found.push(workflow);
  return found;
}

/** Gives up quietly at the endpoint's timeout. */
async function until({ timeoutMs }: Endpoint, holds: () => Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + timeoutMs; !(await holds()) && Date.now() < deadline;) await sleep(LOOK_MS);
}

async function remove(endpoint: Endpoint, runs: readonly RunId[]): Promise<void> {
  const { workflowService, options } = endpoint.client;
  const removeOne = ({ workflowId, runId }: RunId): Promise<unknown> =>
    askServer(endpoint, () =>
      workflowService.deleteWorkflowExecution({
        namespace: options.namespace,
        workflowExecution: { workflowId, runId },
      }),
    ).catch((error: unknown) => {
      if (!isGrpcServiceError(error) || Number(error.code) !== NOT_FOUND) throw error;
    });
  await pMap(runs, removeOne, { concurrency: 8 });
}

/**
 * Deletes a session's delegates, its segments and then its runs, the current one last, so that a deletion that was cut
 * short can be made again. It finds them by their ids and so needs no worker. False if there is no such session.
 */
export async function deleteSession(channel: Channel): Promise<boolean> {
  const { endpoint, id } = channel;
  const current = await channel.describe();
  if (!current) return false;
  if (current.type !== SESSION_WORKFLOW) {
    throw new LongloopError('session_mismatch', `The id "${id}" belongs to a workflow that is not a session.`);
  }
  if (current.status.name === 'RUNNING') {
    const handle = endpoint.client.workflow.getHandle(id);
    await askServer(endpoint, () => handle.terminate('deleted')).catch(async (error: unknown) => {
      if ((await channel.describe())?.status.name === 'RUNNING') throw error;
    });
  }

  // Listings lag. Once one shows that the session has ended, it should also show what the session wrote before.
  const last = (await channel.describe()) ?? current;
  const runsQuery = `WorkflowId = ${literal(id)} AND WorkflowType = ${literal(SESSION_WORKFLOW)}`;
  const isLast = ({ runId }: WorkflowExecutionInfo): boolean => runId === last.runId;
  await until(endpoint, async () => (await all(endpoint, runsQuery)).some((run) => isLast(run) && run.closeTime));
  const earlier = (await all(endpoint, runsQuery)).filter((run) => !isLast(run));

  const nonces = [...new Set([last, ...earlier].flatMap((run) => memoIn(run)?.nonce ?? []))];
  const owned = (kind: 'segment' | 'delegate'): string[] =>
    nonces.map((nonce) => `WorkflowId STARTS_WITH ${literal(ownedIdPrefix(kind, nonce))}`);
  for (const query of owned('delegate')) {
    const delegates = new Set((await all(endpoint, query)).map(({ workflowId }) => workflowId));
    await pMap(delegates, (delegate) => deleteSession(new Channel(endpoint, delegate)), { concurrency: 4 });
  }
  for (const query of owned('segment')) await remove(endpoint, await all(endpoint, query));
  await remove(endpoint, earlier);
  await remove(endpoint, [last]);

  // The server deletes in the background.
  await until(endpoint, async () => {
    const left = await Promise.all([runsQuery, ...owned('segment')].map((query) => all(endpoint, query)));
    return left.flat().length === 0 && !(await channel.describe());
  });
  return true;
}
