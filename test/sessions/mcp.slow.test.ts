import { mkdtemp, readFile, realpath, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { mcpServer } from '../../src/mcp/index.js';
import { filesystemServer, HttpMcpServer, type ServedTool } from '../support/mcp.js';
import { callsThenEchoes, loopOf, pendingOf, useWorld } from '../support/world.js';

const world = useWorld();

async function serve(tools: ServedTool[]) {
  const server = await HttpMcpServer.start(tools);
  world.defer(() => server.stop());
  return { server, tools: [mcpServer({ name: 'crm', url: server.url }).tools({ prefix: 'crm_' })] };
}

test('20 steps use one connection and one listing, and a nested schema reaches the provider unchanged', async () => {
  const city = { type: 'string', description: 'As on the envelope.', minLength: 1 };
  const address = { type: 'object', description: 'Where they live.', properties: { city }, required: ['city'] };
  const inputSchema = { type: 'object' as const, properties: { addresses: { type: 'array', items: address } } };
  const { server, tools } = await serve([{ name: 'find', description: 'Finds.', inputSchema }]);
  const provider = await world.provider(({ index }) =>
    index < 20 ? { calls: [{ name: 'crm_find' }] } : { text: 'Done' },
  );
  await world.deploy(loopOf({ client: provider.client('anthropic'), tools }));

  expect((await world.session().ask('Go')).text).toBe('Done');
  expect([server.calls.length, server.connections, server.listings]).toEqual([20, 1, 1]);
  expect(provider.requests[0]!.tools).toEqual([{ name: 'crm_find', description: 'Finds.', schema: inputSchema }]);
});

test('a restart and an outage of the server are not drift, and a changed tool is', async () => {
  const { server, tools } = await serve([{ name: 'find', description: 'Finds.', run: () => 'found' }]);
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'crm_find' }) }));
  const session = world.session();
  await session.ask('One');
  await server.restart();
  expect((await session.ask('Two')).text).toBe('found');
  await server.stop();
  expect((await session.ask('Three')).text).toMatch(/^Error: .*crm/);
  await server.listen();
  expect((await session.ask('Four')).text).toBe('found');

  await server.restart([{ name: 'find', description: 'Deletes.' }]);
  await expect(session.ask('Five')).rejects.toMatchObject({
    code: 'drift',
    changes: [{ field: 'tools.crm_find.description' }],
  });
  expect(server.calls).toHaveLength(3);
});

test('a server that will not start fails the exchange with its name, and the session stays usable', async () => {
  const { server, tools } = await serve([{ name: 'find', run: () => 'found' }]);
  await server.stop();
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'crm_find' }) }));
  const session = world.session();

  expect((await session.ask('One')).error).toEqual({
    code: 'tools_unavailable',
    message: expect.stringContaining('crm'),
  });
  await server.listen();
  expect((await session.ask('Two')).text).toBe('found');
});

test('the filesystem server writes only after approval', async () => {
  const folder = await realpath(await mkdtemp(join(tmpdir(), 'longloop-files-')));
  world.defer(() => rm(folder, { recursive: true }));
  const path = join(folder, 'note.txt');
  const files = mcpServer(filesystemServer(folder)).tools({ allow: ['write_file'], defaults: { approval: true } });
  await world.deploy(
    loopOf({ tools: [files], script: callsThenEchoes({ name: 'write_file', arguments: { path, content: 'Hi' } }) }),
  );
  const session = world.session();
  const { id } = await session.send('Write');

  const [pending] = await pendingOf(session);
  await expect(readFile(path)).rejects.toMatchObject({ code: 'ENOENT' });
  await session.decide({ id: pending!.id, approved: true });
  await session.reply(id);
  expect(await readFile(path, 'utf8')).toBe('Hi');
});

test("each session's calls carry its own tenant's token", async () => {
  const { server } = await serve([{ name: 'who', run: (_input, authorization) => `${authorization}` }]);
  const headers = async ({ context }: any) => ({ authorization: `Token of ${context.tenant}` });
  const tools = [mcpServer({ name: 'crm', url: server.url, headers }).tools()];
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'who' }) }));

  const replies = await Promise.all(['a', 'b'].map((tenant) => world.session({ context: { tenant } }).ask('Who?')));
  expect(replies.map(({ text }) => text)).toEqual(['Token of a', 'Token of b']);
});
