import type { WorkflowExecutionDescription } from '@temporalio/client';
import { isCopyOf, ownedIdPrefix } from '../../session/frozen/ids.js';
import { SESSION_WORKFLOW } from '../../session/protocol/names.js';
import { present } from '../../session/present.js';
import { describeWorkflow, isOpen, memoIn, type Execution } from '../../store/executions.js';
import { RunReader } from '../../store/history/run-reader.js';
import { ownerOf } from '../../store/segments.js';
import { describe, patienceMs, type Address } from '../../client/transport/address.js';
import { notASessionError, notFoundError } from '../../client/transport/failures.js';
import { Holdings, runsUpTo } from './holdings.js';
import { removeRuns, terminate, until } from './removal.js';
import { addListed, listFamily, listWhenCurrent, startWitness } from './sweep.js';
import { deleteFiles, refuseWithoutStore } from './file-sweep.js';

export interface Deletion {
  /** False if something may still be readable when the wait ends. The server goes on, and another call checks again. */
  readonly finished: boolean;
}

/** The clocks of a server's hosts may differ by this much. */
const SKEW_MS = 1_000;

/** Gives a session's current run, and its address on the task queue that it really has. */
async function locate(address: Address): Promise<{ address: Address; current?: WorkflowExecutionDescription }> {
  const current = await describe(address);
  const { taskQueue } = current ?? address.endpoint;
  return { address: { ...address, endpoint: { ...address.endpoint, taskQueue } }, current };
}

/** Deletes all that a session has stored, with no worker, and waits up to `timeoutMs` for the server. */
export async function deleteSession(given: Address, timeoutMs: number): Promise<Deletion> {
  const { address, current } = await locate(given);
  const { endpoint } = address;
  if (current && current.type !== SESSION_WORKFLOW) throw notASessionError(address);
  const holdings = new Holdings(endpoint);
  if (current) {
    await refuseWithoutStore(endpoint, memoIn(current)?.store);
    const mustEnd = isOpen(current) && !(await standsAlone(address, current));
    if (!mustEnd) await holdings.addWorkflows([await startWitness(address)]);
    await holdings.addRuns(await runsUpTo(endpoint, mustEnd ? await terminate(endpoint, current) : current));
  }
  const known = [...holdings.runs.values()];
  const { listed, isCurrent } = await listWhenCurrent(address, holdings, known, Date.now() + endpoint.timeoutMs);
  await addListed(address, holdings, listed, () => true);
  const strays = await deleteFiles(address, holdings.incarnations, () => true);
  if (holdings.runs.size + strays === 0) throw notFoundError(address);

  const deadline = Date.now() + timeoutMs;
  const left = await removeHoldings(address, holdings, deadline);
  // Listings hold no text. We wait for them so that a caller's next listing does not show the session.
  const isListed = ({ runId }: Execution): boolean => holdings.runs.has(runId);
  if (left?.some(isListed)) await until(deadline, async () => !(await listFamily(address, holdings)).some(isListed));
  return { finished: isCurrent && left !== undefined };
}

/**
 * The server deletes an open run far sooner than one that has just ended. That is safe for a session that does nothing and
 * has nothing outside its runs. Any other is ended first, or it could go on with holes in its log, or write what we would not find.
 */
async function standsAlone({ endpoint }: Address, run: WorkflowExecutionDescription): Promise<boolean> {
  const { pendingActivities, pendingChildren, pendingWorkflowTask } = run.raw;
  if (pendingWorkflowTask || pendingActivities?.length || pendingChildren?.length) return false;
  const reader = RunReader.of(endpoint.client, run);
  const isRead = await reader.catchUp(endpoint, run.historyLength).then(
    () => !reader.fold.isLegacy,
    () => false,
  );
  const { state, tail } = reader.fold;
  return (
    isRead &&
    (state.hasSegments ?? state.store ?? state.sealedReceipts ?? tail.sealed[0] ?? state.calls[0]) === undefined
  );
}

/**
 * Deletes what a session had before its log was last replaced. `copy` has the workflow ids of the segments that the
 * caller wrote for the new log.
 */
export async function deleteEarlierIncarnations(
  given: Address,
  copy: ReadonlySet<string>,
  timeoutMs: number,
): Promise<Deletion & { readonly holdings: Holdings }> {
  const { address, current } = await locate(given);
  const { endpoint } = address;
  if (!current) throw notFoundError(address);
  const { nonce } = present(memoIn(current), 'memo');
  const runs = await runsUpTo(endpoint, current);
  const own = runs.filter((run) => memoIn(run)?.nonce === nonce);
  const holdings = new Holdings(endpoint);
  await holdings.addRuns(runs.filter((run) => !own.includes(run)));

  const newest = [...copy].at(-1);
  const written = newest === undefined ? undefined : await describeWorkflow(endpoint, newest);
  const witnesses = [current, ...(written ? [written] : []), ...holdings.runs.values()];
  const { listed, isCurrent } = await listWhenCurrent(address, holdings, witnesses, Date.now() + patienceMs(endpoint));
  // What is younger than this incarnation may be part of another erasure's copy of it, unless it is a copy of an earlier one.
  const since = Math.min(...own.map(({ startTime }) => startTime.getTime())) - SKEW_MS;
  const isObsolete = (time: number, owner = ''): boolean =>
    time < since || holdings.incarnations.some((earlier) => isCopyOf(owner, earlier.nonce));
  const isStray = (run: Execution): boolean =>
    !run.workflowId.startsWith(ownedIdPrefix('segment', nonce)) && isObsolete(run.startTime.getTime(), ownerOf(run));
  await addListed(address, holdings, listed, isStray);
  await deleteFiles(
    address,
    holdings.incarnations,
    (owner) => owner.nonce !== nonce && isObsolete(owner.time, owner.nonce),
  );
  const left = await removeHoldings(address, holdings, Date.now() + timeoutMs);
  return { finished: isCurrent && left !== undefined, holdings };
}

/**
 * Both `delete` and `erase` remove everything here. It goes on until a listing shows nothing new, and gives that listing,
 * or undefined if the server was still deleting at the deadline.
 */
async function removeHoldings(
  address: Address,
  holdings: Holdings,
  deadline: number,
): Promise<Execution[] | undefined> {
  for (let removed = 0; ;) {
    // The files go first, since only the runs say which store they are in.
    if (removed > 0) await deleteFiles(address, holdings.incarnations);
    const runs = [...holdings.runs.values()];
    if (!(await removeRuns(address.endpoint, runs.slice(removed), deadline))) return undefined;
    removed = runs.length;
    // Work that was in flight may have written since, and a run that was open may have rolled over.
    const [listed, current] = [await listFamily(address, holdings), await describe(address)];
    await addListed(address, holdings, current ? [...listed, current] : listed);
    if (holdings.runs.size === removed) return deleteFiles(address, holdings.incarnations).then(() => listed);
  }
}
