import type { Usage } from '../../messages/values.js';
import type { LogEntry } from '../../session/log/log-entry.js';

export type EntryOf<Type extends LogEntry['type']> = Extract<LogEntry, { type: Type }>;

/** Why a session will not go on by itself. */
export type Halt = 'blocked' | 'closed';

/** One call of a turn, with the entries that are about it. */
export interface Call {
  readonly name: string;
  readonly arguments: string;
  readonly began: number;
  readonly events: LogEntry[];
  result?: EntryOf<'result'>;
  delegate?: string;
  /** What its delegate has used. */
  usage?: Usage;
  readonly halt?: Halt;
}

/** One line of the conversation. `began` is when the work that made the entry began. */
export interface Row {
  readonly entry: LogEntry;
  readonly began: number;
  readonly calls: Call[];
  /** Of a message that the model has not read. It is `dropped` if a close or a fork means that it never will. */
  readonly unread?: 'queued' | 'dropped';
}

/** These arrive from outside while the session works, so they do not mark the start of a model call. */
const ARRIVALS: readonly LogEntry['type'][] = [
  'message',
  'notified',
  'late_result',
  'mode',
  'signal_refused',
  'stopping',
  'spent',
  'checked',
];

/** Arranges entries for reading: a call's entries under its turn, and a message where the model read it. */
export function rowsOf(entries: readonly LogEntry[], halt?: Halt): Row[] {
  const rows: Row[] = [];
  const queued = new Map<string, Row>();
  const byRequest = new Map<string, Call>();
  let calls: Call[] | undefined;
  let began = entries[0]?.time ?? 0;

  for (const entry of entries) {
    const row: Row = { entry, began, calls: [] };
    if (!ARRIVALS.includes(entry.type)) began = entry.time;
    const index = 'call' in entry ? entry.call : undefined;
    const id = 'id' in entry ? entry.id : undefined;
    const call = index === undefined ? byRequest.get(id ?? '') : calls?.[index];

    if (entry.type === 'message') {
      queued.set(entry.id, row);
    } else if (entry.type === 'taken') {
      const message = queued.get(entry.id);
      if (message) rows.push(message);
      queued.delete(entry.id);
    } else if (entry.type === 'reply') {
      for (const [key, message] of queued) {
        if (entry.ids.includes(key) && queued.delete(key)) rows.push({ ...message, unread: 'dropped' });
      }
      rows.push(row);
    } else if (entry.type === 'turn') {
      calls = entry.turn.calls.map((made) => ({
        name: made.name,
        arguments: made.arguments,
        began: entry.time,
        events: [],
        halt,
      }));
      rows.push({ ...row, calls });
    } else if (call && !call.result) {
      if (entry.type === 'result') call.result = entry;
      else call.events.push(entry);
      if (entry.type === 'delegated') call.delegate = entry.session;
      if (entry.type === 'delegate_report') call.usage = entry.usage;
      const ids = entry.type === 'delegate_report' ? entry.pending.map((request) => request.id) : id ? [id] : [];
      for (const request of ids) byRequest.set(request, call);
    } else if (calls || index === undefined) {
      // Otherwise the entry is about a turn that lies before the window.
      rows.push(row);
    }
  }
  const unread = halt === 'closed' ? 'dropped' : 'queued';
  return [...rows, ...[...queued.values()].map((row): Row => ({ ...row, unread }))];
}
