import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, jest } from '@jest/globals';
import { Build } from '../../src/definition/loop/build.js';
import { changesBetween } from '../../src/definition/policy/drift.js';
import type { Offer } from '../../src/definition/loop/offer.js';
import type { ToolEntry } from '../../src/definition/tools/tool-entry.js';
import { mcpServer } from '../../src/mcp/index.js';
import { binding, call, loop } from '../definition/fixtures.js';
import { HttpMcpServer, type HttpMcpOptions, type ServedTool } from '../support/mcp.js';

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

export async function serve(tools: ServedTool[], options?: HttpMcpOptions) {
  const http = await HttpMcpServer.start(tools, options);
  afterwards(() => http.stop());
  return { http, server: mcpServer({ name: 'crm', url: http.url }) };
}

export async function session(tools: ServedTool[], options?: HttpMcpOptions) {
  const { http, server } = await serve(tools, options);
  const build = buildWith([server.tools()]);
  return { http, server, build, offer: await build.start('support', undefined) };
}

export async function drift(build: Build, { pin }: Offer): Promise<string[]> {
  const offer = await build.offerFor('support', pin.fingerprints.restore, null);
  return changesBetween(pin, offer!.pin).map(({ field }) => field);
}

/** Moves the clock on, so that the last check of a server no longer holds. */
export function skipAhead(ms: number): void {
  const now = Date.now;
  const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + ms);
  afterwards(() => clock.mockRestore());
}
