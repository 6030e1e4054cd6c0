import { expect, test } from '@jest/globals';
import { Build } from '../../src/definition/loop/build.js';
import { defineCheck, defineRuntimeCatalog } from '../../src/index.js';
import { client, failure, loop, model, offerOf } from './fixtures.js';

const checksOn = (on: any) => [defineCheck({ name: 'guard', on, run() {} })];
const searching = { ...model, options: { tools: [{ type: 'web_search' }] } };
const REFUSED = /^invalid_definition: .*hosted tools.*"guard".*allowUncheckedHostedTools: true/;

test.each<object>([
  { model: searching },
  { model: { ...model, options: { tools: [{ googleSearch: {} }] } } },
  { model: { ...model, options: { mcp_servers: [{ type: 'url', name: 'crm' }] } } },
  { model: { ...model, options: { web_search_options: {} } } },
  { model: { ...model, options: { plugins: [{ id: 'web' }] } } },
  { model: { ...model, options: { xai: { searchParameters: { mode: 'auto' } } } } },
  ...['one:online', 'one:online:nitro', 'gpt-4o-search-preview', 'sonar', 'perplexity/sonar-pro', 'groq/compound'].map(
    (name) => ({ model: { ...model, name } }),
  ),
  { fallbacks: [{ model: searching }] },
  { modes: { deep: { model: searching } } },
  { modes: { deep: { fallbacks: [{ model: searching }] } } },
])('checks of calls or results are refused beside %j, unless the loop accepts that', async (options) => {
  for (const checks of [checksOn('call'), checksOn('result')]) {
    expect(await failure(() => loop({ ...options, checks }))).toMatch(REFUSED);
    loop({ ...options, checks, allowUncheckedHostedTools: true });
  }
  loop({ ...options, checks: checksOn('answer') });
});

test.each<object>([
  { tools: [] },
  { tools: [{ type: 'function', name: 'add' }, { functionDeclarations: [] }] },
  { enable_search: false, plugins: [{ id: 'file-parser' }] },
  { responseJsonSchema: { properties: { web_search: { type: 'string' } } } },
])('%j turns on no hosted tool', (options) => {
  expect(loop({ model: { ...model, options }, checks: checksOn('call') }).name).toBe('support');
});

test("a worker refuses a runtime's hosted tools too, for the loops that may use it", async () => {
  const aliases = { search: { target: searching } };
  const entry = { profile: 'web', client, source: 'native', selectionKind: 'explicit', aliases } as const;
  const loops = [loop({ checks: checksOn('result') }), loop({ name: 'plain' })];
  const build = (more: object) =>
    new Build({ loops, runtimes: defineRuntimeCatalog({ entries: [{ ...entry, ...more }] }) });
  expect(await failure(() => build({}))).toMatch(REFUSED);
  expect(build({ loops: ['plain'] }).loopNames).toEqual(['plain', 'support']);
});

test('accepting hosted tools changes no fingerprint', async () => {
  const pinOf = async (more: object) => (await offerOf(loop({ checks: checksOn('call'), ...more }))).pin;
  expect(await pinOf({ allowUncheckedHostedTools: true })).toEqual(await pinOf({}));
});
