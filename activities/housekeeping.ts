import { getClient } from '@temporalio/activity';
import type { WorkflowExecutionDescription } from '@temporalio/client';
import { sealedLength, type SegmentLink, type SegmentOwner } from '../src/session/log/segment-links.js';
import type { Receipts } from '../src/session/state/receipts.js';
import { describeWorkflow } from '../src/store/executions.js';
import { hasIncarnationEnded } from '../src/store/incarnation.js';
import { readRecords } from '../src/store/log-reader.js';
import { sealRecords } from '../src/store/log-writer.js';
import * as index from '../src/store/receipt-index.js';
import { ownLog, type Host } from './host.js';

const DESCRIBE_MS = 20_000;

export interface SealInput {
  readonly nonce: string;
  readonly sealed: readonly SegmentLink[];
  readonly to: number;
}

/** Moves the tail of the log, up to `to`, into segments. It runs no user code, so any build may do it. */
export function seal(host: Host, { nonce, sealed, to }: SealInput): Promise<readonly SegmentLink[]> {
  const log = ownLog(host, nonce);
  return sealRecords(log.segments, sealed, readRecords(log, sealedLength(sealed), to));
}

/** Adds receipts to the session's index, and gives the new index. */
export function sealReceipts(
  host: Host,
  input: { readonly nonce: string; readonly index?: string; readonly receipts: Receipts },
): Promise<string> {
  return index.sealReceipts(ownLog(host, input.nonce).segments, input.index, input.receipts);
}

export function findReceipts(
  host: Host,
  input: { readonly nonce: string; readonly index: string; readonly keys: readonly string[] },
): Promise<Receipts> {
  return index.findReceipts(ownLog(host, input.nonce).segments, input.index, input.keys);
}

/** Reopens the segments of this session that were terminated or cancelled, and gives their number. */
export function keepSegments(host: Host, { nonce }: { readonly nonce: string }): Promise<number> {
  return ownLog(host, nonce).segments.reopenClosed();
}

export function describe(session: string): Promise<WorkflowExecutionDescription | undefined> {
  return describeWorkflow({ client: getClient(), timeoutMs: DESCRIBE_MS }, session);
}

export function isOwnerGone({ session, nonce }: SegmentOwner): Promise<boolean> {
  return hasIncarnationEnded({ client: getClient(), timeoutMs: DESCRIBE_MS }, session, nonce);
}
