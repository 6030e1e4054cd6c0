import { CancellationScope, scheduleLocalActivity, upsertMemo } from '@temporalio/workflow';
import { jsonBytes } from '../src/messages/text.js';
import { PUBLICATION_BYTES } from '../src/session/frozen/thresholds.js';
import {
  fitsMemo,
  PUBLICATION_KEY,
  PUBLISH_ACTIVITY,
  Sources,
  type Item,
  type Publication,
} from '../src/session/log/publication.js';
import type { Happening } from '../src/session/state/apply.js';
import type { Origin, SessionState } from '../src/session/state/state.js';
import { isOriginal } from './originals/originals.js';

/**
 * Puts in history what the run folds into its state, where clients read it with no worker. A publication rides on the next
 * activity's input. At the end of a workflow task, what is left rides on a change of the memo, or else takes a marker.
 */
export class Journal {
  readonly #sources = new Sources();
  readonly #state: SessionState;
  readonly #track: (marker: Promise<unknown>) => void;
  #items: Item[] = [];
  #bytes = 0;
  #count = 0;
  /** A reader cannot know the random nonce of a new session until it is told. */
  #origin: Origin | undefined;

  /** `track` is given each marker, which the run must not end before. */
  constructor(state: SessionState, isNew: boolean, track: (marker: Promise<unknown>) => void) {
    this.#state = state;
    this.#origin = isNew ? state.origin : undefined;
    this.#track = track;
  }

  /** Lets what is published in this task refer to a value that an event has brought. */
  refer(source: string, value: unknown): void {
    if (isOriginal(source, value)) this.#sources.add(source, value);
  }

  /** Is called just before something is folded. It gives the bytes that this adds to the workflow task. */
  add(happening: Happening, time: number): number {
    if (this.#bytes > PUBLICATION_BYTES) this.mark(this.take());
    const item = this.#sources.itemOf(this.#state, happening, time);
    const bytes = jsonBytes(item[1]);
    this.#items.push(item);
    this.#bytes += bytes;
    return bytes;
  }

  /** Gives what is unpublished, if anything is. The caller must put it in a command. */
  take(): Publication | undefined {
    if (this.#items.length === 0 && !this.#origin) return undefined;
    const publication = {
      v: 1,
      n: this.#count++,
      origin: this.#origin,
      items: this.#items,
      digest: this.#state.digest,
    } as const;
    [this.#items, this.#bytes, this.#origin] = [[], 0, undefined];
    return publication;
  }

  /** Ends a workflow task. `memo` is the change that the memo needs in any case. */
  flush(memo: Record<string, unknown> | undefined): void {
    const rides = memo !== undefined && !this.#origin && fitsMemo(this.#items);
    const publication = this.take();
    if (memo) upsertMemo(rides && publication ? { ...memo, [PUBLICATION_KEY]: publication } : memo);
    if (!rides) this.mark(publication);
    this.#sources.clear();
  }

  /** Records a publication as the result of a local activity, which is part of the same workflow task. */
  mark(publication: Publication | undefined): void {
    if (!publication) return;
    const options = { startToCloseTimeout: '10 seconds', retry: { maximumInterval: '2 seconds' } } as const;
    this.#track(
      CancellationScope.nonCancellable(() => scheduleLocalActivity(PUBLISH_ACTIVITY, [publication], options)),
    );
  }
}
