import { jsonBytes } from '../../messages/text.js';
import type { LogRecord } from './entries.js';
import { sealedLength, type SegmentLink } from './segment-links.js';
import { PAGE_BYTES } from './sizes.js';

/** The unsealed records from some offset, and the way to the sealed ones. */
export interface TailPage {
  readonly nonce: string;
  readonly length: number;
  readonly sealed: readonly SegmentLink[];
  readonly records: readonly LogRecord[];
}

type OnAdd = (record: LogRecord, previous: string | undefined, bytes: number) => void;

/** The records of a log that are not in a segment yet, and the links to those that are. */
export class Tail {
  #sealed: readonly SegmentLink[];
  #items: { readonly record: LogRecord; readonly bytes: number }[] = [];
  #bytes = 0;
  readonly #onAdd: OnAdd;

  constructor(sealed: readonly SegmentLink[], onAdd: OnAdd) {
    this.#sealed = sealed;
    this.#onAdd = onAdd;
  }

  get bytes(): number {
    return this.#bytes;
  }

  get sealed(): readonly SegmentLink[] {
    return this.#sealed;
  }

  get records(): LogRecord[] {
    return this.#items.map(({ record }) => record);
  }

  /** `previous` is the digest of the record before. */
  add(record: LogRecord, previous: string | undefined): void {
    const bytes = jsonBytes(record);
    this.#items.push({ record, bytes });
    this.#bytes += bytes;
    this.#onAdd(record, previous, bytes);
  }

  /** Returns a page of the unsealed log. It is empty if `from` is already in a segment, which the caller then reads. */
  page(from: number, to = Infinity): LogRecord[] {
    const first = sealedLength(this.#sealed);
    const records: LogRecord[] = [];
    let size = 0;
    for (const { record, bytes } of from < first ? [] : this.#items.slice(from - first, to - first)) {
      size += bytes;
      if (size > PAGE_BYTES && records.length > 0) break;
      records.push(record);
    }
    return records;
  }

  dropSealed(sealed: readonly SegmentLink[]): void {
    this.#sealed = sealed;
    this.#items = this.#items.filter(({ record }) => record.offset >= sealedLength(sealed));
    this.#bytes = this.#items.reduce((sum, { bytes }) => sum + bytes, 0);
  }
}
