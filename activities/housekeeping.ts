import { getClient } from '@temporalio/activity';
import { WorkflowNotFoundError, type WorkflowExecutionDescription } from '@temporalio/client';
import type { Json } from '../src/messages/values.js';
import type { Reply } from '../src/session/entries.js';
import { replyValue, type SegmentOwner } from '../src/session/protocol.js';
import { sealedLength, type SegmentLink } from '../src/session/segment-links.js';
import { MEMO_KEY, memoValue } from '../src/session/status.js';
import { readRecords } from '../src/store/log-reader.js';
import { sealRecords } from '../src/store/log-writer.js';
import { ownLog, type Host } from './host.js';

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

async function describe(session: string): Promise<WorkflowExecutionDescription | undefined> {
  try {
    return await getClient().workflow.getHandle(session).describe();
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return undefined;
    throw error;
  }
}

function isOpen({ status }: WorkflowExecutionDescription): boolean {
  return !['COMPLETED', 'FAILED', 'CANCELLED', 'TERMINATED', 'TIMED_OUT'].includes(status.name);
}

/** True only if the owner is known to be closed, deleted, or replaced by another session of its id. */
export async function isOwnerGone({ session, nonce }: SegmentOwner): Promise<boolean> {
  const owner = await describe(session);
  if (!owner || !isOpen(owner)) return true;
  const memo = memoValue.safeParse(owner.memo?.[MEMO_KEY]);
  return memo.success && memo.data.nonce !== nonce;
}

export type DelegateCheck =
  | { readonly kind: 'open' }
  | { readonly kind: 'replied'; readonly reply: Reply<Json> }
  | { readonly kind: 'lost'; readonly why: string };

/** Finds out what became of a delegate that has not reported its reply. */
export async function checkDelegate(session: string): Promise<DelegateCheck> {
  const delegate = await describe(session);
  if (!delegate) return { kind: 'lost', why: 'it was deleted' };
  if (isOpen(delegate)) return { kind: 'open' };
  if (delegate.status.name === 'COMPLETED') {
    const reply = replyValue.safeParse(await getClient().workflow.getHandle(session).result());
    if (reply.success) return { kind: 'replied', reply: reply.data };
  }
  return { kind: 'lost', why: `its workflow is ${delegate.status.name.toLowerCase().replace('_', ' ')}` };
}
