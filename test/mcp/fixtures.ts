import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach } from '@jest/globals';
import { Build } from '../../src/definition/build.js';
import type { Offer } from '../../src/definition/offer.js';
import type { ToolEntry } from '../../src/definition/tool-entry.js';
import { binding, call, loop } from '../definition/fixtures.js';

const cleanups: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

export function afterwards(cleanup: () => unknown): void {
  cleanups.push(cleanup);
}

export function buildWith(tools: ToolEntry<unknown>[], options = {}): Build {
  const build = new Build({ loops: [loop({ tools, ...options })] });
  afterwards(() => build.close());
  return build;
}

export function start(tools: ToolEntry<unknown>[], options = {}): Promise<Offer> {
  return buildWith(tools, options).start('support', undefined);
}

export async function run(offer: Offer, name: string, input = {}, signal = call.signal): Promise<any> {
  const tool = (await offer.bind(binding)).tool(name)!;
  return tool.run(await tool.parse(input), { ...call, signal });
}

/** The test's own timeout bounds the wait. */
export async function until<T>(probe: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (;;) {
    const value = await probe();
    if (value) return value;
    await sleep(50);
  }
}
