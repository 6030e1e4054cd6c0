import type { Effort, ModelKey } from '../../../src/messages/inference.js';
import type { Json, Usage } from '../../../src/messages/values.js';
import { callAt, callsWhere, delegations, isBackground, isEnding, placeOf } from './calls.js';
import type { Pending, Reply } from '../../../src/session/log/entries.js';
import { modePolicy, type Drift, type Fingerprints } from '../../../src/session/state/pin.js';
import { present } from '../../../src/session/present.js';
import type { ModelUsage } from '../../../src/session/state/spending.js';
import type { Pause, SessionState } from './state.js';
import type { WaitStatus } from '../../../src/session/log/wait-entries.js';
import { waitStatuses } from './waits.js';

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
  /** As it was given at the start. */
  readonly context?: Json;
  /** The times of the first entry and of the last, in milliseconds since the epoch. */
  readonly startedAt?: number;
  readonly activeAt?: number;
  /** How the last exchange ended, with the code of its error if it failed. */
  readonly lastReply?: LastReply;
}

export function ownPending(state: SessionState): Pending[] {
  return callsWhere(state, ({ request }) => request).map(([ref]) => requestOf(state, ref));
}

function requestOf(state: SessionState, ref: number): Pending {
  const { request, tool, arguments: text, edit } = callAt(state, ref);
  const { turn, call, truncated } = placeOf(state, ref);
  return {
    ...present(request, 'request'),
    tool,
    arguments: text,
    turn: turn.offset,
    call,
    truncated: edit ? undefined : truncated,
    ...(isBackground(ref) && { background: true }),
  };
}

export function pendingOf(state: SessionState): Pending[] {
  if (state.exchange?.ending)
    return callsWhere(state, ({ request }, ref) => request && !isEnding(state, ref)).map(([ref]) =>
      requestOf(state, ref),
    );
  return [...ownPending(state), ...delegations(state).flatMap(([, { pending }]) => pending)];
}

export function driftOf(state: SessionState): Drift | undefined {
  return state.blocked?.drift ?? delegations(state).find(([, { drift }]) => drift)?.[1].drift;
}

export function stateName(state: SessionState): Status['state'] {
  const busy = state.exchange !== undefined || state.queue.length > 0;
  if (state.closing) return busy || state.background?.length ? 'running' : 'closed';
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
    waits: waitStatuses(state),
    usage: state.usage,
    usageByModel: state.usageByModel ?? [],
    paused: pausedOf(state),
    exchange: state.exchange?.id,
    queued: state.queue.filter(({ id }) => id !== state.exchange?.id).length,
    length: state.length,
    labels: state.origin.labels ?? [],
    ...(state.origin.parent && { root: state.origin.parent.root }),
    context: state.origin.context,
    ...activityOf(state),
  };
}
