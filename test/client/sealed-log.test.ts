import { setImmediate as tick } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { withSegment, type SegmentLink } from '../../src/session/log/segment-links.js';
import { readRecords } from '../../src/store/log-reader.js';

const SEGMENTS = 21;

/** A log of two records to a segment, which notes what is read of it. */
function sealedLog() {
  const parts: Buffer[] = [];
  let sealed: SegmentLink[] = [];
  for (let n = 0; n < SEGMENTS; n += 1) {
    const records = [2 * n, 2 * n + 1].map((offset) => ({ v: 1, offset }));
    parts.push(Buffer.from(JSON.stringify({ v: 1, earlier: sealed, records })));
    sealed = withSegment(sealed, String(n), 2 * n + 2);
  }
  const seen = { reads: [] as number[], open: 0, mostOpen: 0 };
  async function read(hash: string) {
    seen.reads.push(Number(hash));
    seen.mostOpen = Math.max(seen.mostOpen, (seen.open += 1));
    await tick();
    seen.open -= 1;
    return parts[Number(hash)];
  }
  const readTail = async () => ({ nonce: 'n', sealed, records: [], length: 2 * SEGMENTS });
  async function offsets(from: number, to?: number) {
    const found: number[] = [];
    for await (const { offset } of readRecords({ nonce: 'n', segments: { read }, readTail } as any, from, to))
      found.push(offset);
    return found;
  }
  return { seen, offsets };
}

const range = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index);

test('a whole log is read several segments at a time, and each of them once', async () => {
  const { seen, offsets } = sealedLog();
  expect(await offsets(0)).toEqual(range(0, 2 * SEGMENTS));
  expect(seen.reads.sort((a, b) => a - b)).toEqual(range(0, SEGMENTS));
  expect(seen.mostOpen).toBeGreaterThan(3);
});

test('any range reads back, and one record takes few reads', async () => {
  for (const from of range(0, 2 * SEGMENTS)) {
    const { seen, offsets } = sealedLog();
    expect(await offsets(from, from + 1)).toEqual([from]);
    expect(seen.reads.length).toBeLessThanOrEqual(Math.ceil(Math.log2(SEGMENTS)));
    expect(await offsets(from, from + 11)).toEqual(range(from, Math.min(from + 11, 2 * SEGMENTS)));
  }
});
