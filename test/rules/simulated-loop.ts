// The loop of the simulation, in each of the versions that are deployed, and the texts that people and models give it.
import { z } from 'zod';
import { Build } from '../../src/definition/loop/build.js';
import { defineCheck, defineLoop, defineTool } from '../../src/index.js';
import type { Pin } from '../../src/session/state/pin.js';
import { DEFAULT_TOOL_SETTINGS } from '../../src/session/state/settings.js';
import { scriptedClient } from '../../src/testing/scripted-client.js';

/** Is in every text from a user, a model or a tool, so that one can be found where none may be. */
export const TEXT = 'Words';
/** Is in the texts that come from a person, a delegate or a wait, which a worker takes out as it checks them. */
export const UNCHECKED = 'Unchecked';
export const SECRET = 'hunter2-hunter2';

export const TOOLS = ['plain', 'safe', 'held', 'ask', 'maybe', 'count', 'count', 'helper', `${TEXT}_invented`];
export const WRITERS = ['count', 'held'];

async function pinOf(variant: number): Promise<Pin> {
  const tool = (name: string, options: object) =>
    defineTool({ name, description: name, input: z.object({}), run: () => '', ...options });
  const common = { client: scriptedClient([]), model: { provider: 'test', name: `model-${variant}` } };
  const tools = [
    tool('plain', { approval: variant === 2 }),
    tool('safe', { idempotent: variant !== 1 }),
    tool('held', {}),
    tool('ask', { approval: variant !== 1, description: variant === 2 ? 'Changed.' : 'Asks.' }),
    tool('maybe', { approval: () => true }),
    ...(variant === 1 ? [] : [tool('count', {})]),
  ];
  const kinds = variant === 3 ? (['message', 'call', 'result', 'answer'] as const) : [];
  const checks = kinds.map((on) => defineCheck({ name: on, on, run: () => undefined } as any));
  const delegates = [defineLoop({ ...common, name: 'helper', description: 'Helps.' })];
  const build = new Build({ loops: [defineLoop({ ...common, name: 'agent', tools, checks, delegates })] });
  return (await build.start('agent', undefined)).pin;
}

/** The last has checks of every kind. */
export const PINS = await Promise.all([0, 1, 2, 3].map(pinOf));

export function someSettings(pick: <T>(...items: T[]) => T) {
  const patienceMs = pick(40, undefined);
  return {
    limits: { steps: 5, calls: 8, parallel: 2, attempts: 1, delegates: 2, depth: 1, tokens: 55, patienceMs },
    compactAt: 25,
    tools: [
      { ...DEFAULT_TOOL_SETTINGS, name: 'held', hold: true, writesState: true },
      { ...DEFAULT_TOOL_SETTINGS, name: 'maybe', approvalTimeoutMs: 15 },
      { ...DEFAULT_TOOL_SETTINGS, name: 'count', writesState: true },
    ],
    housekeeping: { rolloverEvents: pick(20, 100), deliveryMs: 2_000 },
    digest: 'settings',
    ...pick<{ briefs?: true; onReply?: true; onRequest?: true }>(
      {},
      { briefs: true },
      { onReply: true, onRequest: true },
    ),
  };
}
