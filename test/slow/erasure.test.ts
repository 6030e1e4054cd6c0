import { expect } from '@jest/globals';
import { Client } from '@temporalio/client';
import { z } from 'zod';
import { SessionClient, waitFor } from '../../src/index.js';
import { readableText } from '../support/history.js';
import { holdersOf } from '../support/stored-text.js';
import {
  aborted,
  concurrentTest,
  entriesOf,
  eventually,
  gate,
  loopOf,
  pendingOf,
  toolOf,
  useWorld,
} from '../support/world.js';

const CARD = '4111111111111111';

useWorld();

/** The model calls the tool that a message names first, with the rest of the message. */
function cardLoop(requests: string[] = [], paid: unknown[] = []) {
  const script = (request: any) => {
    requests.push(JSON.stringify(request.messages));
    const { role, text } = request.messages.at(-1).message;
    if (request.purpose) return `They gave the card ${CARD}.`;
    const [name, card] = role === 'user' ? text.split(' ') : [];
    return card ? { calls: [{ name, arguments: name === 'helper' ? { task: card } : { card } }] } : 'Done.';
  };
  const tools = [
    toolOf('read', ({ card }) => `${'x'.repeat(200_000)} ${card}`),
    toolOf('keep', ({ card }, { setState }) => setState({ card }), { writesState: true }),
    toolOf('remind', ({ card }) => waitFor({ event: 'due', data: card, background: 'Later.' }), {
      onWake: (_: unknown, { data }: any) => `Due: ${data}`,
    }),
    toolOf('pay', (input, { idempotencyKey }) => void paid.push([input, idempotencyKey]), { approval: true }),
  ];
  const delegates = [loopOf({ name: 'helper', description: 'Helps.', script: () => `I saw ${CARD}.` })];
  return loopOf({ script, tools, delegates, state: z.object({ card: z.string().default('') }) });
}

concurrentTest('a text is gone from a session that has rolled over, compacted, delegated and waits', async (world) => {
  const [requests, paid] = [[] as string[], [] as unknown[]];
  await world.deploy(cardLoop(requests, paid), { housekeeping: { rolloverEvents: 40 } });
  const session = world.session();
  for (const tool of ['read', 'keep', 'helper', 'remind']) await session.ask(`${tool} ${CARD}`);
  await session.compact();
  const { id } = await session.send(`pay ${CARD}`);
  const [request] = await pendingOf(session);
  const [before, entries] = [await session.status(), await entriesOf(session)];
  expect(await holdersOf(world, CARD)).not.toEqual([]);

  await expect(session.erase({ text: '4111' })).rejects.toThrow(/at least 8/);
  const { count } = await session.erase({ text: CARD, actor: 'privacy', reason: `It was ${CARD}` });
  expect(count).toBeGreaterThan(10);
  expect(await holdersOf(world, CARD)).toEqual([]);
  const [again] = await pendingOf(session);
  expect(again).toMatchObject({ replaces: request!.id, arguments: '{"card":"[erased]"}', input: { card: '[erased]' } });
  expect(await session.status()).toMatchObject({ usage: before.usage, waits: before.waits });
  expect(await session.state()).toEqual({ card: '[erased]' });
  const after = await entriesOf(session);
  const added = ['erased', 'approval_withdrawn', 'approval_requested'];
  expect(after.map(({ type }) => type)).toEqual([...entries.map(({ type }) => type), ...added]);
  expect(after[entries.length]).toMatchObject({ actor: 'privacy', reason: 'It was [erased]' });

  requests.length = 0;
  await session.decide({ id: again!.id, approved: true });
  expect(await session.reply(id)).toMatchObject({ outcome: 'answered' });
  await session.notify({ event: 'due' });
  const [wake] = await pendingOf(session);
  expect(wake).toMatchObject({ tool: 'remind', arguments: '{"card":"[erased]"}' });
  await session.decide({ id: wake!.id, approved: true });
  await session.reply(before.waits[0]!.id);
  expect(paid).toEqual([[{ card: '[erased]' }, expect.any(String)]]);
  expect(requests.at(-1)).toContain('Due: [erased]');
  expect(requests.join()).not.toContain(CARD);
  expect(await world.taskFailures(session).catch(() => [])).toEqual([]);
});

concurrentTest('an erasure that dies at any request leaves the session whole, and can be repeated', async (world) => {
  await world.deploy(cardLoop());
  const session = world.session();
  await session.ask(`read ${CARD}`);
  // An erasure drops the replay data of later turns, and with it their provider.
  const textOf = (transcript: unknown) =>
    JSON.stringify(transcript, (key, value) => (key === 'provider' ? undefined : value)).replace(
      /x{100,}/,
      (run) => `${run.length} x`,
    );
  const whole = textOf(await session.transcript());

  // From its nth write on, this client never hears or says anything again, as if its process had been killed.
  const writes = /^(StartWorkflowExecution|UpdateWorkflowExecution|DeleteWorkflowExecution)$/i;
  const seen = new Set<string>();
  for (let nth = 1; !seen.has('deleteWorkflowExecution'); nth += 1) {
    const died = gate();
    let made = 0;
    const service = new Proxy(world.client.connection.workflowService, {
      get:
        (target: any, name: string) =>
        (...args: unknown[]) => {
          if (made >= nth) return new Promise(() => {});
          const answer = target[name](...args);
          if (!writes.test(name) || (made += 1) < nth) return answer;
          seen.add(name);
          return answer.finally(died.open).then(() => new Promise(() => {}));
        },
    });
    const connection = Object.create(world.client.connection, { workflowService: { value: service } });
    void new SessionClient(new Client({ connection }), { taskQueue: world.taskQueue })
      .session(session.id)
      .erase({ text: CARD });
    await died.opened;
    await world.deploy(cardLoop());
    const transcript = await eventually(() => session.transcript().catch(() => undefined));
    expect([whole, whole.replaceAll(CARD, '[erased]')]).toContain(textOf(transcript));
  }
  await session.erase({ text: CARD });
  expect(await holdersOf(world, CARD)).toEqual([]);
  expect(textOf(await session.transcript())).toBe(whole.replaceAll(CARD, '[erased]'));
});

concurrentTest('an erasure is refused while a tool runs, and messages sent during one land once', async (world) => {
  const running = gate();
  const slow = toolOf('slow', (_, { signal }) => (running.open(), aborted(signal)));
  const script = ({ messages }: any) =>
    messages.at(-1).message.text === CARD ? { calls: [{ name: 'slow' }] } : 'Done.';
  await world.deploy(loopOf({ script, tools: [slow] }));
  const session = world.session();
  const { id } = await session.send(CARD);
  await running.opened;
  await expect(session.erase({ text: CARD })).rejects.toMatchObject({ code: 'busy' });
  await session.interrupt();
  await session.reply(id);

  const texts = Array.from({ length: 8 }, (_, n) => `Message ${n}`);
  const erasing = eventually(
    () => session.erase({ text: CARD }).catch((error) => expect(error.code).toBe('busy')),
    200_000,
  );
  for (const text of texts) await session.ask(text, { id: text });
  await erasing;
  for (const text of texts) await session.ask(text, { id: text });
  const said = (await session.transcript()).flatMap((message: any) => (message.role === 'user' ? [message.text] : []));
  expect(said).toEqual(['[erased]', ...texts]);
});

concurrentTest('an erasure that the schema of the context would refuse changes nothing', async (world) => {
  const email = 'someone@example.com';
  await world.deploy(loopOf({ context: z.object({ email: z.email(), note: z.string() }) }));
  const session = world.session({ context: { email, note: CARD } });
  await session.ask('Hello');
  await expect(session.erase({ text: email })).rejects.toThrow(/schema refuses the context/);
  expect(await session.erase({ text: CARD })).toEqual({ count: 1 });
  const unnamed = world.sessions.session(session.id);
  expect((await unnamed.status()).context).toEqual({ email, note: '[erased]' });
  expect((await unnamed.ask('Again')).outcome).toBe('answered');
});

concurrentTest('an imported turn loses its replay data from the first occurrence on', async (world) => {
  await world.deploy(loopOf());
  const session = world.session();
  const turn = { provider: { kind: 'anthropic' as const }, text: 'Noted.', calls: [], providerData: 'sealed-thoughts' };
  await session.start({
    messages: [
      { role: 'user', text: CARD },
      { role: 'assistant', turn },
    ],
  });
  expect(await holdersOf(world, 'sealed-thoughts')).not.toEqual([]);
  await session.erase({ text: CARD });
  expect(await holdersOf(world, 'sealed-thoughts')).toEqual([]);
  expect(await session.transcript()).toMatchObject([{ text: '[erased]' }, { turn: { text: 'Noted.' } }]);
});

concurrentTest('a switch that is sent again, and refused by the run that it began, loses nothing', async (world) => {
  const running = gate();
  const slow = toolOf('slow', (_, { signal }) => (running.open(), aborted(signal)));
  const script = ({ messages }: any) =>
    messages.at(-1).message.text === 'Go' ? { calls: [{ name: 'slow' }] } : 'Done.';
  await world.deploy(loopOf({ script, tools: [slow] }));
  const session = world.session();
  await session.ask(CARD);
  const { runId } = await world.handle(session).describe();

  const { workflowService } = world.client.connection;
  const updateWorkflowExecution = async (request: any) => {
    const answer = await workflowService.updateWorkflowExecution(request);
    if (!readableText(request).includes('"carried"') || answer.outcome?.failure) return answer;
    await eventually(async () => (await world.handle(session).describe()).runId !== runId);
    await session.send('Go');
    await running.opened;
    return workflowService.updateWorkflowExecution(request);
  };
  const service = Object.create(workflowService, { updateWorkflowExecution: { value: updateWorkflowExecution } });
  const connection = Object.create(world.client.connection, { workflowService: { value: service } });
  const resending = new SessionClient(new Client({ connection }), { taskQueue: world.taskQueue, timeoutMs: 30_000 });

  expect(await resending.session(session.id).erase({ text: CARD })).toMatchObject({ count: 1 });
  expect((await session.transcript())[0]).toMatchObject({ text: '[erased]' });
  expect(await holdersOf(world, CARD)).toEqual([]);
});
