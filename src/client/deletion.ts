import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkflowExecutionInfo } from '@temporalio/client';
import pMap from 'p-map';
import { LongloopError } from '../session/errors.js';
import { SESSION_WORKFLOW } from '../session/protocol.js';
import { ownedIdPrefix } from '../session/state.js';
import { askServer, isNotFound } from '../store/server-calls.js';
import { Channel, type Endpoint } from './channel.js';
import { memoIn, workflows, type Search } from './listing.js';

type RunId = Pick<WorkflowExecutionInfo, 'workflowId' | 'runId'>;

const LOOK_MS = 100;

async function all(endpoint: Endpoint, search: Search): Promise<WorkflowExecutionInfo[]> {
  const found: WorkflowExecutionInfo[] = [];
  for await (const workflow of workflows(endpoint, search)) found.push(workflow);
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
      if (!isNotFound(error)) throw error;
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
  const runs: Search = { query: `WorkflowType = '${SESSION_WORKFLOW}'`, workflowId: id, taskQueue: last.taskQueue };
  const isLast = ({ runId }: WorkflowExecutionInfo): boolean => runId === last.runId;
  await until(endpoint, async () => (await all(endpoint, runs)).some((run) => isLast(run) && run.closeTime));
  const earlier = (await all(endpoint, runs)).filter((run) => !isLast(run));

  const nonces = [...new Set([last, ...earlier].flatMap((run) => memoIn(run)?.nonce ?? []))];
  const owned = (kind: 'segment' | 'delegate'): Search[] =>
    nonces.map((nonce) => ({ query: `WorkflowId STARTS_WITH '${ownedIdPrefix(kind, nonce)}'` }));
  for (const search of owned('delegate')) {
    const delegates = new Set((await all(endpoint, search)).map(({ workflowId }) => workflowId));
    await pMap(delegates, (delegate) => deleteSession(new Channel(endpoint, delegate)), { concurrency: 4 });
  }
  for (const search of owned('segment')) await remove(endpoint, await all(endpoint, search));
  await remove(endpoint, earlier);
  await remove(endpoint, [last]);

  // The server deletes in the background.
  await until(endpoint, async () => {
    const left = await Promise.all([runs, ...owned('segment')].map((search) => all(endpoint, search)));
    return left.flat().length === 0 && !(await channel.describe());
  });
  return true;
}
