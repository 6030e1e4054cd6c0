import { toolResult, type Message, type ToolCall } from '../messages/values.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { isGap, LOST_MESSAGE, LOST_RESULT, type ReadEntry } from './losses.js';

const LOST_PART = '[Part of the conversation is lost here: the storage that held it is gone.]';

const ORPHAN_LEFT_OUT = '[An imported tool result is left out here, because its call is lost.]';

type Place = Pick<LogEntry, 'offset' | 'time'>;

/**
 * Turns a log that has lost entries, fed in order, into one whose conversation a provider accepts: each call has one
 * result, and each result has its call. A note marks each gap. A whole log passes through unchanged.
 */
export class Mender {
  /** The calls of the latest turn that have no result yet, by their index in the turn. */
  #open = new Map<number, ToolCall>();
  #isTurnImported = false;
  /** The offsets of the messages that have been read and not yet taken. */
  readonly #queued = new Set<number>();
  #inGap = false;
  readonly #isUnderCheck: (offset: number) => boolean;

  /** `isUnderCheck` says of an imported result that the reader may have it only as checks have left it. */
  constructor(isUnderCheck: (offset: number) => boolean = () => false) {
    this.#isUnderCheck = isUnderCheck;
  }

  *add(entry: ReadEntry): Generator<LogEntry> {
    const place = { offset: entry.offset, time: entry.time };
    const wasInGap = this.#inGap;
    this.#inGap = isGap(entry);
    if (this.#inGap) {
      yield* this.closeCalls(place, LOST_RESULT);
      if (!wasInGap) yield note(place, LOST_PART);
      return;
    }

    if (entry.type === 'message') this.#queued.add(entry.offset);
    if (entry.type === 'taken' && !this.#queued.delete(entry.message.offset)) {
      const message: Message = { role: 'user', text: LOST_MESSAGE };
      yield { ...place, offset: entry.message.offset, type: 'message', id: entry.id, steer: false, message };
    }
    if (entry.type === 'turn') this.#openCalls(entry.turn.calls, false);
    if (entry.type === 'imported' && 'turn' in entry.message) this.#openCalls(entry.message.turn.calls, true);
    yield entry.type === 'result' || entry.type === 'imported' ? this.#paired(entry) : entry;
  }

  /** Gives `content` as the result of each call that has none. */
  *closeCalls(place: Place, content: string): Generator<LogEntry> {
    for (const [call, { id, name }] of this.#open) {
      const message = toolResult(id, content);
      yield this.#isTurnImported
        ? { ...place, type: 'imported', message }
        : { ...place, type: 'result', call, tool: name, status: 'unknown', message };
    }
    this.#open.clear();
  }

  #openCalls(calls: readonly ToolCall[], isImported: boolean): void {
    this.#open = new Map(calls.entries());
    this.#isTurnImported = isImported;
  }

  /** A result whose call is lost becomes a note, since the model must still learn that the call ran. */
  #paired(entry: ReadEntry & { type: 'result' | 'imported' }): LogEntry {
    const { message } = entry;
    if (message.role !== 'tool') return entry;
    const index =
      entry.type === 'result' ? entry.call : [...this.#open].find(([, { id }]) => id === message.callId)?.[0];
    const call = this.#open.get(index ?? -1);
    // An imported result is stored unchecked, and neither checks nor their verdicts apply to a note.
    if (!call && entry.type === 'imported' && this.#isUnderCheck(entry.offset)) return note(entry, ORPHAN_LEFT_OUT);
    if (!call) return note(entry, `[A tool gave this result, and its call is lost.]\n${message.content}`);
    this.#open.delete(index ?? -1);
    return entry.lost ? { ...entry, message: toolResult(call.id, message.content) } : entry;
  }
}

function note({ offset, time }: Place, text: string): LogEntry {
  return { offset, time, type: 'note', kind: 'repair', text };
}
