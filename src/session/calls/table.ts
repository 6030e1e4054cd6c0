import type { Usage } from '../../messages/values.js';
import { attemptKey } from '../frozen/ids.js';
import type { Pending, Position, ResultStatus } from '../log/entries.js';
import type { WaitRequest } from '../log/wait-entries.js';
import { present } from '../present.js';
import type { Drift } from '../state/pin.js';
import type { ModelUsage } from '../state/spending.js';
import { traceRefOf, type Opening, type TraceRef } from '../views/trace.js';

// The table of a session's open calls. A call is one row, which is in one phase, and leaves the table with its result.

/** The turn whose calls are open. */
export interface Step {
  readonly turn: Position;
  readonly key: string;
  readonly mode: string | null;
  /** The turn is held in segments, and the calls' arguments here are previews. */
  readonly truncated?: true;
  /** The exchange's calls before this step. */
  readonly callsBefore: number;
}

/** Where a call was made: its turn, that turn's key and mode, and its index there. */
export interface Place extends Omit<Step, 'callsBefore'> {
  readonly call: number;
  readonly trace?: TraceRef;
}

export type Request = Omit<Pending, 'tool' | 'arguments' | 'turn' | 'call'>;

export interface OpenWait extends Pick<WaitRequest, 'kind' | 'event' | 'at' | 'question' | 'choices'> {
  readonly id: string;
  readonly since: number;
  /** The entry that has the rest of it. */
  readonly entry: Position;
  /** The name of the workflow or the activity. */
  readonly type?: string;
  /** When it ends by itself, and whether that is its time or its timeout. */
  readonly end?: { readonly at: number; readonly cause: 'time' | 'timeout' };
  /** The tool had an `onWake` when the wait began. */
  readonly wakes?: true;
}

/** The wait that ended last, which the call's next attempt hands to `onWake`. */
export interface PastWait {
  /** How many of the call's waits have ended. */
  readonly count: number;
  readonly began: Position;
  readonly ended: Position;
}

/** What a delegate last reported. */
export interface Delegation {
  readonly session: string;
  readonly since: number;
  pending: readonly Pending[];
  drift?: Drift;
  usage: Usage;
  byModel?: readonly ModelUsage[];
  dismissed?: true;
}

export type Phase =
  /** It is to be screened or run, or that is in flight. */
  | { readonly phase: 'ready' }
  /** A person must approve it. */
  | { readonly phase: 'asking'; readonly request: Request }
  /** Its outcome is unknown, and an operator must settle it. `ofWork` means that the doubt is about what it waited for. */
  | { readonly phase: 'held'; readonly request: Request; readonly ofWork?: true }
  /** An attempt from an earlier run may still be running. It is given up at this time. */
  | { readonly phase: 'detached'; readonly until: number }
  | { readonly phase: 'waiting'; readonly wait: OpenWait }
  /**
   * Its wait has ended, and no `onWake` is known to make its result. `ending` is the start of that result, for a call that
   * must end before a worker has made it. A `quiet` result starts no exchange.
   */
  | {
      readonly phase: 'woken';
      readonly ending?: { readonly status: ResultStatus; readonly text: string };
      readonly quiet?: true;
    }
  | { readonly phase: 'delegated'; readonly delegation: Delegation }
  /** It has ended, and the result in this entry waits for the result checks. */
  | { readonly phase: 'checking'; readonly entry: Position; readonly status: ResultStatus; readonly quiet?: true };

export type Consent =
  /** The tool's predicate let the call pass, under this pin and with the loop's state as it then was. */
  | { readonly kind: 'waived'; readonly fingerprint: string; readonly valuesAt?: string }
  /** A person was asked under this `approvalBasis`. `shown` has the parsed input; `withdrawn` is a request that is void. */
  | {
      readonly kind: 'asked';
      readonly basis: string;
      /** The id of the request. It is not known of one that an earlier release made. */
      readonly request?: string;
      readonly shown?: Position;
      readonly withdrawn?: string;
      /** The files and the instance that it is for. */
      readonly snapshot?: string;
      readonly replacements?: number;
    };

/** What a call keeps from one phase to the next. */
export interface CallFacts {
  /** Stands for it in entries: its index in the current step, or in the background, the negated offset of its wait. */
  readonly ref: number;
  /** Only in the background. The others are in the current step. */
  readonly place?: Place;
  readonly id: string;
  readonly tool: string;
  readonly arguments: string;
  readonly signature: string;
  /** The decision that replaced the model's arguments. */
  readonly edit?: Position;
  /** How many requests and waits it has had, from which the next one's id is made. */
  readonly requests: number;
  readonly consent?: Consent;
  /** An earlier attempt may have had its effect. `rerun` means that an operator wants another all the same. */
  readonly doubt?: 'lost' | 'rerun';
  /** The id of the wait that ended last. */
  readonly lastWait?: string;
  readonly wake?: PastWait;
}

export type Call = CallFacts & Phase;
export type CallIn<Name extends Phase['phase']> = Extract<Call, { phase: Name }>;

/** The part of a session's state that the table needs. */
interface Table {
  calls: Call[];
  readonly exchange?: { readonly step?: Step; readonly opening?: Opening; readonly ending?: unknown };
  readonly closing?: unknown;
}

export function isBackground({ ref }: Pick<Call, 'ref'>): boolean {
  return ref < 0;
}

export function callAt({ calls }: Table, ref: number): Call {
  return present(
    calls.find((call) => call.ref === ref),
    `call ${ref}`,
  );
}

export function callsIn<Name extends Phase['phase']>({ calls }: Table, phase: Name): CallIn<Name>[] {
  return calls.filter((call): call is CallIn<Name> => call.phase === phase);
}

export function factsOf(call: CallFacts): CallFacts {
  const { ref, place, id, tool, signature, edit, requests, consent, doubt, lastWait, wake } = call;
  return { ref, place, id, tool, arguments: call.arguments, signature, edit, requests, consent, doubt, lastWait, wake };
}

/** Puts a call in another phase. The fields of the phase that it leaves are dropped. */
export function moveCall({ calls }: Table, call: Call, next: Phase & Partial<CallFacts>): void {
  calls[calls.indexOf(call)] = { ...factsOf(call), ...next };
}

/** What the call asks of a person, if it does. */
export function requestOf(call: Call): Request | undefined {
  if (call.phase === 'asking' || call.phase === 'held') return call.request;
  if (call.phase !== 'waiting' || call.wait.kind !== 'question') return undefined;
  const { id, kind, question, choices, since, end } = call.wait;
  return { id, kind, question, choices, since, expiresAt: end?.at };
}

export function callWithRequest({ calls }: Table, id: string): Call | undefined {
  return calls.find((call) => requestOf(call)?.id === id);
}

/** The call to the delegate that a request came from. */
export function delegateWithRequest(table: Table, id: string): CallIn<'delegated'> | undefined {
  return callsIn(table, 'delegated').find(({ delegation }) => delegation.pending.some((request) => request.id === id));
}

export function placeOf({ exchange }: Table, { place, ref }: Call): Place {
  if (place) return place;
  const { turn, key, mode, truncated } = present(exchange?.step, 'step');
  return { turn, key, mode, truncated, call: ref, trace: traceRefOf(exchange?.opening) };
}

/** The key of the call's run, or of its wake once a wait has ended. */
export function idempotencyKeyOf(table: Table, call: Call): string {
  const place = placeOf(table, call);
  return attemptKey(place, place.call, call.wake?.count);
}

/** True if the call must get its result now: its exchange is ending, or if it is in the background, its session. */
export function isEnding({ closing, exchange }: Table, call: Pick<Call, 'ref'>): boolean {
  return (isBackground(call) ? closing : exchange?.ending) !== undefined;
}

/** What is remembered of a call whose wait for a workflow or an activity was cut short, in case the result still comes. */
export interface GivenUpWork extends Pick<CallFacts, 'tool' | 'id' | 'edit' | 'wake'> {
  readonly place: Place;
  /** The entry that began the wait. It is not known of work that 0.2.0 gave up. */
  readonly began?: Position;
}

export function givenUpWork(table: Table, call: Call, began?: Position): GivenUpWork {
  const { tool, id, edit, wake } = call;
  return { tool, id, edit, wake, place: placeOf(table, call), began };
}
