import { expect, test } from '@jest/globals';
import { variedText } from '../support/history.js';
import {
  aborted,
  callsThenEchoes,
  collect,
  entriesOf,
  eventually,
  gate,
  loopOf,
  pendingOf,
  toolOf,
  useWorld,
} from '../support/world.js';

const world = useWorld();
const task = (name: string, text = 'Do it') => ({ name, arguments: { task: text } });
const helperOf = (options: object) => loopOf({ name: 'helper', description: 'Helps with things.', ...options });
const parentOf = (helper: any, options: object = {}) =>
  loopOf({ delegates: [helper], script: callsThenEchoes(task(helper.name)), ...options });
const delegateOf = async (session: any) =>
  world.sessions.session((await eventually(async () => (await entriesOf(session, 'delegated'))[0])).session);

test('delegates run in parallel as sessions of their own, and their usage counts', async () => {
  const usage = { inputTokens: 7, outputTokens: 3, totalTokens: 10 };
  const both = gate();
  const seen: any[] = [];
  const meet = toolOf('meet', async (_input, { sessionId, loopId, context }) => {
    if (seen.push({ sessionId, loopId, context }) === 2) both.open();
    await both.opened;
  });
  const script = ({ messages }: any) =>
    messages.length === 1 ? { calls: [{ name: 'meet' }], usage } : { text: messages[0].message.text, usage };
  const calls = callsThenEchoes(task('helper', 'a'), task('helper', 'b'), { name: 'helper' });
  const tools: any[] = [];
  await world.deploy(
    parentOf(helperOf({ tools: [meet], script }), {
      script: (request: any) => (tools.push(...request.tools), calls(request)),
    }),
  );
  const session = world.session({ context: { customer: 'c1' } });

  expect(await session.ask('Go')).toMatchObject({
    text: expect.stringMatching(/^a \| b \| Not run: .*task/),
    usage: { totalTokens: 40 },
  });
  expect(tools[0]).toMatchObject({ name: 'helper', description: 'Helps with things.' });
  const delegate = await delegateOf(session);
  expect(seen).toContainEqual({ sessionId: session.id, loopId: delegate.id, context: { customer: 'c1' } });
  expect(await delegate.transcript()).toHaveLength(4);
  await eventually(async () => (await collect(world.sessions.list({ loop: 'helper', state: 'closed' }))).length === 2);
});

test("a delegate's delegate is approved through the root, once, after a restart, while the root takes messages", async () => {
  const runs: string[] = [];
  const text = 'x'.repeat(30_000);
  const pay = toolOf('pay', (input) => (runs.push(input.text), 'paid'), { approval: true });
  const helper = helperOf({ tools: [pay], script: callsThenEchoes({ name: 'pay', arguments: { text } }) });
  const loop = parentOf(parentOf(helper, { name: 'middle', description: 'Passes it on.' }));
  const housekeeping = { rolloverEvents: 1 };
  await world.deploy(loop, { housekeeping });
  const session = world.session();
  const { id } = await session.send('Pay');
  const [pending] = await pendingOf(session);
  expect(pending).toMatchObject({
    tool: 'pay',
    arguments: JSON.stringify({ text }),
    delegate: expect.stringContaining('delegate'),
  });

  await world.deploy(loop, { housekeeping });
  await session.send('Hurry', { whenBusy: 'steer', id: 'hurry' });
  expect(await session.status()).toMatchObject({ state: 'waiting', queued: 1, pending: [pending] });
  await Promise.all([1, 2].map(() => session.decide({ id: pending!.id, approved: true, actor: 'lead' })));
  await eventually(async () => (await entriesOf(session, 'result')).length === 1);
  expect(await entriesOf(session, 'result')).toMatchObject([{ message: { content: 'paid' } }]);
  expect(runs).toEqual([text]);
  const payer = world.sessions.session(pending!.delegate!);
  expect(await entriesOf(payer, 'approval_requested')).toHaveLength(1);
  expect(await entriesOf(payer, 'decision')).toMatchObject([{ actor: 'lead' }]);
  await session.close();
  expect((await session.reply(id)).outcome).toBe('interrupted');
});

test("a delegate's drift shows in its parent, and is adopted there", async () => {
  const build = (system: string) => {
    const script = (request: any) => (request.messages.length === 1 ? { calls: [{ name: 'pay' }] } : request.system);
    return parentOf(helperOf({ system, script, tools: [toolOf('pay', () => 'paid', { approval: true })] }));
  };
  await world.deploy(build('A'));
  const session = world.session();
  const { id } = await session.send('Pay');
  const [pending] = await pendingOf(session);
  await world.deploy(build('B'));
  await session.decide({ id: pending!.id, approved: true });

  const drift = await session.reply(id).catch((error) => error);
  expect(drift).toMatchObject({ code: 'drift', delegate: pending!.delegate, changes: [{ field: 'system' }] });
  expect((await session.status()).state).toBe('blocked');
  await session.adopt({ fingerprint: drift.fingerprint });
  expect((await session.reply(id)).text).toBe('B');
});

test.each([
  ['in the run that started it', {}],
  ['after the parent has rolled over', { rolloverEvents: 1, maxProbeMs: 300 }],
])('a delegate that is terminated %s is a failed result', async (_when, housekeeping) => {
  await world.deploy(
    parentOf(
      helperOf({ tools: [toolOf('pay', () => '', { approval: true })], script: callsThenEchoes({ name: 'pay' }) }),
    ),
    { housekeeping },
  );
  const session = world.session();
  const { id } = await session.send('Go');
  await world.client.workflow.getHandle((await pendingOf(session))[0]!.delegate!).terminate();
  expect((await session.reply(id)).text).toMatch(/ended without a reply \(its workflow is terminated\)/);
  expect(await entriesOf(session, 'result')).toMatchObject([{ status: 'failed' }]);
});

test("a delegate's large answer is whole in its parent's log", async () => {
  const answer = variedText(300_000);
  const usage = { inputTokens: 7, outputTokens: 3, totalTokens: 10 };
  await world.deploy(parentOf(helperOf({ script: () => ({ text: answer, usage }) })));
  const session = world.session();
  const reply = await session.ask('Go');

  expect([reply.text.length < 66_000, reply.usage]).toEqual([true, usage]);
  const results = await entriesOf(session, 'result');
  expect(results.map(({ status, message }) => [status, message.content === answer])).toEqual([['ok', true]]);
});

test('an interrupt reaches a delegate and its running tool', async () => {
  const running = gate<AbortSignal>();
  const work = toolOf('work', (_input, { signal }) => (running.open(signal), aborted(signal)));
  await world.deploy(parentOf(helperOf({ tools: [work], script: callsThenEchoes({ name: 'work' }) })));
  const session = world.session();
  const reply = session.ask('Go');
  const signal = await running.opened;
  await session.interrupt();

  expect([(await reply).outcome, signal.aborted]).toEqual(['interrupted', true]);
  expect((await (await delegateOf(session)).status()).state).toBe('closed');
});

test("the parent's budget stops its delegates", async () => {
  const usage = { inputTokens: 9, outputTokens: 1, totalTokens: 10 };
  const helper = helperOf({
    tools: [toolOf('work', () => 'ok')],
    script: () => ({ calls: [{ name: 'work' }], usage }),
  });
  await world.deploy(
    parentOf(helper, { script: callsThenEchoes(task('helper'), task('helper')), limits: { tokens: 60 } }),
  );
  const reply = await world.session().ask('Go');
  expect(reply).toMatchObject({ outcome: 'limit', limit: 'tokens' });
  expect(reply.usage.totalTokens).toBeGreaterThanOrEqual(60);
  expect(reply.usage.totalTokens).toBeLessThanOrEqual(120);
});

test('depth and count are limited', async () => {
  const middle = parentOf(helperOf({}), { name: 'middle', description: 'Passes it on.' });
  const script = callsThenEchoes(task('middle'), task('middle'), task('middle'));
  await world.deploy(parentOf(middle, { script, limits: { depth: 1, delegates: 2 } }));
  expect((await world.session().ask('Go')).text.split(' | ').sort()).toEqual([
    'Not run: delegation is limited to a depth of 1.',
    'Not run: delegation is limited to a depth of 1.',
    'Not run: the exchange has reached its limit of 2 delegates.',
  ]);
});
