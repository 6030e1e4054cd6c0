import { nextRequestId, notRun } from '../../session/calls/results.js';
import { placeOf, type Call } from '../../session/calls/table.js';
import { shortDigest } from '../../session/frozen/ids.js';
import type { Entry, LogRecord, TurnBody } from '../../session/log/entries.js';
import { ERASED } from '../../session/log/erasure.js';
import { keyOf, type Receipts } from '../../session/state/receipts.js';
import type { SessionState } from '../../session/state/state.js';

/** The state is carried through rollovers, so it names only this many of the ids whose contents were erased. */
const ERASED_IDS = 4_000;
const ARGUMENTS_ERASED = 'its arguments held a text that has been erased.';

/** Keeps track of what an erasure has changed in a log, and draws the consequences for the session that goes on. */
export class Changes {
  /** The offsets of the entries that held the text. */
  readonly #offsets = new Set<number>();
  /** The calls whose arguments held it, and each call's last approval request, by `#callKey`. */
  readonly #calls = new Set<string>();
  readonly #requests = new Map<string, string>();
  /** The keys of the receipts of the messages, events and verdicts that held it. */
  readonly #receipts = new Set<string>();
  /** The waits whose end held it. */
  readonly #waits = new Set<string>();
  #briefing?: string;
  #turn = 0;
  #previous?: LogRecord;

  noteCalls(turn: number, before: TurnBody['calls'], after: TurnBody['calls']): void {
    before.forEach((call, index) => {
      if (call.arguments !== after[index]?.arguments) this.#calls.add(this.#callKey(index, turn));
    });
  }

  /** Takes each record of the copy, in order. */
  note(record: LogRecord, isChanged: boolean): void {
    const previous = this.#previous;
    this.#previous = record;
    if (record.type === 'turn') this.#turn = record.offset;
    if (record.type === 'approval_requested') this.#requests.set(this.#callKey(record.call), record.id);
    if (record.type === 'note' && record.kind === 'briefing')
      this.#briefing = isChanged ? shortDigest(record.text) : undefined;
    if (record.type === 'waiting') this.#moveRequest(record);
    if (!isChanged) return;
    this.#offsets.add(record.offset);
    if (record.type === 'message') this.#receipts.add(keyOf('message', record.id));
    if (record.type === 'notified' && record.id !== undefined) this.#receipts.add(keyOf('event', record.id));
    if (record.type === 'wait_ended') this.#waits.add(record.id);
    const isCancelled = record.type === 'wait_ended' && record.cause === 'cancelled';
    if (record.type === 'decision' || record.type === 'answered' || record.type === 'settled' || isCancelled)
      this.#receipts.add(keyOf('request', record.id));
    // What an operator settles a call with is in the entry after the verdict.
    if (previous?.type === 'settled') this.#receipts.add(keyOf('request', previous.id));
  }

  /** A guess at the text could be tested against a signature of what held it. */
  mendReceipts(receipts: Receipts): Receipts {
    const mended = { ...receipts };
    for (const key of this.#receipts) if (mended[key]) mended[key] = { ...mended[key], signature: undefined };
    return mended;
  }

  /** Takes out of a state what was made from the text and no longer shows it whole. */
  mendState(state: SessionState): SessionState {
    const calls = state.calls.map((call) => this.#mendCall(state, call));
    const erasedIds = [...new Set([...(state.erasedIds ?? []), ...this.#receipts])].slice(-ERASED_IDS);
    const receipts = this.mendReceipts(state.receipts);
    return { ...state, calls, receipts, erasedIds, briefing: this.#briefing ?? state.briefing };
  }

  /** A person's word was for the arguments that they saw, so it is asked for again. A call that nobody is asked about is not made. */
  entriesForCalls(state: SessionState): Entry[] {
    return state.calls.flatMap((call): Entry[] => {
      if (call.phase === 'checking' || !this.#hasChanged(state, call)) return [];
      const { ref, tool } = call;
      if (call.phase === 'held')
        return [{ type: 'held', call: ref, id: nextRequestId(state, call), tool, why: ARGUMENTS_ERASED }];
      const id = call.consent?.kind === 'asked' ? this.#requests.get(this.#callKey(ref)) : undefined;
      if (id !== undefined) return [{ type: 'approval_withdrawn', call: ref, id }];
      return call.phase === 'ready' && !call.wake ? [notRun(state, call, ARGUMENTS_ERASED)] : [];
    });
  }

  #mendCall(state: SessionState, call: Call): Call {
    const mayWake = call.phase === 'waiting' || (call.phase !== 'checking' && call.wake !== undefined);
    // No pin has this basis, so a person is asked before `onWake` runs with other arguments than the model gave.
    const mustAsk = mayWake && call.consent?.kind !== 'asked' && this.#hasChanged(state, call);
    const mended = mustAsk ? { ...call, consent: { kind: 'asked', basis: ERASED } as const } : call;
    return mended.phase === 'woken' && mended.ending && this.#waits.has(mended.lastWait ?? '')
      ? { ...mended, ending: { ...mended.ending, text: ERASED } }
      : mended;
  }

  #hasChanged(state: SessionState, call: Call): boolean {
    const { turn, call: index } = placeOf(state, call);
    const shown = call.consent?.kind === 'asked' ? call.consent.shown : undefined;
    if (shown && this.#offsets.has(shown.offset)) return true;
    return call.edit ? this.#offsets.has(call.edit.offset) : this.#calls.has(this.#callKey(index, turn.offset));
  }

  /** A call that goes on in the background does so under another `ref`. */
  #moveRequest({ call, wait, offset }: LogRecord & { type: 'waiting' }): void {
    const id = this.#requests.get(this.#callKey(call));
    if (id !== undefined && wait.background !== undefined) this.#requests.set(this.#callKey(-offset), id);
  }

  #callKey(ref: number, turn = this.#turn): string {
    return ref < 0 ? String(ref) : `${turn}/${ref}`;
  }
}
