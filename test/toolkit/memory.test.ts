import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { directoryStore } from '../../src/files/index.js';
import { createHandler } from '../../src/http/index.js';
import { SessionClient } from '../../src/index.js';
import { memoryTools } from '../../src/toolkit/index.js';
import { createLoopWorker } from '../../src/worker/index.js';
import { runInProcess } from '../cli/in-process.js';
import { newDirectory } from '../files/support.js';
import { postOf } from '../http/serve.js';
import { entriesOf, toolOf, useWorld } from '../support/world.js';
import { withStore } from '../workspace/agent.js';
import { agent, call, storedText } from './support.js';

const world = useWorld();

const claim = toolOf('claim', ({ key, note }, { memory, sessionId }) =>
  memory.update(key, (held: unknown) => held ?? { by: sessionId, note }),
);
const clerk = (requests?: any[]) =>
  agent(
    {
      context: z.object({ customer: z.string().optional() }),
      memory: { scope: ({ context }: any) => context.customer },
      tools: [memoryTools(), claim],
    },
    requests,
  );
const sessionFor = (customer?: string) => world.session({ context: customer ? { customer } : {} });

test('the model remembers for later sessions of its scope, and can neither forge nor undo a claim', async () => {
  const { options, path } = withStore(world);
  const requests: any[] = [];
  await world.deploy(clerk(requests), options);
  const [first, second] = [sessionFor('acme'), sessionFor('acme')];
  expect(await call(first, 'remember', { key: 'terms', value: 'Pays in euros' })).toBe('Remembered.');
  await call(first, 'remember', { key: 'invoice/7', value: 'Is claimed' });
  await call(first, 'claim', { key: 'invoice/7' });
  const [turn] = await entriesOf(first, 'turn');
  expect((await world.sessions.memory('acme').list())[2]).toEqual({
    key: 'notes/terms',
    value: 'Pays in euros',
    writtenBy: { session: first.id, tool: 'remember', call: turn.turn.calls[0].id, turn: turn.offset },
    time: expect.any(Number),
  });
  await first.delete({ timeoutMs: 0 });
  await world.sessions.sweep({ graceMs: 0 });

  expect(JSON.parse(await call(second, 'search_memory', { query: 'euro' }))).toMatchObject({ value: 'Pays in euros' });
  expect(requests.at(-1).system).toBe('');
  expect(await call(sessionFor('other'), 'search_memory')).toBe('Nothing was found.');
  expect(await call(sessionFor(), 'search_memory')).toMatch(/^Error: Invalid scope/);
  await world.sessions.memory('acme').update('notes/iban', () => 'Checked by hand');
  for (const tool of ['forget', 'remember']) {
    await call(second, tool, { key: 'invoice/7', value: 'unpaid' });
    expect(await call(second, tool, { key: 'iban', value: 'Another' })).toMatch(/^Error: The application keeps/);
  }
  expect(JSON.parse(await call(second, 'claim', { key: 'invoice/7' }))).toEqual({ by: first.id });
  expect(await call(second, 'forget', { key: 'notes/terms' })).toBe('Forgotten.');
  expect(storedText(path)).not.toContain('euros');
});

test('an erasure covers what the session wrote, keeps its claims, and names what others wrote', async () => {
  const { options, path } = withStore(world);
  await world.deploy(clerk(), options);
  const [session, memory, text] = [sessionFor('acme'), world.sessions.memory('acme'), '4242424242424242'];
  await call(session, 'claim', { key: 'invoice/7', note: `Card ${text}` });
  await memory.update<any>('invoice/7', (held) => ({ ...held, checked: true }));
  await call(session, 'remember', { key: `card ${text}`, value: 'Is stolen' });
  for (const value of [text, 'Replaced']) await call(session, 'remember', { key: 'note', value });
  await memory.update('own', () => text);

  const withoutStore = new SessionClient(world.client, { taskQueue: world.taskQueue }).session(session.id);
  await expect(withoutStore.erase({ text })).rejects.toMatchObject({ code: 'no_store' });
  expect((await session.erase({ text })).notErased).toEqual([{ kind: 'memory', scope: 'acme', key: 'own' }]);
  await memory.delete('own');
  expect(storedText(path)).not.toContain(text);
  expect((await memory.list()).map(({ key, value }) => [key, value])).toEqual([
    ['invoice/7', { by: session.id, note: 'Card [erased]', checked: true }],
    ['notes/card [erased]', 'Is stolen'],
    ['notes/note', 'Replaced'],
  ]);
  expect(await call(sessionFor('acme'), 'search_memory')).not.toContain(text);
});

test('a call waits for a store that is down, and counts once though the answer to its write was lost', async () => {
  const { files } = withStore(world).options;
  let losses = 1;
  const putIfAbsent = async (key: string, bytes: any) => {
    const isMine = await files.putIfAbsent(key, bytes);
    if (key.startsWith('memory/') && losses-- > 0) throw new Error('socket hang up');
    return isMine;
  };
  const tools = [toolOf('count', (_, { memory }) => memory.update('count', (count = 0) => count + 1))];
  const loop = agent({ memory: { scope: () => 'all' }, tools });
  await world.deploy(loop, { files: { ...files, putIfAbsent } });
  const session = world.session();
  expect([await call(session, 'count'), await call(session, 'count'), losses]).toEqual(['1', '2', -1]);

  await world.deploy(loop, { files: directoryStore(newDirectory()) });
  expect(await call(session, 'count')).toMatch(/^Error: .*this process has another/);
});

test('memory needs a scope and a file store', async () => {
  expect(() => agent({ tools: [memoryTools()] })).toThrow('memory: the loop needs a scope');
  await expect(createLoopWorker({ loops: [clerk()], connection: world.native })).rejects.toMatchObject({
    code: 'no_store',
  });
});

test('the CLI sets, lists, searches and deletes values', async () => {
  const env = { LONGLOOP_FILES: newDirectory() };
  const run = (...args: string[]) => runInProcess([...args, '--address', world.address], env);
  expect(await run('remember', 'acme', 'terms', 'net 30')).toMatchObject({ code: 2 });
  expect(await run('remember', 'acme', 'terms', '"net 30"', '--actor', 'ann')).toMatchObject({ code: 0 });
  expect((await run('memory', 'acme')).stdout).toMatch(/^terms\t"net 30"\tann\t/);
  expect((await run('memory', 'acme', '--search', 'gross', '--json')).stdout).toBe('[]\n');
  expect([(await run('forget', 'acme', 'terms')).code, (await run('forget', 'acme', 'terms')).code]).toEqual([0, 6]);
});

test('over HTTP a caller reads and changes only the scope that its grant names', async () => {
  const sessions = new SessionClient(world.client, { files: directoryStore(newDirectory()) });
  const scope = 'a/b &?';
  const ask = async (grant: object, path: string, body?: object) => {
    const url = `http://app.test/memory${path}${path.includes('?') ? '&' : '?'}scope=${encodeURIComponent(scope)}`;
    const response = await createHandler({ sessions, authorize: () => grant })(new Request(url, body && postOf(body)));
    return response.ok ? response.json() : response.status;
  };
  const grant = { scope, actor: 'ann' };
  for (const key of ['c', 'a', 'b']) await ask(grant, '/set', { key, value: `Item ${key.repeat(3)}` });
  for (const other of [{}, { scope: 'a' }, { context: { customer: scope } }])
    expect([await ask(other, ''), await ask(other, '/delete', { key: 'a' })]).toEqual([403, 403]);
  const first = { entries: [{ key: 'a', writtenBy: { actor: 'ann' } }, { key: 'b' }], next: 'b' };
  expect(await ask(grant, '?limit=2')).toMatchObject(first);
  expect(await ask(grant, '?after=b')).toEqual({ entries: [expect.objectContaining({ value: 'Item ccc' })] });
  expect(await ask(grant, '?search=bbb')).toMatchObject({ entries: [{ key: 'b' }] });
  expect(await ask(grant, '/set', { key: 'a' })).toBe(400);
  expect(await ask(grant, '/delete', { key: 'a' })).toEqual({ deleted: true });
  expect(await sessions.memory(scope).get('a')).toBeUndefined();
});
