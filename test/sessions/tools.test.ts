import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { defineToolFactory, toolContent, UnknownOutcomeError } from '../../src/index.js';
import { PROTOCOLS } from '../support/provider.js';
import {
  aborted,
  callsThenEchoes,
  entriesOf,
  eventually,
  loopOf,
  pendingOf,
  toolOf,
  useWorld,
} from '../support/world.js';

const world = useWorld();

test('a tool that outlives its timeout is unknown, or if idempotent is retried with the same key', async () => {
  const runs: [string, string][] = [];
  const slowAtFirst = (name: string, options: object) =>
    toolOf(
      name,
      (_input, { idempotencyKey, signal }) => {
        runs.push([name, idempotencyKey]);
        return runs.filter(([other]) => other === name).length === 1 ? aborted(signal) : 'ok';
      },
      { timeout: '1s', ...options },
    );
  const tools = [slowAtFirst('once', {}), slowAtFirst('again', { idempotent: true })];
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'once' }, { name: 'again' }) }));

  expect((await world.session().ask('Go')).text).toMatch(/^Outcome unknown: .*timeout.* \| ok$/);
  expect(runs.map(([name]) => name).sort()).toEqual(['again', 'again', 'once']);
  expect(new Set(runs.map(([, key]) => key)).size).toBe(2);
});

test('only an idempotent tool is retried for an error marked retryable, and only so often', async () => {
  const runs = { flaky: 0, broken: 0, once: 0, plain: 0 };
  const failing = (name: keyof typeof runs, failures: number, retryable: boolean, options: object) =>
    toolOf(
      name,
      () => (++runs[name] > failures ? 'ok' : Promise.reject(Object.assign(new Error('503'), { retryable }))),
      options,
    );
  const tools = [
    failing('flaky', 1, true, { idempotent: true }),
    failing('broken', 9, true, { idempotent: true, attempts: 2 }),
    failing('once', 9, true, {}),
    failing('plain', 9, false, { idempotent: true }),
  ];
  await world.deploy(loopOf({ tools, script: callsThenEchoes(...tools.map(({ name }) => ({ name }))) }));

  expect((await world.session().ask('Go')).text).toBe('ok | Error: 503 | Error: 503 | Error: 503');
  expect(runs).toEqual({ flaky: 2, broken: 2, once: 1, plain: 1 });
});

test('an idempotent call that fails after a lost attempt is unknown, not failed', async () => {
  let runs = 0;
  const run = (_input: unknown, { signal }: any) =>
    ++runs === 1 ? aborted(signal) : Promise.reject(new Error('Refused'));
  const tools = [toolOf('pay', run, { idempotent: true, timeout: '1s' })];
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) }));
  expect((await world.session().ask('Go')).text).toMatch(/^Outcome unknown: an attempt was lost.*Refused/);
});

test('an idempotent tool that never ran, because its factory threw, is not run, and other tools still are', async () => {
  let runs = 0;
  const crm = defineToolFactory({
    tools: {
      lookUp: {
        description: 'Looks up.',
        input: z.object({}),
        idempotent: true,
        attempts: 2,
        onUnknownOutcome: 'hold',
      },
    },
    create: () => Promise.reject(new Error('The CRM is down')),
  });
  const charge = toolOf('charge', () => ++runs);
  await world.deploy(loopOf({ tools: [crm, charge], script: callsThenEchoes({ name: 'charge' }, { name: 'lookUp' }) }));
  const session = world.session();
  await session.send('Go');

  await eventually(async () => (await session.status()).state !== 'running');
  expect((await entriesOf(session, 'result')).sort((a, b) => a.call - b.call)).toMatchObject([
    { status: 'ok' },
    { status: 'failed', message: { content: expect.stringMatching(/^Not run: .*The CRM is down/) } },
  ]);
  expect(runs).toBe(1);
});

test('by default an at-most-once tool may be silent for 30 s, and what can be retried moves on within 10 s', async () => {
  const tools = [toolOf('pay', () => 'paid'), toolOf('charge', () => 'charged', { idempotent: true })];
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }, { name: 'charge' }) }));
  const session = world.session();
  await session.ask('Go');

  const { events } = await world.handle(session).fetchHistory();
  const [model, pay, charge] = events!
    .flatMap((event) => event.activityTaskScheduledEventAttributes ?? [])
    .filter(({ activityType }) => ['infer', 'runTool'].includes(activityType!.name!));
  expect(Number(pay!.heartbeatTimeout!.seconds)).toBe(30);
  for (const { heartbeatTimeout, retryPolicy } of [model!, charge!]) {
    expect(Number(heartbeatTimeout!.seconds) + Number(retryPolicy!.initialInterval!.seconds)).toBeLessThan(10);
  }
});

test('a reset gives an idempotent call the key that it had', async () => {
  const keys: string[] = [];
  const tools = [toolOf('pay', (_input, { idempotencyKey }) => keys.push(idempotencyKey), { idempotent: true })];
  await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) }));
  const session = world.session();
  const { id } = await session.ask('Go');
  const { events } = await world.handle(session).fetchHistory();
  const scheduled = events!.map((event) => event.activityTaskScheduledEventAttributes);

  await world.client.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: session.id },
    workflowTaskFinishEventId: scheduled.find((event) => event?.activityType!.name === 'runTool')!
      .workflowTaskCompletedEventId,
    requestId: session.id,
    reason: 'test',
  });
  expect((await session.reply(id)).text).toBe('2');
  expect(keys).toEqual([keys[0], keys[0]]);
});

test('calls that are all numbered call_0 each have their own key, approval and result', async () => {
  const keys: string[] = [];
  const provider = await world.provider(({ index }) =>
    index < 3 ? { calls: [{ name: 'pay', id: 'call_0' }] } : { text: 'Done' },
  );
  const pay = toolOf('pay', (_input, { idempotencyKey }) => `payment ${keys.push(idempotencyKey)}`, { approval: true });
  await world.deploy(loopOf({ client: provider.client('openaiCompatible'), tools: [pay] }));
  const session = world.session();
  const { id } = await session.send('Pay thrice');

  const requests = new Set<string>();
  while (requests.size < 3) {
    const [pending] = await pendingOf(session);
    requests.add(pending!.id);
    await session.decide({ id: pending!.id, approved: true });
  }
  expect((await session.reply(id)).text).toBe('Done');
  expect(new Set(keys).size).toBe(3);
  const sent = provider.requests[3]!.messages.filter(({ role }) => role === 'tool');
  expect(sent.map(({ text }) => text)).toEqual(['payment 1', 'payment 2', 'payment 3']);
});

test('lone surrogates, NUL and an emoji across a cut harm neither the worker nor the next request', async () => {
  const bad = 'a\ud83db\0c';
  const provider = await world.provider(({ messages }) =>
    messages.at(-1)!.role === 'tool'
      ? { text: `ok ${bad}` }
      : { calls: ['echo', 'throws', 'retries', 'long', 'odd'].map((name) => ({ name, arguments: { [bad]: bad } })) },
  );
  const tools = [
    toolOf('echo', () => bad),
    toolOf('throws', () => Promise.reject(new Error(bad))),
    toolOf('retries', () => Promise.reject(new UnknownOutcomeError(bad)), { idempotent: true, attempts: 2 }),
    toolOf('long', () => `x${'😀'.repeat(500)}`),
    toolOf('odd', () => ({ [bad]: Promise.resolve() })),
  ];
  const loopFor = (name: (typeof PROTOCOLS)[number]) =>
    loopOf({ name, client: provider.client(name), tools, briefing: () => bad, limits: { resultBytes: 301 } });
  await world.deploy(PROTOCOLS.map(loopFor));

  for (const session of await Promise.all(PROTOCOLS.map((loop) => world.session({ loop, context: { [bad]: bad } })))) {
    expect((await session.ask(bad)).outcome).toBe('answered');
    await session.interrupt({ actor: bad, reason: bad });
    const transcript = await session.transcript();
    expect(transcript[1]).toEqual({ role: 'user', text: bad });
    expect(transcript[3]).toMatchObject({ content: bad });
    expect(transcript[7]).toMatchObject({ content: expect.stringMatching(/ran to its end, but .*promise/is) });
  }
  expect(provider.requests.filter(({ rejected }) => rejected)).toEqual([]);
  const cut = provider.requests.at(-1)!.messages.at(-2)!.text;
  expect(cut).toMatch(/x(😀)+(\n|\\n)\[… cut here: the whole text is 2001 bytes …\](\n|\\n)(😀)+/u);
});

test("a tool's images reach the model whatever resultBytes is", async () => {
  const image = {
    type: 'inlineImage',
    mimeType: 'image/png',
    data: Buffer.alloc(300_000, 7).toString('base64'),
  } as const;
  const provider = await world.provider(({ index }) =>
    index === 0 ? { calls: [{ name: 'shoot' }] } : { text: 'Nice' },
  );
  const shoot = toolOf('shoot', () => toolContent([{ type: 'text', text: 'The screen' }, image]));
  await world.deploy(loopOf({ client: provider.client('anthropic'), tools: [shoot], limits: { resultBytes: 256 } }));
  const session = world.session();
  await session.ask('Look');

  expect(JSON.stringify(provider.requests[1]!.body).includes(image.data)).toBe(true);
  expect(await entriesOf(session, 'result')).toMatchObject([
    { message: { content: 'The screen' }, attachments: [image] },
  ]);
});
