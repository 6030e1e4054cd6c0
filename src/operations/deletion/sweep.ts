import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { familyPrefix, ownedIdPrefix } from '../../session/frozen/ids.js';
import { LATE_RESULT_WORKFLOW, SESSION_WORKFLOW } from '../../session/protocol/names.js';
import { describeWorkflow, listWorkflows, memoIn, type Execution, type Search } from '../../store/executions.js';
import { askServer } from '../../store/server-calls.js';
import type { Address, Endpoint } from '../../client/transport/address.js';
import type { Holdings } from './holdings.js';
import { until } from './removal.js';

// Some things are in no log: a segment whose writer died before it was named, or one that outlived its session's runs.
// Only a listing can find those.

const KINDS = ['segment', 'delegate', 'work'] as const;
/** Temporal Cloud allows a namespace only a few listings a second, so those of one client's deletions are this far apart. */
const LISTING_MS = 250;
const PREFIXES_IN_A_QUERY = 20;

const nextListings = new WeakMap<Client, number>();

function ownedPrefixes({ incarnations }: Holdings): string[] {
  return incarnations.flatMap(({ nonce }) => KINDS.map((kind) => ownedIdPrefix(kind, nonce)));
}

/** Lists a session's runs on the endpoint's task queue, and all that any of its incarnations or their delegates own. */
export async function listFamily({ endpoint, id }: Address, holdings: Holdings): Promise<Execution[]> {
  const { taskQueue } = endpoint;
  // The ids below one root session begin alike. Those below a delegate that is deleted alone go by its root.
  const family = KINDS.map((kind) => familyPrefix(kind, id));
  const others = ownedPrefixes(holdings).filter((prefix) => !family.some((start) => prefix.startsWith(start)));
  const runs = await list(endpoint, { query: `WorkflowType = '${SESSION_WORKFLOW}'`, workflowId: id, taskQueue });
  return [...runs, ...(await startingWith(endpoint, [...family, ...others]))];
}

/** Starts an empty workflow in the session's family. A listing that shows only old runs proves nothing about what came later. */
export async function startWitness({ endpoint, id }: Address): Promise<string> {
  const workflowId = `${familyPrefix('work', id)}witness-${randomUUID()}`;
  const options = { workflowId, taskQueue: endpoint.taskQueue, startDelay: '1 day' } as const;
  await askServer(endpoint, () =>
    endpoint.client.workflow.start(LATE_RESULT_WORKFLOW, { ...options, workflowIdConflictPolicy: 'USE_EXISTING' }),
  );
  return workflowId;
}

/**
 * Lists until the visibility store shows each of the `witnesses` as it is, which is our only sign that it has caught up.
 * `isCurrent` is false if that had not happened by the deadline.
 */
export async function listWhenCurrent(
  address: Address,
  holdings: Holdings,
  witnesses: readonly Execution[],
  deadline: number,
): Promise<{ listed: Execution[]; isCurrent: boolean }> {
  let listed: Execution[] = [];
  const isCurrent = await until(deadline, async () => {
    listed = await listFamily(address, holdings);
    const shown = new Map(listed.map((run) => [run.runId, run]));
    for (const { workflowId, runId, closeTime } of witnesses) {
      const isShown = closeTime ? shown.get(runId)?.closeTime : shown.has(runId);
      // Another deletion may have taken it.
      if (!isShown && (await describeWorkflow(address.endpoint, workflowId, runId))) return false;
    }
    return true;
  });
  return { listed, isCurrent };
}

/** Adds to the holdings each listed run that belongs to one of their incarnations, or that `isStray` picks. */
export async function addListed(
  { id }: Address,
  holdings: Holdings,
  listed: readonly Execution[],
  isStray: (run: Execution) => boolean = () => false,
): Promise<void> {
  const prefixes = ownedPrefixes(holdings);
  const isOwned = (run: Execution): boolean =>
    holdings.hasNonce(memoIn(run)?.nonce) || prefixes.some((prefix) => run.workflowId.startsWith(prefix));
  for (const run of listed) {
    if (holdings.runs.has(run.runId) || !(isOwned(run) || isStray(run))) continue;
    const isSession = run.type === SESSION_WORKFLOW;
    if (isSession && run.workflowId !== id) await holdings.addDelegate(run.workflowId);
    if (isSession) await holdings.addRuns([run]);
    else holdings.runs.set(run.runId, run);
  }
}

export async function startingWith(endpoint: Endpoint, prefixes: readonly string[]): Promise<Execution[]> {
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
