import type { Pending, Reply } from '../session/log/entries.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { present } from '../session/present.js';
import { readRecord, type LogSource } from './log-reader.js';
import { entryOf, lostError } from './losses.js';

// The state holds only the start of a large reply or request. These make the whole of each, as people and hooks get it.

/** Reads one entry, which must be of this type. Rejects with `log_lost` if any of it is lost. */
export async function entryAt<Type extends LogEntry['type']>(
  log: LogSource,
  offset: number,
  type: Type,
): Promise<Extract<LogEntry, { type: Type }>> {
  const entry = await entryOf(await readRecord(log, offset), log.segments);
  if (entry.lost) throw lostError(entry.lost);
  return present(
    entry.type === type ? (entry as Extract<LogEntry, { type: Type }>) : undefined,
    `${type} at ${offset}`,
  );
}

/** The reply that an entry gives to the message with this id. */
export function replyIn({ type, time, offset, ids, ...reply }: LogEntry & { type: 'reply' }, id: string): Reply {
  return { id, ...reply };
}

export async function wholeReply(log: LogSource, { truncated, ...reply }: Reply): Promise<Reply> {
  const { turn, output, citations } = truncated
    ? await entryAt(log, truncated.turn, 'turn')
    : { ...reply, turn: reply };
  return JSON.parse(JSON.stringify({ ...reply, text: turn.text, output, citations })) as Reply;
}

/** `logOf` gives the log of the session that made the call: the given delegate's, or else the session's own. */
export async function wholeRequest(
  { truncated, inputAt, editAt, ...request }: Pending,
  logOf: (delegate: string | undefined) => Promise<LogSource>,
): Promise<Pending> {
  const lacksInput = inputAt !== undefined && request.input === undefined;
  if (!truncated && !lacksInput) return request;
  const log = await logOf(request.delegate);
  const wholeArguments = async (): Promise<string | undefined> =>
    editAt === undefined
      ? (await entryAt(log, request.turn, 'turn')).turn.calls[request.call]?.arguments
      : (await entryAt(log, editAt, 'decision')).arguments;
  return {
    ...request,
    ...(truncated && { arguments: present(await wholeArguments(), 'such call') }),
    ...(lacksInput && { input: (await entryAt(log, inputAt, 'approval_requested')).input }),
  };
}
