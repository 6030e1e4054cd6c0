import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  WorkflowNotFoundError,
  type WorkflowExecutionDescription,
  type WorkflowExecutionInfo,
} from '@temporalio/client';
import { MEMO_KEY, readMemo, type Memo } from '../session/views/memo.js';
import { Line } from './line.js';
import { askServer, isNotFound, type Server } from './server-calls.js';
import { Registry } from './sharing.js';

/** One run of a workflow, as it is listed or described. */
export type Execution = Omit<WorkflowExecutionInfo, 'raw'>;

const CLOSED = ['COMPLETED', 'FAILED', 'CANCELLED', 'TERMINATED', 'TIMED_OUT'];

/** True unless the workflow has ended for good. One that is paused, or that is rolling over, is open. */
export function isOpen({ status }: Pick<Execution, 'status'>): boolean {
  return !CLOSED.includes(status.name);
}

/** Gives a session's memo. It is undefined until a worker has seen the session, and for any other workflow. */
export function memoIn({ memo }: Pick<Execution, 'memo'>): Memo | undefined {
  return readMemo(memo?.[MEMO_KEY]);
}

/** Describes the current run of a workflow, or the given one. It is undefined if there is none. */
export async function describeWorkflow(
  server: Server,
  workflowId: string,
  runId?: string,
): Promise<WorkflowExecutionDescription | undefined> {
  try {
    return await askServer(server, () => server.client.workflow.getHandle(workflowId, runId).describe());
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

/** Asks the server to delete the current run of a workflow, or the given one, if it has it. */
export async function deleteWorkflow(server: Server, workflowId: string, runId?: string): Promise<void> {
  const { workflowService, options } = server.client;
  const request = { namespace: options.namespace, workflowExecution: { workflowId, runId } };
  await askServer(server, () => workflowService.deleteWorkflowExecution(request)).catch((error: unknown) => {
    if (!isNotFound(error)) throw error;
  });
}

export interface Search {
  /** A visibility query. It must hold no text from outside: such text goes in the other fields. */
  readonly query: string;
  readonly workflowId?: string;
  readonly taskQueue?: string;
}

/** The server's parser mangles quotes and backslashes however they are escaped, so we match such a value ourselves. */
function narrowing(attribute: string, value: string | undefined): string {
  return value === undefined || /['"\\]/.test(value) ? '' : ` AND ${attribute} = '${value}'`;
}

/** A place in a listing, from which several readers go on at their own pace. What all have passed is freed. */
interface Place {
  readonly workflow: WorkflowExecutionInfo;
  readonly next: () => Promise<Place | undefined>;
}

const unsent = new Registry<Promise<Place | undefined>>();

/**
 * Lists workflows as the SDK does, with a deadline on each page. A server allows few listings a second, so callers share
 * one that has not been sent yet. None gets an answer that is older than its call.
 */
export async function* listWorkflows(server: Server, search: Search): AsyncGenerator<WorkflowExecutionInfo> {
  const query = search.query + narrowing('WorkflowId', search.workflowId) + narrowing('TaskQueue', search.taskQueue);
  for (let place = await sharedListing(server, query); place; place = await place.next()) {
    const { workflow } = place;
    const { workflowId = workflow.workflowId, taskQueue = workflow.taskQueue } = search;
    if (workflow.workflowId === workflowId && workflow.taskQueue === taskQueue) yield workflow;
  }
}

function sharedListing(server: Server, query: string): Promise<Place | undefined> {
  const key = `${server.timeoutMs} ${query}`;
  const shared = unsent.find(server.client, key);
  if (shared) return shared;
  const send = (): Promise<Place | undefined> => {
    release();
    return listing(server, query);
  };
  const { value, release } = unsent.hold(server.client, key, async () => {
    await nextTurn();
    return Line.join(server, 'listings', send).finally(release);
  });
  return value;
}

function listing(server: Server, query: string): Promise<Place | undefined> {
  const seen = new Set<string>();
  let rest: AsyncIterator<WorkflowExecutionInfo, void> | undefined;
  const pull = async (): Promise<WorkflowExecutionInfo | undefined> => {
    const found = rest ?? server.client.workflow.list({ query })[Symbol.asyncIterator]();
    // The SDK's listing ends with its first failure, so another try must begin anew.
    rest = undefined;
    let next = await found.next();
    while (!next.done && seen.has(next.value.runId)) next = await found.next();
    rest = found;
    return next.done ? undefined : next.value;
  };
  const advance = async (): Promise<Place | undefined> => {
    const workflow = await askServer(server, pull);
    if (!workflow) return undefined;
    seen.add(workflow.runId);
    let following: Promise<Place | undefined> | undefined;
    return { workflow, next: () => (following ??= advance()) };
  };
  return advance();
}
