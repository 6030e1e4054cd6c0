import { createHash } from 'node:crypto';
import { at } from './lists.js';

/** Numbers in [0, 1) that depend on the key alone, so that every process and every retry draws the same. */
export function draws(key: string, count: number): number[] {
  const bytes = createHash('shake256', { outputLength: count * 4 })
    .update(key)
    .digest();
  return Array.from({ length: count }, (_, index) => bytes.readUInt32LE(index * 4) / 2 ** 32);
}

export function draw(key: string): number {
  return at(draws(key, 1), 0);
}

export function pick<T>(items: readonly T[], chance: number): T {
  return at(items, Math.floor(chance * items.length));
}
