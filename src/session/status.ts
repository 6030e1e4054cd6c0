import { z } from 'zod';
import type { Effort, ModelKey } from '../messages/inference.js';
import { byteLength, head, safeText } from '../messages/text.js';
import type { Json, Usage } from '../messages/values.js';
import type { Pending, Reply } from './entries.js';
import { choiceOf, modePolicy, type Drift, type Fingerprints } from './pin.js';
import { runtimeChoice, type Report } from './protocol.js';
import { delegations, openCalls, receiptOf, type SessionState } from './state.js';

export const SESSION_STATES = ['idle', 'running', 'waiting', 'blocked', 'closed'] as const;

export interface Status {
  /** `waiting` means for a person: see `pending`. `blocked` means by drift. */
  readonly state: (typeof SESSION_STATES)[number];
  readonly loop: string;
  /** Null is the loop's base. */
  readonly mode: string | null;
  /** Null under a harness-managed runtime, and until the session is pinned. */
  readonly model: (ModelKey & { readonly effort?: Effort }) | null;
  /** Empty until the session is pinned. */
  readonly fingerprints: Fingerprints;
  readonly drift?: Drift;
  readonly pending: readonly Pending[];
  readonly usage: Usage;
  /** The id of the message that opened the exchange in progress. */
  readonly exchange?: string;
  /** The number of messages that wait their turn. */
  readonly queued: number;
  /** The number of entries in the log, which is the offset of the next. */
  readonly length: number;
}

function ownPending(state: SessionState): Pending[] {
  const step = state.exchange?.step;
  return openCalls(state).flatMap(([index, { request, tool, arguments: text }]) => {
    if (!request || !step) return [];
    return [{ ...request, tool, arguments: text, turn: step.turn.offset, call: index, truncated: step.truncated }];
  });
}

export function pendingOf(state: SessionState): Pending[] {
  if (state.exchange?.ending) return [];
  return [...ownPending(state), ...delegations(state).flatMap(([, { pending }]) => pending)];
}

export function driftOf(state: SessionState): Drift | undefined {
  return state.blocked?.drift ?? delegations(state).find(([, { drift }]) => drift)?.[1].drift;
}

function stateName(state: SessionState): Status['state'] {
  const busy = state.exchange !== undefined || state.queue.length > 0;
  if (state.closing) return busy ? 'running' : 'closed';
  if (driftOf(state)) return 'blocked';
  if (pendingOf(state).length > 0) return 'waiting';
  return busy || state.compactionAsked ? 'running' : 'idle';
}

export function statusOf(state: SessionState): Status {
  const model = state.pin && modePolicy(state.pin, state.mode)?.model;
  return {
    state: stateName(state),
    loop: state.origin.loop,
    mode: state.mode,
    model: model ? { provider: model.provider, name: model.name, effort: model.effort ?? undefined } : null,
    fingerprints: state.pin?.fingerprints ?? { definition: '', restore: '' },
    drift: state.closing ? undefined : driftOf(state),
    pending: pendingOf(state),
    usage: state.usage,
    exchange: state.exchange?.id,
    queued: state.queue.filter(({ id }) => id !== state.exchange?.id).length,
    length: state.length,
  };
}

export function recentReply(state: SessionState, id: string): Reply<Json> | undefined {
  const offset = receiptOf(state, id)?.[2];
  const recent = state.recentReplies.find((reply) => reply.offset === offset);
  return recent && { id, ...recent.reply };
}

/** The session's count of replies at which this message may have its own, at the earliest. */
export function replyDueAt({ replies, queue, exchange }: SessionState, id: string): number {
  const index = queue.findIndex((queued) => queued.id === id && !queued.steer && id !== exchange?.id);
  if (index < 0) return replies + 1;
  const ahead = queue.slice(0, index).filter((queued) => !queued.steer && queued.id !== exchange?.id);
  return replies + (exchange ? 1 : 0) + ahead.length + 1;
}

const REPORTED_PENDING = 16;
const REPORTED_ARGUMENT_BYTES = 16 * 1024;

/** A parent carries its delegates' reports through rollovers, so a report shows a bounded part of what is pending. */
export function reportOf(state: SessionState, session: string): Report {
  const shown = pendingOf(state).slice(0, REPORTED_PENDING);
  const share = Math.floor(REPORTED_ARGUMENT_BYTES / Math.max(1, shown.length));
  const pending = shown.map((item): Pending => ({
    delegate: session,
    ...item,
    ...(byteLength(item.arguments) > share && { arguments: head(item.arguments, share), truncated: true }),
  }));
  const drift = driftOf(state);
  return { session, pending, drift: drift && { delegate: session, ...drift }, usage: state.usage };
}

export const MEMO_KEY = 'longloop';

/** What a list of workflows shows of a session, with no worker involved. */
export const memoValue = z.object({
  v: z.literal(1),
  nonce: z.string(),
  loop: z.string(),
  state: z.enum(SESSION_STATES),
  fingerprint: z.string(),
  runtime: runtimeChoice.nullable(),
  left: z.array(z.string()),
  /** The tools of the calls that wait for a person, delegates' too. */
  pending: z.array(z.string()),
  /** The tools of the session's own approval requests. */
  approvals: z.array(z.string()),
  parent: z.string().optional(),
  /** Counts, which tell a caller that waits for a reply when to look again. */
  replies: z.number(),
  probes: z.number(),
});
export type Memo = z.infer<typeof memoValue>;

export function memoOf(state: SessionState, probes: number): Memo {
  const tools = (pending: Pending[]): string[] => [...new Set(pending.map(({ tool }) => tool))].slice(0, 32);
  return {
    v: 1,
    nonce: state.origin.nonce,
    loop: state.origin.loop,
    state: stateName(state),
    fingerprint: state.pin?.fingerprints.restore ?? '',
    runtime: choiceOf(state.pin?.runtime ?? null),
    left: state.left,
    pending: tools(pendingOf(state)),
    approvals: tools(ownPending(state).filter(({ kind }) => kind === 'approval')),
    parent: state.origin.parent?.session,
    replies: state.replies,
    probes,
  };
}

/** What the session waits for, in Markdown for Temporal's web UI. It holds names and never message text. */
export function detailsOf(state: SessionState): string {
  const code = (names: string[]): string =>
    [...new Set(names)].map((name) => `\`${name.replace(/[^\w.-]/g, '?')}\``).join(', ');
  const drift = driftOf(state);
  const pending = pendingOf(state);
  const waitingFor = (kind: Pending['kind']): string[] => pending.filter((p) => p.kind === kind).map((p) => p.tool);
  const working = openCalls(state).filter(([, { request }]) => !request);
  const lines: [label: string, names: string[]][] = [
    ['Blocked by a change to', drift?.changes.map(({ field }) => field) ?? []],
    ['Waiting for approval of', waitingFor('approval')],
    ['Waiting for an operator to settle', waitingFor('unknown_outcome')],
    ['Waiting for the result of', working.map(([, { tool }]) => tool)],
  ];
  const said = lines.filter(([, names]) => names.length > 0).map(([label, names]) => `${label} ${code(names)}.`);
  if (said.length > 0) return safeText(said.join('\n\n'));
  if (state.closing) return 'Closed.';
  return state.exchange || state.compactionAsked ? 'Waiting for the model.' : 'Waiting for a message.';
}
