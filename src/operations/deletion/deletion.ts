import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError, type Client } from '@temporalio/client';
import pMap from 'p-map';
import { LongloopError } from '../../session/errors.js';
import { familySegmentPrefix, ownedIdPrefix } from '../../session/frozen/ids.js';
import { SEGMENT_WORKFLOW, SESSION_WORKFLOW } from '../../session/protocol/names.js';
import { present } from '../../session/present.js';
import {
  describeWorkflow,
  isOpen,
  listWorkflows,
  memoIn,
  type Execution,
  type Search,
} from '../../store/executions.js';
import { askServer, isNotFound } from '../../store/server-calls.js';
import { describe, handleOf, patienceMs, type Address, type Endpoint } from '../../client/transport/address.js';
import { notASessionError, notFoundError } from '../../client/transport/failures.js';

export interface Deletion {
  /** False if the server was still deleting when the wait ended. It goes on, and until then the text may be readable. */
  readonly finished: boolean;
}

/** Temporal Cloud allows a namespace only a few listings a second, so those of one client's deletions are this far apart. */
const LISTING_MS = 250;
const LOOK_MS = 250;
const CANCEL_MS = 3_000;
const PREFIXES_IN_A_QUERY = 20;
const AT_ONCE = { concurrency: 8 };

const nextListings = new WeakMap<Client, number>();

/**
 * Deletes a session's segments and work, its delegates and then its runs, the current one last, so that a deletion that was cut
 * short can be made again. It finds them by their ids, so it needs no worker, and it finds segments that have outlived
 * their session. Then it waits up to `timeoutMs` for the server, which deletes in the background.
 */
export async function deleteSession(address: Address, timeoutMs: number): Promise<Deletion> {
  const { endpoint, id } = address;
  const current = await describe(address);
  if (current && current.type !== SESSION_WORKFLOW) throw notASessionError(address);
  const runs = current ? await endedRuns(address, current) : [];
  const delegates = await delegatesBelow(endpoint, runs);

  // The ids of a root session's segments, and its delegates', begin alike. Those of a delegate deleted alone do not.
  const family = familySegmentPrefix(id);
  const owners = [...runs, ...delegates];
  const others = prefixesOf('segment', owners).filter((prefix) => !prefix.startsWith(family));
  const owned = await startingWith(endpoint, [family, ...others, ...prefixesOf('work', owners)]);
  if (runs.length + owned.length === 0) throw notFoundError(address);
  const work = owned.filter((run) => run.type !== SEGMENT_WORKFLOW && !run.closeTime);
  await pMap(work, (run) => stopWork({ endpoint, id: run.workflowId }), AT_ONCE);

  const inOrder = [owned, delegates.toReversed(), runs.slice(0, -1), runs.slice(-1)];
  const finished = await removeAll(endpoint, inOrder, timeoutMs);
  // Listings hold no text, and lag by a moment. We wait for them so that a caller's next listing does not show the session.
  const deleted = new Set(inOrder.flat().map(({ runId }) => runId));
  const isListed = async (): Promise<boolean> =>
    [...(await startingWith(endpoint, [family])), ...(current ? await list(endpoint, runsOf(current)) : [])].some(
      ({ runId }) => deleted.has(runId),
    );
  if (finished) await until(timeoutMs, async () => !(await isListed()));
  return { finished };
}

/**
 * Deletes the runs, segments, delegates and work that a session had before its log was last replaced, and waits for the
 * server. It spares a segment that was written since then, which may be part of another erasure's copy.
 */
export async function deleteEarlierIncarnations(address: Address): Promise<void> {
  const { endpoint } = address;
  const current = await describe(address);
  if (!current) throw notFoundError(address);
  const nonce = present(memoIn(current), 'memo').nonce;
  const isCurrent = (run: Execution): boolean => memoIn(run)?.nonce === nonce;
  let runs: Execution[] = [];
  const isListed = await until(patienceMs(endpoint), async () => {
    runs = await list(endpoint, runsOf(current));
    return runs.some(isCurrent) && runs.every((run) => isCurrent(run) || run.closeTime);
  });
  const since = Math.min(...runs.filter(isCurrent).map(({ startTime }) => startTime.getTime()));
  const isEarlier = (run: Execution): boolean => !isCurrent(run) && run.startTime.getTime() <= since;

  const earlier = runs.filter(isEarlier);
  const delegates = isListed ? await delegatesBelow(endpoint, earlier) : [];
  const owners = [...earlier, ...delegates];
  const prefixes = [...prefixesOf('segment', owners), ...prefixesOf('work', owners)];
  const family = await startingWith(endpoint, [familySegmentPrefix(address.id), ...prefixesOf('work', owners)]);
  const owned = family.filter(
    ({ workflowId, startTime }) =>
      prefixes.some((prefix) => workflowId.startsWith(prefix)) ||
      (!workflowId.startsWith(ownedIdPrefix('segment', nonce)) && startTime.getTime() <= since),
  );
  if (isListed && (await removeAll(endpoint, [owned, delegates.toReversed(), earlier], patienceMs(endpoint)))) return;
  throw new LongloopError(
    'busy',
    'The session goes on without the text, but the server has not yet deleted the old history. Erase again.',
  );
}

/** Deletes these runs a batch at a time, and says whether the server had finished with them within `timeoutMs`. */
async function removeAll(endpoint: Endpoint, batches: readonly Execution[][], timeoutMs: number): Promise<boolean> {
  for (const batch of batches) await pMap(batch, (run) => remove(endpoint, run), AT_ONCE);
  const readable = batches.flat();
  return until(timeoutMs, async () => {
    for (let run = readable.at(-1); run; run = readable.at(-1)) {
      if (await describeWorkflow(endpoint, run.workflowId, run.runId)) return false;
      readable.pop();
    }
    return true;
  });
}

/** Ends a session's workflow if it is open, and gives its runs, the current one last. */
async function endedRuns(address: Address, current: Execution): Promise<Execution[]> {
  const { endpoint } = address;
  if (isOpen(current)) {
    await askServer(endpoint, () => handleOf(address).terminate('deleted')).catch(async (error: unknown) => {
      const now = await describe(address);
      if (now && isOpen(now)) throw error;
    });
  }

  // Listings lag. Once one shows that the session has ended, it should also show what the session wrote before.
  const last = (await describe(address)) ?? current;
  let listed: Execution[] = [];
  await until(endpoint.timeoutMs, async () => {
    listed = await list(endpoint, runsOf(last));
    return listed.some(({ runId, closeTime }) => runId === last.runId && closeTime);
  });
  return [...listed.filter(({ runId }) => runId !== last.runId), last];
}

/** Ends the delegates of these runs, and theirs in turn, and gives all their runs, parents first. */
async function delegatesBelow(endpoint: Endpoint, parents: readonly Execution[]): Promise<Execution[]> {
  const listed = await startingWith(endpoint, prefixesOf('delegate', parents));
  if (listed.length === 0) return [];
  const open = listed.filter(({ closeTime }) => !closeTime);
  const ended = await pMap(open, (run) => endedRuns({ endpoint, id: run.workflowId }, run), AT_ONCE);
  const runs = [...new Map([...listed, ...ended.flat()].map((run) => [run.runId, run])).values()];
  return [...runs, ...(await delegatesBelow(endpoint, runs))];
}

/** Cancels what a wait or a delivery has running, and gives a worker a moment to pass that on before it is deleted. */
async function stopWork(work: Address): Promise<void> {
  await askServer(work.endpoint, () => handleOf(work).cancel()).catch((error: unknown) => {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  });
  await until(CANCEL_MS, async () => {
    const now = await describe(work);
    return !now || !isOpen(now);
  });
}

function prefixesOf(kind: 'segment' | 'delegate' | 'work', runs: readonly Execution[]): string[] {
  return [...new Set(runs.flatMap((run) => memoIn(run)?.nonce ?? []))].map((nonce) => ownedIdPrefix(kind, nonce));
}

function runsOf({ workflowId, taskQueue }: Execution): Search {
  return { query: `WorkflowType = '${SESSION_WORKFLOW}'`, workflowId, taskQueue };
}

async function startingWith(endpoint: Endpoint, prefixes: readonly string[]): Promise<Execution[]> {
  const found: Execution[][] = [];
  for (let index = 0; index < prefixes.length; index += PREFIXES_IN_A_QUERY) {
    const terms = prefixes.slice(index, index + PREFIXES_IN_A_QUERY).map((one) => `WorkflowId STARTS_WITH '${one}'`);
    found.push(await list(endpoint, { query: terms.join(' OR ') }));
  }
  return found.flat();
}

async function list(endpoint: Endpoint, search: Search): Promise<Execution[]> {
  const turn = Math.max(Date.now(), nextListings.get(endpoint.client) ?? 0);
  nextListings.set(endpoint.client, turn + LISTING_MS);
  await sleep(Math.max(0, turn - Date.now()));
  const found: Execution[] = [];
  for await (const workflow of listWorkflows(endpoint, search)) found.push(workflow);
  return found;
}

/** Waits until `holds` does, and says whether that happened in time. */
async function until(timeoutMs: number, holds: () => Promise<boolean>): Promise<boolean> {
  for (const deadline = Date.now() + timeoutMs; !(await holds());) {
    if (Date.now() >= deadline) return false;
    await sleep(LOOK_MS);
  }
  return true;
}

async function remove(endpoint: Endpoint, { workflowId, runId }: Execution): Promise<void> {
  const { workflowService, options } = endpoint.client;
  const request = { namespace: options.namespace, workflowExecution: { workflowId, runId } };
  await askServer(endpoint, () => workflowService.deleteWorkflowExecution(request)).catch((error: unknown) => {
    if (!isNotFound(error)) throw error;
  });
}
