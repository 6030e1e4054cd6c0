import type { TurnDraft } from '../pipeline/draft.js';

const OPEN = '<think>';
const CLOSE = '</think>';

/** Writes a message's content to the draft. The `<think>` blocks at its start, as local servers send them, are reasoning. */
export class ContentWriter {
  #phase: 'start' | 'thinking' | 'text' = 'start';
  /** What has come and may yet turn out to be part of a tag. */
  #held = '';
  /** The content up to the start of the text, exactly as it came. */
  #prelude = '';
  /** Where in the prelude the latest block begins. */
  #blockAt = 0;

  constructor(private readonly draft: TurnDraft) {}

  /** The thinking with its tags, which the model gets back with the turn. */
  get thinking(): string | undefined {
    return this.#prelude || undefined;
  }

  write(delta: string): void {
    this.#held += delta;
    for (let before = -1; before !== this.#prelude.length;) {
      before = this.#prelude.length;
      if (this.#phase === 'start') this.#start();
      if (this.#phase === 'thinking') this.#think();
    }
    if (this.#phase === 'text') this.#flush();
  }

  /** A block that a whole answer never closes was not thinking, so it is the text after all. */
  end(isWholeAnswer: boolean): void {
    if (this.#phase === 'thinking') {
      this.#held = isWholeAnswer ? this.#prelude.slice(this.#blockAt) + this.#held : '';
      this.#prelude = this.#prelude.slice(0, this.#blockAt);
    }
    this.#flush();
  }

  #start(): void {
    const start = this.#held.trimStart();
    // The space after a block is no part of the answer.
    if (this.#prelude !== '') this.#take(this.#held.length - start.length);
    if (start.startsWith(OPEN)) {
      this.#blockAt = this.#prelude.length;
      this.#take(this.#held.indexOf(OPEN) + OPEN.length);
      this.#phase = 'thinking';
    } else if (!OPEN.startsWith(start)) this.#phase = 'text';
  }

  #think(): void {
    const end = this.#held.indexOf(CLOSE);
    this.draft.write('reasoning', 'reasoning', this.#take(end < 0 ? this.#held.length - CLOSE.length + 1 : end));
    if (end < 0) return;
    this.#take(CLOSE.length);
    this.#phase = 'start';
  }

  #take(length: number): string {
    const taken = this.#held.slice(0, Math.max(0, length));
    this.#held = this.#held.slice(taken.length);
    this.#prelude += taken;
    return taken;
  }

  #flush(): void {
    this.draft.write('text', 'text', this.#held);
    this.#held = '';
  }
}
