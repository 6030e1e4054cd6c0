// A log cannot be rewritten, and what tools have done cannot be undone. So when a user edits a message, or asks for another
// answer, the session gets a new message that says so.

import { findLast } from '../../client/read/log-search.js';
import type { Status } from '../../client/read/status.js';
import type { Session } from '../../client/session.js';
import { hasCode } from '../../client/transport/failures.js';
import type { Content } from '../../messages/values.js';
import { shortDigest } from '../../session/frozen/ids.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { HttpError, isNotFound } from '../errors.js';
import { partsOf } from '../public-view.js';
import type { Admitted, Visit } from '../visit.js';
import type { Said } from './request.js';

// Neither quotes the old text, which a check may have refused or an operator erased.
const EDITED = 'I have edited an earlier message. Whatever has already been done still stands. The message now reads:';
const AGAIN = 'Please answer this message of mine afresh. Whatever has already been done still stands.';
const LINK_REFUSAL = 'Invalid message: a new message must hold its files as base64 data URLs, and not as links.';

function textOf(parts: readonly Content[]): string {
  return parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n');
}

function contentOf(parts: readonly Content[]): string | readonly Content[] {
  return parts.length === 1 && parts[0]?.type === 'text' ? parts[0].text : parts;
}

function noted(note: string, parts: readonly Content[]): Content[] {
  const files = parts.filter(({ type }) => type !== 'text');
  return [...files, { type: 'text', text: `${note}\n\n${textOf(parts)}`.trimEnd() }];
}

/** True if the session may have a message with this id. It spares a new message the search through the whole log. */
export function mayHave(session: Session, id: string): Promise<boolean> {
  return session.replyIfAny(id).then(
    () => true,
    (error: unknown) => {
      if (isNotFound(error)) return false;
      throw error;
    },
  );
}

/** Continues the exchange of this message if it is the latest and has failed. Gives true if it did. */
export async function resumeIfFailed({ session, grant }: Admitted, status: Status, id: string): Promise<boolean> {
  if (status.state !== 'idle' || status.lastReply?.outcome !== 'failed') return false;
  const reply = await findLast(session, status.length, ({ type }) => type === 'reply');
  const exchange = await findLast(session, status.length, ({ type }) => type === 'exchange');
  const ids = [...(reply?.type === 'reply' ? reply.ids : []), exchange?.type === 'exchange' && exchange.id];
  if (ids.includes(id)) await session.resume({ actor: grant.actor });
  return ids.includes(id);
}

/** Gives a session what a page has posted, unless it is a repeat. Returns the id of the message whose answer to show. */
export async function deliver(
  visit: Visit,
  admitted: Admitted,
  { id, parts, hasLinks, isRetry }: Said,
): Promise<string> {
  const { session, grant } = admitted;
  const send = async (as: string, content: readonly Content[]): Promise<string> =>
    (await session.send(contentOf(content), { id: as, actor: grant.actor, watch: true })).id;

  const prefix = `redo-${shortDigest(id)}-`;
  const isVersion = (entry: LogEntry): boolean =>
    entry.type === 'message' && (entry.id === id || entry.id.startsWith(prefix));
  const status = (await mayHave(session, id)) ? await session.status() : undefined;
  const newest = status && (await findLast(session, status.length, isVersion));
  if (!status || newest?.type !== 'message') {
    if (hasLinks) throw new HttpError(400, 'invalid_input', LINK_REFUSAL);
    return send(id, parts);
  }
  const redo = async (content: readonly Content[]): Promise<string> => {
    await interruptDropped(visit, session, status, newest.offset);
    // Two posts of one redo come to the same id, and so are one message.
    return send(`${prefix}${newest.offset}`, content);
  };

  if (isRetry) {
    const isUnfinished = (await resumeIfFailed(admitted, status, newest.id)) || !(await session.replyIfAny(newest.id));
    return isUnfinished ? newest.id : redo(noted(AGAIN, [{ type: 'text', text: textOf(parts) }]));
  }

  const posted = newest.id === id ? parts : noted(EDITED, parts);
  const isRepeat = hasLinks
    ? textOf(posted) === textOf(partsOf(newest.message))
    : await send(newest.id, posted).then(Boolean, (error: unknown) => {
        if (hasCode(error, 'conflict')) return false;
        throw error;
      });
  return isRepeat ? newest.id : redo(noted(EDITED, parts));
}

/**
 * The page has dropped all that followed the message at `offset`, so nobody would see a request that is made there. This
 * ends the running exchange if it is that message's or a later one's, and if the user may interrupt.
 */
async function interruptDropped(visit: Visit, session: Session, status: Status, offset: number): Promise<void> {
  const { exchange: id, length } = status;
  if (id === undefined) return;
  const opening = await findLast(session, length, (entry) => entry.type === 'message' && entry.id === id);
  if (!opening || opening.offset < offset) return;
  const admitted = await visit.admit('interrupt', session.id).catch((error: unknown) => {
    if (error instanceof HttpError) return undefined;
    throw error;
  });
  await admitted?.session.interrupt({ id, actor: admitted.grant.actor, reason: 'The user took the message back.' });
}
