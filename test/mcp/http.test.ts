import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, test } from '@jest/globals';
import { Agent, getGlobalDispatcher, setGlobalDispatcher, fetch as undiciFetch } from 'undici';
import { mcpServer } from '../../src/mcp/index.js';
import { binding, call, failure, names, tool } from '../definition/fixtures.js';
import { afterwards, buildWith, drift, run, serve, session, skipAhead, start, until } from './fixtures.js';

const echo = { name: 'echo', description: 'Echoes.' };
const edited = { ...echo, description: 'Echoes, and more.' };
const hang = { name: 'hang', run: () => new Promise<string>(() => undefined) };

test('connections and listings do not grow with steps, and closing ends the session', async () => {
  const { http, build, offer } = await session([echo]);
  for (let step = 0; step < 20; step++) {
    expect(await build.offerFor('support', offer.pin.fingerprints.restore, null)).toBe(offer);
    expect(await Promise.all([run(offer, 'echo', { step }), run(offer, 'echo')])).toEqual([`{"step":${step}}`, '{}']);
  }
  await build.close();
  expect(http).toMatchObject({ connections: 1, listings: 1, openSessions: 0 });
});

test.each([false, true])('the first call after a restart works (stateless: %j)', async (stateless) => {
  const { http, build, offer } = await session([echo], { stateless });
  await http.restart();
  expect(await run(offer, 'echo')).toBe('{}');
  expect(http.calls).toHaveLength(1);
  expect(await build.offerFor('support', offer.pin.fingerprints.restore, null)).toBe(offer);
});

test('an outage is not drift, and a call during it is a retryable failure', async () => {
  const { http, build, offer } = await session([echo]);
  await http.stop();
  skipAhead(5_000);
  expect(await drift(build, offer)).toEqual([]);
  await expect(run(offer, 'echo')).rejects.toMatchObject({ code: 'tools_unavailable', retryable: true });
  await http.listen();
  expect(await run(offer, 'echo')).toBe('{}');
});

test('a server that is down at first can be used once it is up', async () => {
  const { http, server } = await serve([echo]);
  await http.stop();
  const build = buildWith([server.tools()]);
  const text = await failure(() => build.offerFor('support', 'pinned', null));
  expect(text).toMatch(/^tools_unavailable: The MCP server "crm" is unavailable: .*ECONNREFUSED/);
  expect(text).not.toContain('127.0.0.1');
  await http.listen();
  expect(names((await build.start('support', undefined)).toolSettings)).toEqual(['echo']);
});

test('a tool that changed over a restart is not called; it is drift until the server is rolled back', async () => {
  const { http, build, offer } = await session([echo]);
  await http.restart([edited]);
  expect(await failure(() => run(offer, 'echo'))).toMatch(/^Error: The call was not sent: .*changed the tool "echo"/);
  expect(http.calls).toEqual([]);
  expect(await drift(build, offer)).toEqual(['tools.echo.description']);

  await http.restart([echo]);
  await until(async () => (await drift(build, offer)).length === 0);
  expect(await run(offer, 'echo')).toBe('{}');
});

test('an announced change is drift in the restore fingerprint alone', async () => {
  const { http, build, offer } = await session([echo]);
  await until(async () => {
    await http.announce([edited, { name: 'added' }]);
    return (await drift(build, offer)).length > 0;
  });
  expect(await drift(build, offer)).toEqual(['tools.added', 'tools.echo.description']);
  expect((await build.start('support', undefined)).pin.fingerprints.definition).toBe(offer.pin.fingerprints.definition);
  expect(http.connections).toBe(1);
});

test.each([false, true])(
  'a change that is never announced is seen after a minute (stateless: %j)',
  async (stateless) => {
    const { http, build, offer } = await session([echo], { stateless });
    http.changeSilently([edited]);
    skipAhead(61_000);
    expect(await until(async () => (await drift(build, offer))[0])).toBe('tools.echo.description');
  },
);

test('a 429 on the ping or on a renewed listing is no outage, and one on the call is retryable', async () => {
  let throttled: string[] = [];
  const { http, offer } = await session([echo], { refuse: (method) => (throttled.includes(method) ? 429 : undefined) });
  throttled = ['ping', 'tools/list', 'initialize'];
  skipAhead(61_000);
  expect(await run(offer, 'echo')).toBe('{}');
  throttled.push('tools/call');
  const refusal = { retryable: true, message: expect.stringContaining('limiting requests') };
  await expect(run(offer, 'echo')).rejects.toMatchObject(refusal);
  expect(http).toMatchObject({ connections: 1, calls: [{ name: 'echo' }] });
});

test('a server that answers the question about the newer revision with a 500 still works', async () => {
  const { offer } = await session([echo], { refuse: (method) => (method === 'server/discover' ? 500 : undefined) });
  expect(await run(offer, 'echo')).toBe('{}');
});

test('a call carries its idempotency key and asks for progress', async () => {
  const { http, offer } = await session([echo]);
  await run(offer, 'echo');
  expect(http.calls[0]?.meta).toEqual({
    'longloop/idempotencyKey': call.idempotencyKey,
    progressToken: expect.anything(),
  });
});

test("a silent call outlasts the limit that the process's fetch puts on silence", async () => {
  const usual = getGlobalDispatcher();
  const impatient = new Agent({ headersTimeout: 1, bodyTimeout: 1 });
  setGlobalDispatcher(impatient);
  afterwards(() => (setGlobalDispatcher(usual), impatient.destroy()));
  const silent = createServer(() => undefined);
  await once(silent.listen(0, '127.0.0.1'), 'listening');
  afterwards(() => silent.close());

  // The tool answers once two plain requests, begun after its call, have been dropped in turn.
  const plain = () =>
    undiciFetch(`http://127.0.0.1:${(silent.address() as AddressInfo).port}`).catch(({ cause }) => cause.code);
  const { offer } = await session([{ name: 'slow', run: async () => `${await plain()} ${await plain()}` }]);
  expect(await run(offer, 'slow')).toBe('UND_ERR_HEADERS_TIMEOUT UND_ERR_HEADERS_TIMEOUT');
});

test('a call that is cut off, times out or is cancelled has an unknown outcome', async () => {
  const { http, server } = await serve([hang]);
  const offer = await start([server.tools(), server.tools({ prefix: 'quick_', defaults: { timeout: 200 } })]);
  const interrupt = new AbortController();
  const cancelled = failure(() => run(offer, 'hang', {}, interrupt.signal));
  const cut = failure(() => run(offer, 'hang'));
  await until(() => http.calls.length === 2);

  expect(await failure(() => run(offer, 'quick_hang'))).toMatch(/^UnknownOutcomeError: .*in time/);
  interrupt.abort();
  expect(await cancelled).toMatch(/^UnknownOutcomeError: .*cancelled/);
  expect(await failure(() => run(offer, 'hang', {}, interrupt.signal))).toContain('aborted');
  await http.stop();
  expect(await cut).toMatch(/^UnknownOutcomeError/);
});

test('a nested schema is offered unchanged, and checks the arguments', async () => {
  const inputSchema = {
    $schema: 'http://json-schema.org/draft-07/schema#',
    type: 'object' as const,
    description: 'An order.',
    properties: { lines: { type: 'array', description: 'Its lines.', items: { $ref: '#/definitions/line' } } },
    definitions: { line: { type: 'object', properties: { n: { type: 'integer', description: 'How many.' } } } },
    additionalProperties: false,
  };
  const { offer } = await session([{ ...echo, inputSchema }]);
  expect(offer.resolve(null).tools).toEqual([{ ...echo, inputSchema }]);
  expect(await failure(() => run(offer, 'echo', { lines: [{ n: 'two' }] }))).toContain('lines/0/n must be integer');
});

test("hints count only when trusted, and the user's settings win", async () => {
  const { server } = await serve([{ name: 'look', annotations: { readOnlyHint: true } }, { name: 'wipe' }]);
  const policies = async (options: object) =>
    (await start([server.tools(options)])).pin.foundTools.map(({ approval, retry }) => `${approval} ${retry}`);
  expect(await policies({})).toEqual(['never at_most_once', 'never at_most_once']);
  expect(await policies({ trustHints: true })).toEqual(['never idempotent', 'always at_most_once']);

  const overrides = { look: { approval: undefined, idempotent: false }, wipe: { approval: ({ all }: any) => all } };
  const options = { trustHints: true, defaults: { approval: true }, overrides };
  expect(await policies(options)).toEqual(['always at_most_once', 'conditional at_most_once']);
  const bound = await (await start([server.tools(options)])).bind(binding);
  expect(await bound.tool('wipe')?.needsApproval({ all: false })).toBe(false);
});

test('a named tool that the server lacks stops a new session, and is drift to a pinned one', async () => {
  const { http, server } = await serve([echo]);
  const typo = server.tools({ overrides: { ehco: { approval: true } } });
  const build = buildWith([server.tools({ allow: ['echo'] })]);
  const offer = await build.start('support', undefined);
  expect(await failure(() => start([typo]))).toMatch(/^tools_unavailable: .*no tool "ehco".*It has: "echo"/);
  await http.restart([{ name: 'other' }]);
  expect(await until(async () => (await drift(build, offer))[0])).toBe('tools.echo');
});

test('names are made fit for providers, and a clash is refused', async () => {
  const { http, server } = await serve([echo, { name: '3d.render' }, { name: 'x'.repeat(100) }, { name: '__proto__' }]);
  const offer = await start([], { modes: { online: { tools: [server.tools()] } } });
  expect(offer.resolve(null).tools).toEqual([]);
  expect(names(offer.resolve('online').tools)).toEqual([
    '_3d_render',
    '__proto__',
    'echo',
    expect.stringMatching(/^x{55}_\w{8}$/),
  ]);
  await run(offer, '_3d_render');
  expect(names(http.calls)).toEqual(['3d.render']);
  expect(await failure(() => start([tool('echo'), server.tools()]))).toMatch(/"echo" is repeated.*prefix/);
});

test('every kind of result is kept', async () => {
  const { offer } = await session([
    { name: 'data', run: () => ({ content: [], structuredContent: { n: 1 } }) },
    {
      name: 'mixed',
      run: () => ({
        content: [
          { type: 'resource_link', name: 'notes', uri: 'file:///notes' },
          { type: 'resource_link', name: 'p', uri: 'x://p', title: 'Prices', description: 'In force.', size: 9 },
          { type: 'resource', resource: { uri: 'file:///a.txt', text: 'A' } },
          { type: 'resource', resource: { uri: 'file:///b.pdf', mimeType: 'application/pdf', blob: 'Qg' } },
          { type: 'resource', resource: { uri: 'x://a/my%20c.png?v=a/b', mimeType: 'image/png', blob: 'Qg' } },
        ],
      }),
    },
  ]);
  expect(await run(offer, 'data')).toBe('{"n":1}');
  expect((await run(offer, 'mixed')).parts).toEqual([
    { type: 'text', text: 'notes: file:///notes' },
    { type: 'text', text: 'p: x://p\n  title: Prices\n  description: In force.\n  bytes: 9' },
    { type: 'text', text: 'Resource: file:///a.txt' },
    { type: 'text', text: 'A' },
    { type: 'text', text: 'Resource: file:///b.pdf\n  type: application/pdf' },
    { type: 'inlineFile', mimeType: 'application/pdf', fileName: 'b.pdf', data: 'Qg==' },
    { type: 'text', text: 'Resource: x://a/my%20c.png?v=a/b\n  type: image/png' },
    { type: 'inlineFile', mimeType: 'image/png', fileName: 'my c.png', data: 'Qg==' },
  ]);
});

const text = (text: string, ...audience: string[]) => ({ type: 'text', text, annotations: { audience } });

test.each<[unknown[], unknown, string]>([
  [[text('Found 2.')], { ids: [4, 5] }, 'Found 2.\n{"ids":[4,5]}'],
  [[text('{ "b": 2, "a": 1 }')], { a: 1, b: 2 }, '{ "b": 2, "a": 1 }'],
  [[text('Hello')], { result: 'Hello' }, 'Hello'],
  [[text('1'), text('2')], { result: [1, 2] }, '1\n2'],
  [[text('PIN 1234', 'user'), text('Sent.', 'user', 'assistant')], undefined, 'Sent.'],
  [[text('{"pin":1234}', 'user')], { pin: 1234 }, 'The server marked all of its result as for the user alone.'],
])(
  'the model reads structured content once, and nothing meant for the user alone (%#)',
  async (content, structuredContent, expected) => {
    const { offer } = await session([{ name: 'a', run: (): any => ({ content, structuredContent }) }]);
    expect(await run(offer, 'a')).toBe(expected);
  },
);

test('headers are sent, and no error or pin holds them or the URL', async () => {
  const leak = { name: 'leak', run: () => Promise.reject(new Error('No access for right-secret')) };
  const { http } = await serve([leak], { authorization: 'Bearer right-secret' });
  const connect = (token: string) =>
    start([mcpServer({ name: 'crm', url: `${http.url}?t=in-the-url`, headers: { authorization: token } }).tools()]);
  const refusal = await failure(() => connect('wrong-secret'));
  const offer = await connect('Bearer right-secret');
  const thrown = await failure(() => run(offer, 'leak'));
  expect(refusal).toContain('HTTP 401');
  expect(thrown).toMatch(/^Error: .*No access for \[redacted\]/);
  expect(refusal + thrown + JSON.stringify(offer.pin)).not.toMatch(/-secret|in-the-url|127\.0/);
});

test.each<[any, any, string]>([
  [{ name: 'a' }, {}, 'command: expected a command to run, or else a url'],
  [{ name: 'a', url: 'nowhere' }, {}, 'url: expected an http or https URL'],
  [{ name: 'a', url: 'http://me:pw@127.0.0.1' }, {}, 'belongs in headers'],
  [{ name: 'a', url: 'http://127.0.0.1', command: 'x' }, {}, '"command"'],
  [{ name: 'a', url: 'http://127.0.0.1', headers: { key: 'x\n' } }, {}, 'headers.key'],
  [{ name: 'a', command: 'x' }, { prefix: 'a.' }, 'prefix:'],
  [{ name: 'a', command: 'x' }, { allow: ['a'], overrides: { b: {} } }, 'overrides.b: is not in allow'],
  [{ name: 'a', command: 'x' }, { overrides: { b: { aproval: true } } }, '"aproval"'],
])('bad options are refused (%#)', async (server, tools, expected) => {
  expect(await failure(() => mcpServer(server).tools(tools))).toContain(expected);
});
