import type { WorkflowExecutionDescription, WorkflowHandle } from '@temporalio/client';
import { DEFAULT_HOUSEKEEPING } from '../../session/frozen/thresholds.js';
import { describeWorkflow } from '../../store/executions.js';
import { Segments } from '../../store/segments.js';
import type { Server } from '../../store/server-calls.js';
import type { FileStore } from '../../files/store.js';
import { SessionFiles } from '../../files/temporal.js';

/** What a `SessionClient` talks to. `timeoutMs` is how long a request waits for the server or for a worker. */
export interface Endpoint extends Server {
  readonly taskQueue: string;
  /** True if the workers write search attributes, so that the server can filter listings. */
  readonly searchAttributes: boolean;
  readonly files?: FileStore;
}

/** Where one session is. */
export interface Address {
  readonly endpoint: Endpoint;
  readonly id: string;
}

/** How long a caller that is already waiting goes without an answer. It leaves time to replace a worker or a server. */
export function patienceMs({ timeoutMs }: Endpoint): number {
  return 6 * timeoutMs;
}

export function handleOf({ endpoint, id }: Address): WorkflowHandle {
  return endpoint.client.workflow.getHandle(id);
}

/** Describes the session's current run. It is undefined if there is no such workflow. */
export function describe(
  { endpoint, id }: Address,
  timeoutMs = endpoint.timeoutMs,
): Promise<WorkflowExecutionDescription | undefined> {
  return describeWorkflow({ client: endpoint.client, timeoutMs }, id);
}

/** To write segments, give the session's own task queue, since its workers are the ones that will end them. */
export function segmentsAt({ endpoint, id }: Address, nonce: string, taskQueue = endpoint.taskQueue): Segments {
  return new Segments(endpoint.client, taskQueue, { session: id, nonce, checkMs: DEFAULT_HOUSEKEEPING.segmentCheckMs });
}

export function filesAt({ endpoint, id }: Address, nonce: string): SessionFiles {
  return new SessionFiles(endpoint.client, endpoint.files, { session: id, nonce });
}
