// What an erasure and a deletion reach, and what they say of the rest.
import { expect } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import { z } from 'zod';
import { segmentsAt } from '../../src/client/transport/address.js';
import { SessionClient, UnknownOutcomeError, waitFor } from '../../src/index.js';
import { messageToJson } from '../../src/messages/codecs.js';
import { copyNonce, messageSignature, verdictSignature } from '../../src/session/frozen/ids.js';
import { memoIn } from '../../src/store/executions.js';
import { timestampMs } from '../../src/store/server-calls.js';
import { spiedSessions } from '../client/spy.js';
import { variedText } from '../support/history.js';
import { holdersOf } from '../support/stored-text.js';
import {
  collect,
  concurrentTest,
  entriesOf,
  eventually,
  gate,
  loopOf,
  pendingOf,
  toolOf,
  useWorld,
  type World,
} from '../support/world.js';

const CARD = '4111111111111111';
const LARGE = `${variedText(200_000)} ${CARD}`;

useWorld();

/** A message that makes the model call these tools. */
const calling = (...calls: [name: string, input?: object][]) => JSON.stringify(calls);

function script({ messages }: any) {
  const { role, text = '', content } = messages.at(-1).message;
  if (role !== 'user' || !text.startsWith('[[')) return content?.slice(0, 200) ?? 'Done.';
  return { calls: JSON.parse(text).map(([name, input]: any) => ({ name, arguments: input })) };
}

/** A client whose listings show only what was started at least this long ago. */
async function laggingSessions(world: World, lagMs: number, timeoutMs: number) {
  const connection = await Connection.connect({ address: world.address });
  world.defer(() => connection.close());
  const service: any = connection.workflowService;
  const list = service.listWorkflowExecutions;
  service.listWorkflowExecutions = async (request: unknown) => {
    const page = await list(request);
    page.executions = page.executions.filter((run: any) => timestampMs(run.startTime)! < Date.now() - lagMs);
    return page;
  };
  return new SessionClient(new Client({ connection }), { taskQueue: world.taskQueue, timeoutMs });
}

/** Has earlier runs, sealed parts, a large value, the work of a wait, and a delegate with a segment. */
async function sprawlingSession(world: World) {
  const tools = [
    toolOf('read', () => LARGE),
    toolOf('job', () => waitFor({ activity: { type: 'job', taskQueue: 'unserved', args: [CARD] }, timeout: 200 })),
  ];
  const helper = loopOf({ name: 'helper', description: 'Helps.', script, tools });
  await world.deploy(loopOf({ script, tools, delegates: [helper] }), { housekeeping: { rolloverEvents: 30 } });
  const session = world.session();
  await session.ask(calling(['read'], ['job'], ['helper', { task: calling(['read', { card: CARD }]) }]));
  for (const seed of [1, 2, 3]) await session.ask(`${variedText(100_000, seed)} ${CARD}`);
  await eventually(async () => !(await world.workflows('loopWork')).some(({ closeTime }) => !closeTime));
  return session;
}

concurrentTest(
  'with listings that show nothing, all that the log names goes, and no success is claimed',
  async (world) => {
    const session = await sprawlingSession(world);
    const blind = (await laggingSessions(world, Infinity, 3_000)).session(session.id);
    const kinds = (await holdersOf(world, CARD)).map((id) => /^longloop-(\w+)/.exec(id)?.[1] ?? 'run');
    expect(new Set(kinds)).toEqual(new Set(['run', 'segment', 'delegate', 'work']));

    await expect(blind.erase({ text: CARD })).rejects.toThrow(/has not confirmed/);
    expect(await holdersOf(world, CARD)).toEqual([]);
    expect(await blind.delete({ timeoutMs: 30_000 })).toEqual({ finished: false });
    expect(await holdersOf(world, 'longloop')).toEqual([]);
  },
);

concurrentTest('with listings that lag, a segment that no entry names goes too', async (world) => {
  await world.deploy(loopOf());
  const session = world.session();
  await session.ask('Hello');
  const lagging = (await laggingSessions(world, 2_000, 30_000)).session(session.id);
  const address = { id: session.id, endpoint: { client: world.client, taskQueue: world.taskQueue } as any };
  for (const remove of [() => lagging.erase({ text: CARD }), () => lagging.delete()]) {
    const { nonce } = memoIn(await world.handle(session).describe())!;
    await segmentsAt(address, nonce).write(Buffer.from(CARD));
    await remove();
    expect(await holdersOf(world, CARD)).toEqual([]);
  }
});

concurrentTest(
  'with listings that lag, an idle session is deleted with a segment that has just come',
  async (world) => {
    await world.deploy(loopOf());
    const session = world.session();
    await session.ask('Hello');
    const lagging = await laggingSessions(world, 2_000, 30_000);
    await eventually(async () => (await collect(lagging.list())).length === 1);
    const address = { id: session.id, endpoint: { client: world.client, taskQueue: world.taskQueue } as any };
    await segmentsAt(address, memoIn(await world.handle(session).describe())!.nonce).write(Buffer.from(CARD));
    expect(await lagging.session(session.id).delete()).toEqual({ finished: true });
    expect(await holdersOf(world, CARD)).toEqual([]);
  },
);

concurrentTest('the copy of an overlapping erasure that died goes too, however young', async (world) => {
  await world.deploy(loopOf());
  const session = world.session();
  await session.ask(CARD);
  const { nonce } = memoIn(await world.handle(session).describe())!;
  const address = { id: session.id, endpoint: { client: world.client, taskQueue: world.taskQueue } as any };
  let written: Promise<unknown> | undefined;
  const afterRequest = ({ name }: any) =>
    name === 'startWorkflowExecution' &&
    (written ??= segmentsAt(address, copyNonce(session.id, nonce, 'other')).write(Buffer.from(CARD)));
  await (await spiedSessions(world, { afterRequest })).sessions.session(session.id).erase({ text: CARD });
  expect([await written, await holdersOf(world, CARD)]).toEqual([expect.any(String), []]);
});

concurrentTest('erasures of one session that overlap all succeed', async (world) => {
  await world.deploy(loopOf());
  const session = world.session();
  const texts = Array.from({ length: 6 }, (_, n) => `secret number ${n}`);
  await session.ask(`${texts.join()} ${LARGE}`);
  await Promise.all(texts.map((text) => session.erase({ text })));
  expect(await holdersOf(world, 'secret number')).toEqual([]);
  expect((await session.transcript())[0]).toMatchObject({ text: `${texts.map(() => '[erased]').join()} ${LARGE}` });
});

concurrentTest(
  'on a server that puts off deleting what has just closed, overlapping erasures succeed',
  async (world) => {
    await world.deploy(loopOf());
    const sessions = Array.from({ length: 6 }, () => world.session());
    await Promise.all(sessions.map((session) => session.ask(CARD)));
    await Promise.all(sessions.map((session) => session.erase({ text: CARD })));
    expect(await holdersOf(world, CARD)).toEqual([]);
  },
  { ownServer: { tuned: false, dynamicConfig: { 'history.transferProcessorUpdateAckInterval': '4s' } } },
);

concurrentTest("text files are erased in, and the result names other files and the team's workflows", async (world) => {
  const job = ({ message }: any) =>
    waitFor({
      workflow: { type: 'loopSession', taskQueue: world.taskQueue, args: [{ loop: 'team', message, once: true }] },
    });
  await world.deploy([loopOf({ script, tools: [toolOf('job', job)] }), loopOf({ name: 'team' })]);
  const source = world.session();
  const file = (fileName: string, mimeType: string, bytes: Buffer) =>
    ({ type: 'inlineFile', fileName, mimeType, data: bytes.toString('base64') }) as const;
  await source.ask([
    file('cards.csv', 'text/csv; charset=utf-16le', Buffer.from(`\ufeffcard\r\n${CARD}\r\n`, 'utf16le')),
    file('scan.pdf', 'application/pdf', Buffer.from('%PDF')),
  ]);
  const session = await source.fork(`${source.id}-fork`);
  await source.delete();
  await session.ask(calling(['job', { message: CARD }], ['job', { message: 'Nothing secret' }]));
  // After this, the log no longer gives the ids of the workflows.
  await session.erase({ text: 'another text' });

  const { notErased } = await session.erase({ text: CARD });
  const holders = await holdersOf(world, CARD);
  expect(holders).toEqual([expect.stringMatching(/^longloop-job-/)]);
  expect(notErased).toEqual([
    { kind: 'workflow', id: holders[0] },
    { kind: 'file', name: 'scan.pdf', offset: expect.any(Number) },
    { kind: 'session', id: source.id },
  ]);
  expect((await session.erase({ text: CARD })).notErased).toEqual(notErased);
  const [{ parts }] = (await session.transcript()) as any;
  expect(parts[0]).toEqual(file('cards.csv', 'text/csv; charset=utf-8', Buffer.from('card\r\n[erased]\r\n')));
});

concurrentTest('deleting a fork spares the delegates of its source', async (world) => {
  await world.deploy(loopOf({ script, delegates: [loopOf({ name: 'helper', description: 'Helps.' })] }));
  const source = world.session();
  await source.ask(calling(['helper', { task: 'Go' }]));
  await (await source.fork(`${source.id}-fork`)).delete();
  const [{ session: delegate }] = await entriesOf(source, 'delegated');
  expect(await world.sessions.session(delegate).transcript()).toHaveLength(2);
});

concurrentTest('a request whose call an erasure changes is void, and is made again', async (world) => {
  const made: unknown[] = [];
  const pay = toolOf('pay', ({ wait, ...input }) => (wait ? waitFor(wait) : void made.push(input)), {
    input: z.object({ to: z.string(), wait: z.any().optional() }),
    approval: true,
    onWake: ({ to }: any) => void made.push({ to, woke: true }),
  });
  const lose = () => Promise.reject(new UnknownOutcomeError('Lost.'));
  await world.deploy(loopOf({ script, tools: [pay, toolOf('lose', lose, { onUnknownOutcome: 'hold' })] }));
  const session = world.session();
  const { id } = await session.send(
    calling(['pay', { to: 'someone else' }], ['pay', { to: CARD }], ['lose', { to: CARD }], ['pay', { to: 'nobody' }]),
  );
  const [other, asked, held, edited] = await pendingOf(session, 4);
  const later = JSON.stringify({ to: CARD, wait: { event: 'due', background: 'Later.' } });
  await session.decide({ id: edited!.id, approved: true, arguments: later });
  await eventually(async () => (await session.status()).waits.length === 1);

  await session.erase({ text: CARD });
  expect(await holdersOf(world, verdictSignature(later))).toEqual([]);
  await expect(session.decide({ id: asked!.id, approved: true })).rejects.toMatchObject({ code: 'conflict' });
  await expect(session.settle({ id: held!.id, rerun: true })).rejects.toMatchObject({ code: 'not_found' });
  await session.notify({ event: 'due' });
  const again = await pendingOf(session, 4);
  expect(again).toMatchObject([
    { replaces: edited!.id, input: { to: '[erased]' } },
    other!,
    { replaces: asked!.id, input: { to: '[erased]' } },
    { kind: 'unknown_outcome', arguments: '{"to":"[erased]"}' },
  ]);
  expect(made).toEqual([]);

  await session.decide({ id: again[0]!.id, approved: true });
  await eventually(() => made.length === 1);
  await session.decide({ id: other!.id, approved: true });
  await session.decide({ id: again[2]!.id, approved: false });
  await session.settle({ id: again[3]!.id, result: 'Checked.' });
  expect((await session.reply(id)).outcome).toBe('answered');
  expect(made).toEqual([{ to: '[erased]', woke: true }, { to: 'someone else' }]);
});

concurrentTest('a call that has not started is not made with arguments that an erasure has changed', async (world) => {
  const made: unknown[] = [];
  const tools = [
    toolOf('first', () => 'ok', { approval: true, writesState: true }),
    toolOf('second', (input) => void made.push(input)),
  ];
  await world.deploy(loopOf({ script, tools, state: z.object({}) }));
  const session = world.session();
  const { id } = await session.send(calling(['first'], ['second', { to: CARD }]));
  const [request] = await pendingOf(session);
  await session.erase({ text: CARD });
  await session.decide({ id: request!.id, approved: true });
  expect([(await session.reply(id)).text, made]).toEqual([expect.stringContaining('has been erased'), []]);
});

concurrentTest('a repeat of what was erased succeeds, and does not bring the text back', async (world) => {
  await world.deploy(loopOf());
  const session = world.session();
  const sendAll = async () => {
    await session.ask(CARD, { id: 'small' });
    await session.ask(LARGE, { id: 'large' });
    await session.notify({ event: 'paid', id: 'hook', payload: CARD });
  };
  await sendAll();
  await session.erase({ text: CARD });
  const { length } = await session.status();
  await sendAll();
  expect((await session.status()).length).toBe(length);
  expect(await holdersOf(world, CARD)).toEqual([]);
  expect(await holdersOf(world, messageSignature(messageToJson({ role: 'user', text: CARD })))).toEqual([]);
});

concurrentTest('the result of a call that began before an erasure comes without its contents', async (world) => {
  const finish = gate();
  const slow = toolOf('slow', ({ isLarge }) => finish.opened.then(() => (isLarge ? LARGE : CARD)), { timeout: '1s' });
  await world.deploy(loopOf({ script, tools: [slow] }));
  const session = world.session();
  await session.ask(calling(['slow'], ['slow', { isLarge: true }]));
  await session.erase({ text: CARD });
  finish.open();

  await eventually(async () => (await entriesOf(session, 'late_result')).length === 2);
  const withheld = { status: 'ok', message: { content: expect.stringContaining('withheld') } };
  expect(await entriesOf(session, 'late_result')).toMatchObject([withheld, withheld]);
  await eventually(async () => (await holdersOf(world, CARD)).length === 0);
});

concurrentTest('a call that ends after an erasure and a close leaves a record, without its contents', async (world) => {
  const finish = gate();
  await world.deploy(
    loopOf({ script, tools: [toolOf('slow', () => finish.opened.then(() => CARD), { timeout: '1s' })] }),
  );
  const session = world.session();
  await session.ask(calling(['slow']));
  await session.erase({ text: CARD });
  await session.close();
  finish.open();

  const kept = await eventually(async () => (await session.resultsAfterClose())[0]);
  expect(kept).toMatchObject({ tool: 'slow', status: 'ok', text: expect.stringContaining('withheld') });
  expect(await holdersOf(world, CARD)).toEqual([]);
});
