import { getClient } from '@temporalio/activity';
import type { WorkflowExecutionDescription } from '@temporalio/client';
import { textBody } from '../src/session/calls/call-rules.js';
import { delegateResult } from '../src/session/calls/delegate-rules.js';
import { DELEGATE_LOST } from '../src/session/frozen/texts.js';
import { decodeRecord } from '../src/session/log/log-entry.js';
import { MEMO_KEY, readMemo } from '../src/session/views/memo.js';
import type { DelegateCheck } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import { replyValue } from '../src/session/calls/reports.js';
import { sealedLength, type SegmentLink, type SegmentOwner } from '../src/session/log/segment-links.js';
import { describeWorkflow, isOpen, memoIn } from '../src/store/executions.js';
import { readRecord, readRecords } from '../src/store/log-reader.js';
import { sealRecords } from '../src/store/log-writer.js';
import { logOf, ownLog, statusOfRun, type Host } from './host.js';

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

/** Reopens the segments of this session that were terminated or cancelled, and gives their number. */
export function keepSegments(host: Host, { nonce }: { readonly nonce: string }): Promise<number> {
  return ownLog(host, nonce).segments.reopenClosed();
}

function describe(session: string): Promise<WorkflowExecutionDescription | undefined> {
  return describeWorkflow({ client: getClient(), timeoutMs: DESCRIBE_MS }, session);
}

/** True only if the owner is known to be closed, deleted, or replaced by another session of its id. */
export async function isOwnerGone({ session, nonce }: SegmentOwner): Promise<boolean> {
  const owner = await describe(session);
  if (!owner || !isOpen(owner)) return true;
  const memo = memoIn(owner);
  return memo !== undefined && memo.nonce !== nonce;
}

export interface DelegateInput {
  readonly session: string;
  /** The parent's. */
  readonly nonce: string;
  readonly callId: string;
}

/** Finds out what became of a delegate, and brings its whole answer into the parent's log. */
export async function checkDelegate(host: Host, { session, nonce, callId }: DelegateInput): Promise<DelegateCheck> {
  const delegate = await describe(session);
  if (!delegate) return { kind: 'lost', why: 'it was deleted' };
  if (isOpen(delegate)) return { kind: 'open' };
  const handle = getClient().workflow.getHandle(session);
  const reply = delegate.status.name === 'COMPLETED' ? replyValue.safeParse(await handle.result()).data : undefined;
  if (!reply) return withoutReply(delegate, callId);

  const text = reply.truncated ? await turnText(host, delegate, reply.truncated.turn) : reply.text;
  const { status, content } = delegateResult({ ...reply, text });
  const body = await ownLog(host, nonce).segments.store(textBody(callId, content), "The delegate's answer");
  return {
    kind: 'ended',
    usage: reply.usage,
    byModel: readMemo(delegate.memo?.[MEMO_KEY])?.usageByModel,
    result: { kind: 'result', status, body },
  };
}

/** A closed workflow still answers a query, so what it spent can be counted. Its memo may be a whole exchange behind. */
async function withoutReply(delegate: WorkflowExecutionDescription, callId: string): Promise<DelegateCheck> {
  const why = `its workflow is ${delegate.status.name.toLowerCase().replace('_', ' ')}`;
  const status = await statusOfRun(delegate).catch(() => undefined);
  if (!status) return { kind: 'lost', why };
  const body = { value: textBody(callId, DELEGATE_LOST(why)) };
  return {
    kind: 'ended',
    usage: status.usage,
    byModel: status.usageByModel,
    result: { kind: 'result', status: 'failed', body },
  };
}

async function turnText(host: Host, delegate: WorkflowExecutionDescription, offset: number): Promise<string> {
  const log = logOf(host, delegate, present(memoIn(delegate), 'memo').nonce);
  const entry = await decodeRecord(await readRecord(log, offset), log.segments.load);
  return present(entry.type === 'turn' ? entry.turn.text : undefined, `turn at ${offset}`);
}
