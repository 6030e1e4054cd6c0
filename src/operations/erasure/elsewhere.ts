import type { Payload } from '@temporalio/common';
import pMap from 'p-map';
import { familyPrefix, jobId, jobIdPrefix } from '../../session/frozen/ids.js';
import type { Eraser } from '../../session/log/erasure.js';
import { describeWorkflow } from '../../store/executions.js';
import { allEvents } from '../../store/history/events.js';
import { decodePayload } from '../../store/payloads.js';
import { isNotFound } from '../../store/server-calls.js';
import type { Address, Endpoint } from '../../client/transport/address.js';
import type { Holdings } from '../deletion/holdings.js';
import { AT_ONCE } from '../deletion/removal.js';
import { startingWith } from '../deletion/sweep.js';

/** A place that may still hold the text after an erasure. Later releases may add kinds. */
export type NotErased =
  /** A workflow of your own that a wait started. Its history holds the text, or cannot be decoded. */
  | { readonly kind: 'workflow'; readonly id: string }
  /** The session that this one was forked from, after the text had come. */
  | { readonly kind: 'session'; readonly id: string }
  /** An image or a binary file, which cannot be searched, and the offset of its entry. */
  | { readonly kind: 'file'; readonly name: string; readonly offset: number }
  /** A key of a scope in which the session has written. Someone else put the text there. */
  | { readonly kind: 'memory'; readonly scope: string; readonly key: string };

/** Searches the team's workflows that the session's waits have started. They are the team's records, so we leave them. */
export async function workflowsWithText(
  { endpoint, id: root }: Address,
  { waits }: Holdings,
  eraser: Eraser,
): Promise<NotErased[]> {
  // The listing adds those from before an earlier erasure, and the earlier runs of each.
  const listed = await startingWith(endpoint, [jobIdPrefix(familyPrefix('work', root))]);
  const runs = [...waits.map((work) => ({ workflowId: jobId(work), runId: undefined })), ...listed];
  const found = new Set<string>();
  const search = async ({ workflowId, runId }: { workflowId: string; runId?: string }): Promise<void> => {
    const run = await describeWorkflow(endpoint, workflowId, runId);
    if (!run) return;
    const events = await allEvents(endpoint, run).catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
    });
    if (await mayHold(endpoint, workflowId, events, eraser)) found.add(workflowId);
  };
  await pMap(runs, search, AT_ONCE);
  return [...found].sort().map((id) => ({ kind: 'workflow', id }));
}

async function mayHold(endpoint: Endpoint, workflowId: string, value: unknown, eraser: Eraser): Promise<boolean> {
  if (typeof value === 'string') return eraser.isIn(value);
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return false;
  if ('metadata' in value && 'data' in value) {
    const { client } = endpoint;
    const context = { type: 'workflow', namespace: client.options.namespace, workflowId } as const;
    const holds = (decoded: unknown): boolean =>
      eraser.isIn(
        ArrayBuffer.isView(decoded) ? new TextDecoder().decode(decoded as Uint8Array) : JSON.stringify([decoded]),
      );
    return decodePayload(client, value as Payload, context)
      .then(holds)
      .catch(() => true);
  }
  for (const part of Object.values(value)) if (await mayHold(endpoint, workflowId, part, eraser)) return true;
  return false;
}
