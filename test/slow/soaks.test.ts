import { expect, test } from '@jest/globals';
import type { Message } from '../../src/index.js';
import { variedText } from '../support/history.js';
import { contents, MB, reader, same } from '../support/sizes.js';
import { callsThenEchoes, collect, eventually, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';

const world = useWorld();

async function storedBytes(): Promise<number> {
  const all = [...(await world.workflows('loopSession')), ...(await world.workflows('loopSegment'))];
  const sizes = all.map(
    async ({ workflowId, runId }) => (await world.client.workflow.getHandle(workflowId, runId).describe()).historySize!,
  );
  return (await Promise.all(sizes)).reduce((sum, size) => sum + size, 0);
}

test('after an 800 KB conversation, an exchange of 500 steps finishes, and stored bytes grow linearly', async () => {
  await world.deploy(reader(5_000));
  const session = world.session();
  const past = Array.from({ length: 200 }, (_, n): Message => {
    const text = variedText(4_000, n);
    return n % 2 === 0 ? { role: 'user', text } : { role: 'assistant', turn: { text, calls: [] } };
  });
  await session.start({ messages: past });
  expect((await session.ask('500')).text).toBe('500 pages');

  const transcript = await session.transcript();
  expect(same(transcript.slice(0, 200), past)).toBe(true);
  expect(
    same(
      contents(transcript),
      Array.from({ length: 500 }, (_, page) => variedText(5_000, page)),
    ),
  ).toBe(true);
  expect((await world.runsOf(session)).length).toBeGreaterThan(2);
  expect(await storedBytes()).toBeLessThan(800_000 + 2.2 * 500 * 5_000);
  expect((await collect(session.log({ from: 700, to: 703 }))).map(({ offset }) => offset)).toEqual([700, 701, 702]);
}, 240_000);

test('a 30 MB session needs none of its closed runs, nor the worker that wrote it', async () => {
  const pageBytes = (page: number) => (page % 4 === 0 ? 2.9 * MB : 100_000);
  const script = ({ messages }: any) => {
    const page = messages.filter(({ message }: any) => message.role === 'tool').length;
    const wanted = Number(messages.findLast(({ message }: any) => message.role === 'user').message.text);
    return page < wanted ? { calls: [{ name: 'read', arguments: { page } }] } : `${messages.length} messages`;
  };
  const loop = loopOf({ script, tools: [toolOf('read', ({ page }) => variedText(pageBytes(page), page))] });
  await world.deploy(loop, { housekeeping: { idleRolloverMs: 100 } });
  const session = world.session();
  for (const pages of ['20', '40']) {
    await session.ask(pages);
    await eventually(async () => (await world.handle(session).describe()).historySize! < 100_000);
  }

  const closed = (await world.runsOf(session)).slice(0, -1);
  expect(closed.length).toBeGreaterThan(1);
  for (const { runId } of closed) {
    const workflowExecution = { workflowId: session.id, runId };
    await world.client.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution });
    await eventually(() =>
      world.client.workflow
        .getHandle(session.id, runId)
        .describe()
        .then(
          () => false,
          () => true,
        ),
    );
  }
  // A cache smaller than the context must do as well.
  await world.deploy(loop, { logCacheBytes: 500_000 });

  expect((await session.ask('0')).text).toBe('85 messages');
  const expected = Array.from({ length: 40 }, (_, page) => variedText(pageBytes(page), page));
  expect(same(contents(await session.transcript()), expected)).toBe(true);
}, 240_000);

test("with a rollover at every step, 200 messages from five clients and an approval each land once, in their sender's order", async () => {
  let payments = 0;
  const pay = callsThenEchoes({ name: 'pay' });
  const script = (request: any) => {
    const { text } = request.messages.findLast(({ message }: any) => message.role === 'user').message;
    return text === '2:20' ? pay(request) : text;
  };
  await world.deploy(loopOf({ script, tools: [toolOf('pay', () => ++payments, { approval: true })] }), {
    housekeeping: { rolloverEvents: 1 },
  });
  const session = world.session();
  const numbered = (sender: number) => Array.from({ length: 40 }, (_, n) => `${sender}:${n}`);
  const sendAll = async (sender: number) => {
    for (const [n, id] of numbered(sender).entries()) {
      await session.send(id, { id });
      if (id === '2:20') await session.decide({ id: (await pendingOf(session))[0]!.id, approved: true });
      if (n % 10 === 9) expect((await session.reply(id)).text).toBe(id);
    }
  };
  await Promise.all([0, 1, 2, 3, 4].map(sendAll));

  const said = (await session.transcript()).flatMap((message) => ('text' in message ? [message.text] : []));
  for (const sender of [0, 1, 2, 3, 4])
    expect(said.filter((text) => text.startsWith(`${sender}:`))).toEqual(numbered(sender));
  expect(payments).toBe(1);
  expect((await world.workflows('loopSession')).length).toBeGreaterThan(200);
}, 300_000);

test('a plain Temporal client may send megabytes of signals before there is any worker', async () => {
  const session = world.session();
  const handle = await world.client.workflow.start('loopSession', {
    taskQueue: world.taskQueue,
    workflowId: session.id,
    args: [{ loop: 'agent' }],
  });
  for (let n = 0; n < 36; n += 1) await handle.signal('send', { id: `m${n}`, text: `${n}`.padEnd(120_000) });
  await world.deploy(loopOf());
  expect((await world.sessions.session(session.id).reply('m35')).text).toBe('Hello.');
});
