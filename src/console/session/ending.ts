import type { Details } from '../../http/operator-routes.js';
import { OWN_ACTOR } from '../../session/frozen/texts.js';
import type { Pending } from '../../session/log/entries.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { readDetails, readLog, unless } from '../lib/api.js';
import { describe } from './describe.js';
import type { EntryOf } from './rows.js';

const MOST_ENTRIES = 500;
const QUOTED_CHARACTERS = 300;
const ASKS: readonly LogEntry['type'][] = ['approval_requested', 'held', 'waiting'];
const ANSWERS: readonly LogEntry['type'][] = ['decision', 'answered', 'settled'];

export const BLOCKED = 'The session is blocked, so nothing will run until its change is adopted.';

export interface Request {
  readonly session: string;
  readonly pending: Pending;
  /** The session as it was when the request was last seen open. */
  readonly details: Details;
  readonly isGone?: boolean;
}

/** How a request ended, and what has become of its call. */
export interface Ending {
  readonly verdict: string;
  readonly isByPerson?: boolean;
  /** The decision, if it changed the call's arguments. */
  readonly edit?: EntryOf<'decision'>;
  readonly sequel?: string;
  /** The call has not ended, so the sequel will change. */
  readonly isOpen?: boolean;
}

/** True if drift blocks the very session that made the call. */
export function isBlocked({ drift }: Details, { delegate }: Pending): boolean {
  return drift !== undefined && drift.delegate === delegate;
}

function endsRequest(entry: LogEntry, { id, background }: Pending): boolean {
  if (entry.type === 'stopping') return !background;
  return entry.type === 'closing' || ('id' in entry && entry.id === id);
}

function resultText({ status, message }: EntryOf<'result'>, isSettled: boolean): string {
  const text = message.role === 'tool' ? message.content : '';
  const quoted = text.length > QUOTED_CHARACTERS ? `${text.slice(0, QUOTED_CHARACTERS)}…` : text;
  if (isSettled) return `Its result: ${quoted}`;
  if (status === 'ok') return 'The call ran, and succeeded.';
  if (status === 'failed') return `The call failed. ${quoted}`;
  // These begin with "Not run" or "Outcome unknown".
  return quoted;
}

function sequelOf(next: LogEntry, verdict: LogEntry): string {
  if (next.type === 'result') return resultText(next, verdict.type === 'settled' && !verdict.rerun);
  if (next.type === 'held') return 'The outcome of the call is unknown, so a newer card asks you to settle it.';
  if (next.type === 'waiting') return 'The call ran, and began to wait.';
  return 'This request no longer counts. A newer card asks about the same call again.';
}

function whyOpen(now: Details, pending: Pending): string {
  if (isBlocked(now, pending)) return BLOCKED;
  if (now.state === 'closed') return 'The session ended before the call had a result.';
  return now.stalledSince === undefined ? 'The call has not ended yet.' : 'No worker has taken the call yet.';
}

/** `own` is the session's log since the request, and `ofCall` that of the session which made the call, if it can be read. */
function endingOf(pending: Pending, now: Details, own: LogEntry[], ofCall?: LogEntry[]): Ending {
  const ends = [...own, ...(ofCall ?? [])].filter((entry) => endsRequest(entry, pending));
  const [entry] = ends.toSorted((a, b) => a.time - b.time);
  if (!entry)
    return { verdict: now.state === 'closed' ? 'The session was terminated' : 'This request is no longer open' };
  const next = ofCall?.find(
    (one) => 'call' in one && one.call === pending.call && [...ASKS, 'result'].includes(one.type),
  );
  const said = describe(entry, { result: next?.type === 'result' ? next : undefined })?.text;
  const ending = {
    verdict: said ?? 'The exchange ended before anyone had answered',
    isByPerson: ANSWERS.includes(entry.type) && 'actor' in entry && entry.actor !== OWN_ACTOR,
    edit: ends.filter((one) => one.type === 'decision').findLast((one) => one.arguments !== undefined),
  };
  const isDenied = entry.type === 'decision' && !entry.approved;
  if (isDenied || pending.kind === 'question' || pending.background || !ofCall) return ending;
  if (next) return { ...ending, sequel: sequelOf(next, entry) };
  return { ...ending, sequel: whyOpen(now, pending), isOpen: now.state !== 'closed' };
}

/** Reads the ending from the log, so that it is true whoever or whatever ended the request. */
export async function readEnding({ session, pending, details }: Request, signal: AbortSignal): Promise<Ending> {
  const read = (id: string, from: number): Promise<LogEntry[]> =>
    readLog(id, { from, to: from + MOST_ENTRIES }, signal);
  const now = await readDetails(session, signal).catch(unless(['not_found']));
  if (!now) return { verdict: 'The session was deleted' };
  const own = await read(session, details.length);
  if (pending.delegate === undefined) return endingOf(pending, now, own, own);
  const all = await read(pending.delegate, pending.turn).catch(unless(['not_found', 'forbidden', 'session_mismatch']));
  return endingOf(
    pending,
    now,
    own,
    all?.slice(all.findIndex((entry) => 'id' in entry && entry.id === pending.id) + 1),
  );
}
