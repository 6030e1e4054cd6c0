// Records one history of each kind of run into test/histories/<name>. Build first.
import { mkdir, writeFile } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { historyToJSON } from '@temporalio/common/lib/proto-utils';
import { NativeConnection } from '@temporalio/worker';
import { z } from 'zod';
import { defineLoop, defineTool, SessionClient, UnknownOutcomeError } from '../../dist/src/index.js';
import { startDevServer } from '../../dist/src/server/dev-server.js';
import { scriptedClient } from '../../dist/src/testing/index.js';
import { createLoopWorker } from '../../dist/src/worker/index.js';

const folder = new URL(`../histories/${z.string().parse(process.argv[2])}/`, import.meta.url);
await mkdir(folder);

const identity = 'recorder';
const server = await startDevServer();
const connection = await NativeConnection.connect({ address: server.address });
const client = new Client({ connection: await Connection.connect({ address: server.address }), identity });
const sessions = new SessionClient(client);

const tool = (name, run, options) => defineTool({ name, description: name, input: z.object({}), run, ...options });
const tools = [
  tool('look', () => 'seen'),
  tool('pay', () => 'paid', { approval: true }),
  tool('wire', () => Promise.reject(new UnknownOutcomeError('The bank hung up.')), { onUnknownOutcome: 'hold' }),
  tool('page', () => 'text '.repeat(8_000)),
  tool('book', () => 'text '.repeat(30_000)),
];
/** Calls the tools that the user's message names. */
const scripted = scriptedClient(({ messages, tools: offered }) => {
  const { role, text } = messages.at(-1).message;
  const names = role === 'user' ? text.split(' ').filter((word) => offered.some(({ name }) => name === word)) : [];
  const usage = { inputTokens: 10, outputTokens: 2, totalTokens: 12 };
  return names.length > 0
    ? { calls: names.map((name) => ({ name, arguments: { task: 'pay' } })), usage }
    : { text: 'Done.', usage };
});

async function withWorker(model, housekeeping, work) {
  const common = { client: scripted, model: { provider: 'test', name: model }, tools };
  const helper = defineLoop({ ...common, name: 'helper', description: 'Helps.' });
  const loop = defineLoop({
    ...common,
    name: 'agent',
    delegates: [helper],
    modes: { other: {} },
    briefing: () => 'Monday.',
  });
  await (await createLoopWorker({ loops: [loop], connection, identity, housekeeping })).runUntil(work);
}

const session = (id) => sessions.session(id, { loop: 'agent' });
async function answer(id, text, verdict) {
  const sent = await session(id).send(text);
  let pending;
  while (!([pending] = (await session(id).status()).pending)[0]) await sleep(50);
  await verdict(session(id), pending.id);
  await session(id).reply(sent.id);
}
const approve = (waiting, id) => waiting.decide({ id, approved: true, actor: 'lead' });

await withWorker('a', undefined, async () => {
  await session('plain').ask('look look');
  await session('plain').setMode('other');
  await client.workflow.getHandle('plain').signal('send', { text: 7 });
  await session('plain').ask('Thanks');
  await session('plain').close();
  const once = { loop: 'agent', message: 'look', once: true };
  await client.workflow.execute('loopSession', { workflowId: 'once', taskQueue: 'longloop', args: [once] });

  await answer('approval', 'pay look', approve);
  await answer('approval', 'wire', (waiting, id) => waiting.settle({ id, result: 'sent' }));
  await answer('approval', 'pay', (waiting) => waiting.interrupt());
  await answer('delegate', 'helper', approve);
  await answer('delegate', 'helper', (waiting) => waiting.interrupt());

  await session('compaction').ask('look');
  await session('compaction').compact();
  await session('compaction').ask('Thanks');
  await session('drift').ask('Hello');
});
await withWorker('b', undefined, async () => {
  const { fingerprint, messageId } = await session('drift')
    .ask('look')
    .catch((error) => error);
  await sleep(2_500);
  await session('drift').adopt({ fingerprint, actor: 'ops' });
  await session('drift').reply(messageId);
});
await withWorker('a', { rolloverEvents: 16, segmentCheckMs: 1_000 }, async () => {
  await session('rollover').ask('page book');
  await session('rollover').ask('Thanks');
  await session('rollover').close();
  await sleep(6_000);
});

const counts = new Map();
const runs = [];
for await (const run of client.workflow.list()) runs.unshift(run);
for (const { workflowId, runId } of runs.sort((a, b) => a.startTime - b.startTime)) {
  const kind = { 'longloop-s': 'segment', 'longloop-d': 'delegate-child' }[workflowId.slice(0, 10)] ?? workflowId;
  counts.set(kind, (counts.get(kind) ?? 0) + 1);
  const history = JSON.parse(historyToJSON(await client.workflow.getHandle(workflowId, runId).fetchHistory()));
  await writeFile(new URL(`${kind}-${counts.get(kind)}.json`, folder), `${JSON.stringify({ workflowId, history })}\n`);
}
await client.connection.close();
await connection.close();
await server.stop();
