import type { Session } from '../client/session.js';
import type { Reply } from '../session/log/entries.js';
import { LongloopError } from '../session/errors.js';
import type { LogEntry } from '../session/log/log-entry.js';
import type { Attendant } from './attendant.js';
import { EXIT, explain, type ExitCode } from './exit.js';
import { LiveView } from './render/live-view.js';
import { lastEntry } from '../client/read/log-search.js';
import { attributionOf } from './options.js';
import { whenAborted } from './signals.js';
import { note, outputClosed, print, printJson } from './render/terminal.js';
import { outcomeText } from './render/wording.js';

interface Following {
  readonly session: Session;
  readonly attendant: Attendant;
  /** What goes to stdout: the text as it arrives, the reply's text alone, or the reply as JSON. */
  readonly output: 'stream' | 'text' | 'json';
  /** Stops the command from following. The exchange goes on. */
  readonly signal: AbortSignal;
  /** Interrupts the exchange, and withdraws any question. */
  readonly interrupted?: AbortSignal;
}

/** How the following ended. Without a reply, the exchange is still open. */
export interface Followed {
  readonly code: ExitCode;
  readonly reply?: Reply;
  /** The offset that follows the reply's entry. */
  readonly end?: number;
}

const QUEUED = 'Your message is stored, and waits behind an earlier one. Do not send it again.';

/** After an entry of one of these types, the session may need a person. */
export const HOLD_UPS: LogEntry['type'][] = ['approval_requested', 'waiting', 'held', 'blocked', 'delegate_report'];

/** Where to start following, and the id whose reply ends it. Without an id, the next reply does. */
export interface Opening {
  readonly offset: number;
  readonly id?: string;
}

/** Finds a message. Without `id`, it finds whatever opened the latest exchange: a message, a wake or a `resume`. */
export async function openingOf(session: Session, id?: string): Promise<Opening> {
  const idOf = (entry: LogEntry): string | undefined =>
    entry.type === 'message' ? entry.id : entry.type === 'late_result' ? entry.wait : undefined;
  const entry = await lastEntry(session, (each) =>
    id === undefined ? idOf(each) !== undefined || each.type === 'resumed' : idOf(each) === id,
  );
  if (entry) return { offset: entry.offset, id: idOf(entry) };
  throw new LongloopError('invalid_input', `The session "${session.id}" has no message yet. Give one.`);
}

/** Shows an exchange from its opening until its reply. */
export async function followExchange(following: Following, opening: Opening): Promise<Followed> {
  const { session, attendant, output, interrupted } = following;
  const left = new AbortController();
  const signal = AbortSignal.any([following.signal, outputClosed, left.signal]);
  const awaited = opening.id;
  if (interrupted) {
    whenAborted(interrupted)
      .then(() => interruptOrLeave(session, awaited, left))
      .catch((error: unknown) => {
        note(explain(error).message, 'red');
      });
  }

  const view = new LiveView(output === 'stream');
  // The status is acted on only once the view has caught up with it, so that a question follows the call it is about.
  let lookAt: number | undefined = opening.offset;
  for await (const event of session.watch({ from: opening.offset, signal })) {
    view.show(event);
    if (event.type !== 'entry') continue;
    const { entry } = event;
    if (entry.type === 'reply' && (awaited === undefined || entry.ids.includes(awaited))) {
      // If the failed exchange has been resumed since, another reply will follow.
      if (entry.outcome === 'failed' && (await wasResumed(session, entry.offset))) continue;
      const { type, offset, time, ids, ...reply } = entry;
      const whole = reply.truncated && awaited ? await session.reply(awaited) : { id: ids[0] ?? '', ...reply };
      return { ...report({ ...whole, id: awaited ?? whole.id }, output), end: offset + 1 };
    }
    if (HOLD_UPS.includes(entry.type)) lookAt ??= entry.offset;
    if (lookAt === undefined || entry.offset < lookAt) continue;

    const status = await session.status();
    lookAt = status.length - 1 > entry.offset ? status.length - 1 : undefined;
    if (lookAt !== undefined) continue;
    const code = await attendant.attend(status, AbortSignal.any([signal, ...(interrupted ? [interrupted] : [])]));
    if (code === undefined) continue;
    if (code === EXIT.waiting && status.queued > 0 && status.exchange !== awaited) note(QUEUED);
    if (output === 'json') {
      const { state, pending, drift } = await session.status();
      printJson({ id: awaited, state, pending, drift });
    }
    return { code };
  }
  outputClosed.throwIfAborted();
  view.endLine();
  if (signal.aborted) return { code: EXIT.interrupted };
  throw new LongloopError('session_closed', `The session "${session.id}" ended before it replied.`);
}

/** Interrupts only this message's exchange. If the message is still queued, the command leaves instead. */
async function interruptOrLeave(session: Session, id: string | undefined, left: AbortController): Promise<void> {
  const { interrupted } = await session.interrupt({ id, ...attributionOf() });
  if (interrupted || (await session.status()).queued === 0) return;
  note(`Nothing was interrupted. ${QUEUED}`);
  left.abort();
}

async function wasResumed(session: Session, replyOffset: number): Promise<boolean> {
  for await (const { type } of session.log({ from: replyOffset + 1 })) {
    if (type === 'resumed' || type === 'exchange') return type === 'resumed';
  }
  return false;
}

function report(reply: Reply, output: Following['output']): Followed {
  if (output === 'json') printJson(reply);
  if (output === 'text' && reply.text !== '') print(reply.text);
  if (reply.outcome === 'answered') return { code: EXIT.ok, reply };
  note(outcomeText(reply), reply.outcome === 'failed' ? 'red' : 'yellow');
  return { code: EXIT.failed, reply };
}
