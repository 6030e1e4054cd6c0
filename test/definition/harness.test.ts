import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { acpAgent } from '../../src/acp/index.js';
import { Build } from '../../src/definition/loop/build.js';
import { covers } from '../../src/definition/policy/drift-pattern.js';
import { defineCheck, defineLoop, defineRuntimeCatalog, defineTool } from '../../src/index.js';
import { bubblewrap, unconfined, virtualShell } from '../../src/workspace/index.js';

const client = acpAgent({ command: 'agent', gateway: { provider: 'anthropic' } });
const ordinary = { infer: () => Promise.reject(new Error('Not called.')) };
const model = { provider: 'anthropic', name: 'model-a' };
const base = { name: 'coder', client, model, workspace: { sandbox: bubblewrap() } };
const tool = defineTool({ name: 'own', description: 'A tool.', input: z.object({}), run: () => '' });
const helper = defineLoop({ name: 'helper', description: 'Helps.', client: ordinary, model });
const check = (on: any) => [defineCheck({ name: 'guard', on, run: () => undefined })];

test.each<[string, object]>([
  ['workspace:', { workspace: undefined }],
  ['workspace.sandbox:', { workspace: { sandbox: unconfined() } }],
  ['workspace.sandbox:', { workspace: { sandbox: virtualShell() } }],
  ['tools:', { tools: [tool] }],
  ['modes.quick.tools:', { modes: { quick: { tools: [] } } }],
  ['modes.quick.client:', { modes: { quick: { client: ordinary } } }],
  ['modes.quick.client:', { client: ordinary, modes: { quick: { client } } }],
  ['delegates:', { delegates: [helper] }],
  ['fallbacks:', { fallbacks: [{ model }] }],
  ['fallbacks:', { client: ordinary, fallbacks: [{ model, client }] }],
  ['compaction:', { compaction: false }],
  ['compaction:', { compaction: { instructions: 'Keep names.' } }],
  ['reads its results before "guard"', { checks: check('result') }],
  [
    'hostedTools before "guard"',
    {
      checks: check('call'),
      client: acpAgent({ command: 'a', gateway: { provider: 'openai', hostedTools: ['mcp'] } }),
    },
  ],
  ['model.sampling:', { model: { ...model, sampling: { temperature: 0 } } }],
  ['model.options:', { model: { ...model, options: { a: 1 } } }],
  ['model.capacity:', { model: { ...model, capacity: { contextTokens: 9 } } }],
  ['limits.parallel:', { limits: { parallel: 1 } }],
  ['limits.resultBytes:', { limits: { resultBytes: 999 } }],
  ['limits.tokens:', { limits: { tokens: 9 }, client: acpAgent({ command: 'agent' }) }],
])('a loop with a harness is refused at %s', (field, options) => {
  expect(() => defineLoop({ ...base, ...options } as any)).toThrow(field);
});

test('a worker refuses a runtime entry whose harness cannot run one of its loops', () => {
  const entry = { profile: 'own', source: 'native', selectionKind: 'harness-managed', client } as const;
  const loops = [
    defineLoop({ ...base, client: ordinary }),
    defineLoop({ ...base, name: 'other', client: ordinary, tools: [tool] }),
  ];
  const build = (more: object) =>
    new Build({ loops, runtimes: defineRuntimeCatalog({ entries: [{ ...entry, ...more }] }) });
  expect(() => build({})).toThrow(/"own" cannot run the loop "other" \(tools:/);
  expect(build({ loops: ['coder'] }).loopNames).toEqual(['coder', 'other']);
});

test('a harness refuses to serve as a plain client, and no wildcard adopts a change of agent', async () => {
  await expect(client.infer(undefined as any, undefined as any)).rejects.toThrow(
    'cannot come from a client function, or be rehearsed',
  );
  expect(['*', 'agent', 'agent.version'].map((pattern) => covers(pattern, 'agent.version'))).toEqual([
    false,
    true,
    true,
  ]);
});
