import { z } from 'zod';
import { Build } from '../../src/definition/loop/build.js';
import { defineLoop } from '../../src/definition/loop/define-loop.js';
import type { LoopOptions } from '../../src/definition/loop/loop-options.js';
import type { Loop } from '../../src/definition/loop/loop.js';
import type { Offer } from '../../src/definition/loop/offer.js';
import { defineTool } from '../../src/definition/tools/tool.js';
import type { InferenceClient } from '../../src/messages/inference.js';

export function newClient(): InferenceClient {
  return { infer: () => Promise.reject(new Error('No test here calls a model')) };
}

export const client = newClient();
export const model = { provider: 'acme', name: 'one' };
export const binding = { sessionId: 'root', loopId: 'child', context: undefined };
export const call = { idempotencyKey: 'key', signal: new AbortController().signal };

export function tool(name: string, options: object = {}) {
  return defineTool({ name, description: `Does ${name}.`, input: z.object({}), run: () => name, ...options });
}

export function loop(options: Partial<LoopOptions> | Record<string, unknown> = {}): Loop {
  return defineLoop({ name: 'support', client, model, ...options });
}

export function offerOf(definition: Loop): Promise<Offer> {
  return new Build({ loops: [definition] }).start(definition.name, undefined);
}

export function names(items: readonly { name: string }[]): string[] {
  return items.map(({ name }) => name);
}

/** The code and message of what `action` throws or rejects with. */
export async function failure(action: () => unknown): Promise<string> {
  try {
    await action();
  } catch (error: any) {
    return `${error.code ?? error.name}: ${error.message}`;
  }
  throw new Error('It did not fail');
}
