import {
  WorkflowNotFoundError,
  type WorkflowExecutionDescription,
  type WorkflowExecutionInfo,
} from '@temporalio/client';
import { MEMO_KEY, readMemo, type Memo } from '../session/views/memo.js';
import { askServer, type Server } from './server-calls.js';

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

/** Lists workflows as the SDK does, with a deadline on each page. */
export async function* listWorkflows(server: Server, search: Search): AsyncGenerator<WorkflowExecutionInfo> {
  const query = search.query + narrowing('WorkflowId', search.workflowId) + narrowing('TaskQueue', search.taskQueue);
  const found = server.client.workflow.list({ query })[Symbol.asyncIterator]();
  for (;;) {
    const next = await askServer(server, () => found.next());
    if (next.done) return;
    const { workflowId = next.value.workflowId, taskQueue = next.value.taskQueue } = search;
    if (next.value.workflowId === workflowId && next.value.taskQueue === taskQueue) yield next.value;
  }
}
