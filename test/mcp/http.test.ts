import { expect, jest, test } from '@jest/globals';
import type { Build } from '../../src/definition/build.js';
import { changesBetween } from '../../src/definition/drift.js';
import type { Offer } from '../../src/definition/offer.js';
import { mcpServer } from '../../src/mcp/index.js';
import { binding, failure, names, tool } from '../definition/fixtures.js';
import { HttpMcpServer, type HttpMcpOptions, type ServedTool } from '../support/mcp.js';
import { afterwards, buildWith, run, start, until } from './fixtures.js';

const echo = { name: 'echo', description: 'Echoes.' };
const edited = { ...echo, description: 'Echoes, and more.' };
const hang = { name: 'hang', run: () => new Promise<string>(() => undefined) };

async function serve(tools: ServedTool[], options?: HttpMcpOptions) {
  const http = await HttpMcpServer.start(tools, options);
  afterwards(() => http.stop());
  return { http, server: mcpServer({ name: 'crm', url: http.url }) };
}

async function session(tools: ServedTool[], options?: HttpMcpOptions) {
  const { http, server } = await serve(tools, options);
  const build = buildWith([server.tools()]);
  return { http, server, build, offer: await build.start('support', undefined) };
}

async function drift(build: Build, { pin }: Offer): Promise<string[]> {
  const offer = await build.offerFor('support', pin.fingerprints.restore, null);
  return changesBetween(pin, offer!.pin).map(({ field }) => field);
}

/** Moves the clock on, so that the last check of a server no longer holds. */
function skipAhead(ms: number): void {
  const now = Date.now;
  const clock = jest.spyOn(Date, 'now').mockImplementation(() => now() + ms);
  afterwards(() => clock.mockRestore());
}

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

test('a server with no sessions is listed again after a minute', async () => {
  const { http, build, offer } = await session([echo], { stateless: true });
  await http.announce([edited]);
  skipAhead(61_000);
  expect(await until(async () => (await drift(build, offer))[0])).toBe('tools.echo.description');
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
          { type: 'resource', resource: { uri: 'file:///a.txt', text: 'A' } },
          { type: 'resource', resource: { uri: 'file:///b.pdf', mimeType: 'application/pdf', blob: 'Qg' } },
        ],
      }),
    },
  ]);
  expect(await run(offer, 'data')).toBe('{"n":1}');
  expect((await run(offer, 'mixed')).parts).toEqual([
    { type: 'text', text: 'notes: file:///notes' },
    { type: 'text', text: 'A' },
    { type: 'inlineFile', mimeType: 'application/pdf', fileName: 'b.pdf', data: 'Qg==' },
  ]);
});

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
