import type { Effort, ModelKey } from '../../messages/inference.js';
import type { Json, JsonObject, Usage } from '../../messages/values.js';
import { callsIn, isBackground, isEnding, placeOf, requestOf } from '../calls/table.js';
import type { Pending, Reply } from '../log/entries.js';
import { modePolicy, type Drift, type Fingerprints } from '../state/pin.js';
import type { ModelUsage } from '../state/spending.js';
import { waitingMessages, type Pause, type SessionState } from '../state/state.js';
import type { WaitStatus } from '../log/wait-entries.js';
import { receiptOf, type Receipt } from '../state/receipts.js';

export const SESSION_STATES = ['idle', 'running', 'waiting', 'blocked', 'closed'] as const;

export interface LastReply {
  readonly outcome: Reply['outcome'];
  readonly code?: string;
}

export type Paused = Pick<Pause, 'since' | 'nextAt' | 'until' | 'error'>;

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
  /** What calls wait for, other than a person. */
  readonly waits: readonly WaitStatus[];
  readonly usage: Usage;
  /** That usage by model. It leaves out what no model is known for, such as what a session used under 0.1.0. */
  readonly usageByModel: readonly ModelUsage[];
  /** Set while the exchange waits out an outage: since when, when it tries next, when it gives up, and the last error. */
  readonly paused?: Paused;
  /** The id of the message that opened the exchange in progress. */
  readonly exchange?: string;
  /** The number of messages that wait their turn. */
  readonly queued: number;
  /** The number of entries in the log, which is the offset of the next. */
  readonly length: number;
  readonly labels: readonly string[];
  /** Set for a delegate: the session at the top, to which people write. */
  readonly root?: string;
  /** Set for a delegate: the session that started it. */
  readonly parent?: string;
  /** Set once the session's workspace has been set up. */
  readonly hasWorkspace?: true;
  /** As it was given at the start. */
  readonly context?: Json;
  /** The times of the first entry and of the last, in milliseconds since the epoch. */
  readonly startedAt?: number;
  readonly activeAt?: number;
  /** How the last exchange ended, with the code of its error if it failed. */
  readonly lastReply?: LastReply;
}

/** The requests of the session's own calls. */
export function ownPending(state: SessionState): Pending[] {
  return state.calls.flatMap((call) => {
    const request = requestOf(call);
    if (!request || isEnding(state, call)) return [];
    const { turn, call: index, truncated } = placeOf(state, call);
    const edit = call.edit ? { editAt: call.edit.offset } : { truncated };
    const background = isBackground(call) || undefined;
    return {
      ...request,
      tool: call.tool,
      arguments: call.arguments,
      turn: turn.offset,
      call: index,
      ...edit,
      background,
    };
  });
}

export function pendingOf(state: SessionState): Pending[] {
  const delegated = state.exchange?.ending ? [] : callsIn(state, 'delegated');
  return [...ownPending(state), ...delegated.flatMap(({ delegation }) => delegation.pending)];
}

export function driftOf(state: SessionState): Drift | undefined {
  return (
    state.blocked?.drift ?? callsIn(state, 'delegated').find(({ delegation }) => delegation.drift)?.delegation.drift
  );
}

/** Questions are left out, since a status lists them as pending requests. */
function waitsOf(state: SessionState): WaitStatus[] {
  return callsIn(state, 'waiting').flatMap((call) => {
    const { id, kind, since, end, event, type } = call.wait;
    const background = isBackground(call) || undefined;
    return kind === 'question' ? [] : { id, kind, tool: call.tool, since, until: end?.at, event, type, background };
  });
}

/** The receipt by which a reply is found: that of a message, or else of the background call whose wait had this id. */
export function replyReceipt(state: SessionState, id: string): Receipt | undefined {
  return receiptOf(state, 'message', id) ?? receiptOf(state, 'outcome', id);
}

/** The reply at this offset, if it is among the latest. */
export function recentReply(
  { recentReplies }: SessionState,
  id: string,
  offset: number | undefined,
): Reply<Json> | undefined {
  const recent = recentReplies.find((reply) => reply.offset === offset);
  return recent && { id, ...recent.reply };
}

/** The state that the session's tools keep, with its defaults. */
export function valuesOf({ settings, values }: SessionState): JsonObject {
  return { ...settings?.stateDefaults, ...values };
}

export function stateName(state: SessionState): Status['state'] {
  const busy = state.exchange !== undefined || state.queue.length > 0;
  if (state.closing) return busy || state.calls.length > 0 ? 'running' : 'closed';
  if (driftOf(state)) return 'blocked';
  if (pendingOf(state).length > 0) return 'waiting';
  return busy || state.compactionAsked ? 'running' : 'idle';
}

export function activityOf(state: SessionState): Pick<Status, 'startedAt' | 'activeAt' | 'lastReply'> {
  const last = state.recentReplies.at(-1)?.reply;
  return {
    startedAt: state.startedAt,
    activeAt: state.length > 0 ? state.time : undefined,
    lastReply: last && { outcome: last.outcome, code: last.error?.code },
  };
}

export function pausedOf({ exchange }: SessionState): Paused | undefined {
  if (!exchange?.pause || exchange.ending) return undefined;
  const { since, nextAt, until, error } = exchange.pause;
  return { since, nextAt: Math.min(nextAt, until), until, error };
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
    waits: waitsOf(state),
    usage: state.usage,
    usageByModel: state.usageByModel ?? [],
    paused: pausedOf(state),
    exchange: state.exchange?.id,
    queued: waitingMessages(state).length,
    length: state.length,
    labels: state.origin.labels ?? [],
    ...(state.origin.parent && { root: state.origin.parent.root, parent: state.origin.parent.session }),
    ...(state.workspace && { hasWorkspace: true }),
    context: state.origin.context,
    ...activityOf(state),
  };
}
