/** Every string and every payload of a history, as one text to search. */
export function readableText(value: unknown): string {
  if (typeof value === 'string') return value;
  if (ArrayBuffer.isView(value)) return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString();
  return typeof value === 'object' && value !== null ? Object.values(value).map(readableText).join('\n') : '';
}

/** Seeded words that compress about as well as prose. */
export function variedText(bytes: number, seed = 1): string {
  let state = seed * 2_654_435_761;
  const next = (below: number) => (
    (state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0),
    (state >>> 8) % below
  );
  const words: string[] = [];
  for (let size = 0; size <= bytes; size += words.at(-1)!.length + 1) words.push((next(3_000) * 7_919).toString(36));
  return words.join(' ').slice(0, bytes);
}
