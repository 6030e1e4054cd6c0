import type { Settings } from '../options.js';
import { BLOCKED_TEXT, ENDED_TEXT } from '../public-texts.js';
import type { SessionEvent } from '../public-view.js';
import { Answer, answerId } from './answer.js';
import type { Chunk } from './protocol.js';

/** Picks the exchange of one message out of a session's events, and gives the chunks of its answer. */
export class Exchange {
  readonly #messageId: string | undefined;
  readonly #answer: Answer;
  /** The exchange behind which our message is queued. None of it is sent. */
  #ahead = new Answer('hold');
  #hasBegun = false;
  /** The chunk that ends it. That of a failure counts only if the exchange is not resumed. */
  #ending?: Chunk;
  #isOver = false;

  /** Without a `messageId`, it is the first exchange that begins. */
  constructor(messageId: string | undefined, retriedText: Settings['retriedText']) {
    this.#messageId = messageId;
    this.#answer = new Answer(retriedText);
  }

  /** True once no later event can change the answer. */
  get isOver(): boolean {
    return this.#isOver;
  }

  get hasReply(): boolean {
    return this.#ending !== undefined;
  }

  /** Says which open calls wait for a person: those of this exchange, or of the one that it is queued behind. */
  get waiting(): Answer['waiting'] {
    return (this.#hasBegun ? this.#answer : this.#ahead).waiting;
  }

  *add(event: SessionEvent): Generator<Chunk> {
    const isOurs = (id: string): boolean => id === (this.#messageId ?? id);
    if (event.type === 'exchange' && this.#ending) this.#isOver = true;
    if (this.#isOver) return;
    if (event.type === 'resumed') this.#ending = undefined;
    if (!this.#hasBegun && (event.type === 'exchange' || event.type === 'taken') && isOurs(event.id)) {
      this.#hasBegun = true;
      yield { type: 'start', messageId: answerId(event.id) };
    }
    // A message that is still queued when its session closes gets a reply with no exchange.
    if (event.type === 'reply' && (this.#hasBegun || event.ids.some(isOurs))) {
      const chunks = [...this.#answer.add(event)];
      [this.#ending, this.#isOver] = [chunks.pop(), event.outcome !== 'failed'];
      yield* chunks;
    } else if (this.#hasBegun) yield* this.#answer.add(event);
    else if (event.type === 'reply') this.#ahead = new Answer('hold');
    else Array.from(this.#ahead.add(event));
  }

  /** The last chunks of a stream that goes no further. */
  *end(isBlocked: boolean): Generator<Chunk> {
    if (this.#ending) yield this.#ending;
    else if (this.waiting !== 'none') yield* this.#answer.finish('tool-calls');
    else yield { type: 'error', errorText: isBlocked ? BLOCKED_TEXT : ENDED_TEXT };
  }
}
