import type { CallFacts, GivenUpWork } from '../calls/table.js';
import { receiptKey } from '../frozen/ids.js';

// A receipt remembers an id for the life of a session, so that a repeat is known however late it comes. The state holds
// the newest receipts. Older ones are sealed into an index, and a Bloom filter says whether an id may be among them.

/** An `outcome` is the result of a background call. An `attempt` or a wait's `work` was given up and may still report. */
export type ReceiptKind = keyof typeof KEY_PREFIX;

export type Verdict = 'approved' | 'denied' | 'settled' | 'rerun' | 'answered' | 'cancelled';

export interface Receipt {
  /** Of a message or a verdict. It tells a repeat from one with other contents. */
  readonly signature?: string;
  /** Of a message or an outcome: the offset of its reply, once it has one. */
  readonly reply?: number;
  readonly verdict?: Verdict;
  /** Of an attempt, until its result has come: the call that it was for. */
  readonly awaited?: Pick<CallFacts, 'tool' | 'id'>;
  /** Of work, until its result has come. */
  readonly work?: GivenUpWork;
}

/** By `keyOf`, oldest first. */
export type Receipts = Record<string, Receipt>;

export interface SealedReceipts {
  /** The hash of the newest segment of the index. */
  readonly index: string;
  /** The filter's bits, four to a hexadecimal digit. */
  readonly filter: string;
}

interface Holder {
  readonly receipts: Receipts;
  readonly sealedReceipts?: SealedReceipts;
}

/** With 20,000 sealed ids, one new id in 80 costs a lookup. With 100,000, three in five do. */
const FILTER_DIGITS = 49_152;

export const KEY_PREFIX = {
  message: 'm',
  outcome: 'o',
  event: 'e',
  request: 'r',
  attempt: 'a',
  work: 'w',
  command: 'c',
} as const;

export function keyOf(kind: ReceiptKind, id: string): string {
  return KEY_PREFIX[kind] + receiptKey(id);
}

export function receiptOf({ receipts }: Holder, kind: ReceiptKind, id: string): Receipt | undefined {
  return receipts[keyOf(kind, id)];
}

/** A key is a digest already, so four slices of it serve as the filter's hashes. */
function bitsOf(key: string): { digit: number; mask: number }[] {
  return [1, 6, 11, 16].map((at) => {
    const bit = Number.parseInt(key.slice(at, at + 5), 16) % (FILTER_DIGITS * 4);
    return { digit: bit >> 2, mask: 1 << (bit & 3) };
  });
}

/** True if the state lacks this receipt and the index may have it. */
export function mayBeSealed({ receipts, sealedReceipts }: Holder, key: string): boolean {
  if (!sealedReceipts || key in receipts) return false;
  return bitsOf(key).every(({ digit, mask }) => Number.parseInt(sealedReceipts.filter.charAt(digit), 16) & mask);
}

export function filterWith(filter: string | undefined, keys: readonly string[]): string {
  const digits = (filter ?? '0'.repeat(FILTER_DIGITS)).split('').map((digit) => Number.parseInt(digit, 16));
  for (const { digit, mask } of keys.flatMap(bitsOf)) digits[digit] = (digits[digit] ?? 0) | mask;
  return digits.map((digit) => digit.toString(16)).join('');
}
