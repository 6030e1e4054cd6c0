import { z } from 'zod';
import type { Usage } from '../../messages/values.js';
import { callsIn } from '../calls/table.js';
import { upgradeNeeded } from '../errors.js';
import { contextDigest, shortDigest } from '../frozen/ids.js';
import { MEMO_TOOLS } from '../frozen/thresholds.js';
import { runtimeChoice } from '../protocol/inputs.js';
import { choiceOf } from '../state/pin.js';
import type { SessionState } from '../state/state.js';
import { activityOf, ownPending, pausedOf, pendingOf, SESSION_STATES, stateName } from './status.js';

export const MEMO_KEY = 'longloop';

const MEMO_REQUESTS = 16;

/** A value that a later release adds to a set is read as one that this release knows. */
const state = z.enum(SESSION_STATES).catch('running');
const outcome = z.enum(['answered', 'refused', 'limit', 'interrupted', 'failed']).catch('failed');

const usage = z
  .looseObject({ inputTokens: z.number(), outputTokens: z.number(), totalTokens: z.number() })
  .transform((counts): Usage => counts);

const memoValue = z.object({
  v: z.literal([1, 2]),
  nonce: z.string(),
  loop: z.string(),
  state,
  fingerprint: z.string(),
  runtime: z.object(runtimeChoice.shape).nullable().catch(null),
  /** Prefixes of the fingerprints that the session was pinned to before. */
  left: z.array(z.string()),
  /** The tools of the calls that wait for a person, delegates' too. */
  pending: z.array(z.string()),
  /** The tools of the session's own approval requests. */
  approvals: z.array(z.string()),
  parent: z.string().optional(),
  replies: z.number(),
  // 0.1.0 writes none of the fields below.
  labels: z.array(z.string()).optional(),
  requests: z
    .array(z.object({ id: z.string(), tool: z.string(), kind: z.string(), since: z.number().optional() }))
    .optional(),
  /** The tools of the session's own open waits. */
  waits: z.array(z.string()).optional(),
  startedAt: z.number().optional(),
  activeAt: z.number().optional(),
  lastReply: z.object({ outcome, code: z.string().optional() }).optional(),
  usage: usage.optional(),
  usageByModel: z
    .array(z.object({ provider: z.string(), name: z.string(), usage }))
    .readonly()
    .optional(),
  /** Since when the exchange has been waiting out an outage. */
  pausedSince: z.number().optional(),
  /** Set once a tool has changed the loop's own state. `plan` need not ask a session that has none. */
  hasState: z.boolean().optional(),
  /** A `contextMark`, which 0.2.0 does not write. */
  context: z.string().optional(),
  /** The id of its file store, so that a deletion can tell from a listing whether it has that store. */
  store: z.string().optional(),
});

/** What a list of workflows shows of a session, with no worker involved. */
export type Memo = z.infer<typeof memoValue>;

/** Undefined if the value is no session's memo. Throws `upgrade_needed` if a later release changed the format. */
export function readMemo(value: unknown): Memo | undefined {
  const version = (value as { v?: unknown } | null | undefined)?.v;
  if (typeof version === 'number' && version > 2) throw upgradeNeeded("The session's memo", version);
  return memoValue.safeParse(value).data;
}

/** Lets a listing compare a session's context, and does not show which sessions share one. */
export function contextMark(nonce: string, digest: string): string {
  return shortDigest(`${nonce}/${digest}`);
}

export function memoOf(state: SessionState): Memo {
  const tools = (calls: { tool: string }[]): string[] =>
    [...new Set(calls.map(({ tool }) => tool))].slice(0, MEMO_TOOLS);
  const pending = pendingOf(state);
  return {
    v: 2,
    nonce: state.origin.nonce,
    loop: state.origin.loop,
    state: stateName(state),
    fingerprint: state.pin?.fingerprints.restore ?? '',
    runtime: choiceOf(state.pin?.runtime ?? null),
    left: state.left,
    pending: tools(pending),
    approvals: tools(ownPending(state).filter(({ kind }) => kind === 'approval')),
    parent: state.origin.parent?.session,
    replies: state.replies,
    waits: tools(callsIn(state, 'waiting')),
    labels: [...(state.origin.labels ?? [])],
    requests: pending.slice(0, MEMO_REQUESTS).map(({ id, tool, kind, since }) => ({ id, tool, kind, since })),
    ...activityOf(state),
    usage: state.usage,
    usageByModel: state.usageByModel,
    pausedSince: pausedOf(state)?.since,
    hasState: state.values && true,
    context: contextMark(state.origin.nonce, contextDigest(state.origin.context)),
    store: state.store,
  };
}

/**
 * The memo is written again when this text changes. Each write is billed, so the times and the usage are left out of it
 * and ride along with other changes. Times may also differ on replay.
 */
export function memoTrigger(memo: Memo | undefined): string {
  if (!memo) return '';
  const { startedAt, activeAt, usage, usageByModel, pausedSince, hasState, requests, ...rest } = memo;
  return JSON.stringify([rest, requests?.map(({ id }) => id), pausedSince !== undefined]);
}
