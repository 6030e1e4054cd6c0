import { describe, expect, test } from '@jest/globals';
import { variedText } from '../support/history.js';
import { contents, MB, reader, same } from '../support/sizes.js';
import { entriesOf, eventually, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';

const world = useWorld();
test('100 steps with 4 KB results leave at most 0.8 MB of history', async () => {
  await world.deploy(reader(4_096));
  const session = world.session();
  expect((await session.ask('100')).text).toBe('100 pages');
  expect(await world.runsOf(session)).toHaveLength(1);
  expect((await world.handle(session).describe()).historySize).toBeLessThanOrEqual(800_000);
});

test('large results, arguments, messages and answers are kept whole, and the model sees a bounded part', async () => {
  const text = variedText(MB);
  const sizes: number[] = [];
  const tools = [
    toolOf('dump', ({ mb }) => (sizes.push(mb), variedText(mb * MB, mb))),
    toolOf('flood', () => 'x'.repeat(33 * MB)),
    toolOf('write', (input) => `same: ${input.text === text}`, { approval: true }),
  ];
  const calls = [...[4, 1, 1, 1, 1, 1].map((mb) => ({ name: 'dump', arguments: { mb } })), { name: 'flood' }];
  const requests: any[] = [];
  const script = (request: any) =>
    requests.push(request) === 1 ? { calls: [...calls, { name: 'write', arguments: { text } }] } : text;
  await world.deploy(loopOf({ tools, script }));
  const session = world.session();
  const parts = [{ type: 'inlineFile', mimeType: 'text/plain', fileName: 'a.txt', data: btoa(text) }] as const;
  await session.send(parts, { id: 'big' });
  await session.send(parts, { id: 'big' });

  const [pending] = await pendingOf(session);
  expect(pending!.arguments === JSON.stringify({ text })).toBe(true);
  await session.decide({ id: pending!.id, approved: true });
  expect((await session.reply('big')).text === text).toBe(true);
  expect(await world.handle(session).query('reply', { id: 'big' })).toMatchObject({
    truncated: { turn: expect.any(Number) },
  });

  const transcript = await session.transcript();
  const whole = contents(transcript);
  expect(sizes.sort()).toEqual([1, 1, 1, 1, 1, 4]);
  expect(same(transcript[0], { role: 'user', parts })).toBe(true);
  expect(requests[0].messages[0].message.parts).toMatchObject([
    { text: expect.stringMatching(/a\.txt.*too large for this model/) },
  ]);
  expect(
    same(
      whole.slice(0, 6),
      [4, 1, 1, 1, 1, 1].map((mb) => variedText(mb * MB, mb)),
    ),
  ).toBe(true);
  expect(whole.slice(6)).toEqual([expect.stringMatching(/could not be kept.*32 MB/), 'same: true']);
  const [seen] = contents(requests[1].messages.map(({ message }: any) => message));
  expect(Buffer.byteLength(seen!)).toBeLessThanOrEqual(65_536);
  expect(seen!.startsWith(whole[0]!.slice(0, 30_000)) && seen!.endsWith(whole[0]!.slice(-30_000))).toBe(true);
});

test('a lower resultBytes applies to results that the worker has cached', async () => {
  const script = ({ messages }: any) =>
    messages.length === 1 ? { calls: [{ name: 'read' }] } : `${messages[2].message.content.length}`;
  const modes = { terse: { limits: { resultBytes: 2_000 } } };
  await world.deploy(loopOf({ script, modes, tools: [toolOf('read', () => variedText(9_000))] }));
  const session = world.session();
  expect((await session.ask('One')).text).toBe('9000');
  await session.setMode('terse');
  expect(Number((await session.ask('Two')).text)).toBeLessThanOrEqual(2_000);
});

describe('with a rollover at every step', () => {
  const housekeeping = { rolloverEvents: 1 };

  test('a block, the queue, the mode and the usage carry over', async () => {
    const usage = { inputTokens: 7, outputTokens: 3, totalTokens: 10 };
    const build = (system: string) =>
      loopOf({ system, modes: { calm: {} }, script: (request: any) => ({ text: request.system, usage }) });
    await world.deploy(build('A'), { housekeeping });
    const session = world.session();
    await session.ask('One');
    await session.setMode('calm');
    await world.deploy(build('B'), { housekeeping });
    const { fingerprint } = await session.ask('Two', { id: 'two' }).catch((error) => error);
    const { runId } = await world.handle(session).describe();
    await eventually(async () => (await world.handle(session).describe()).runId !== runId);

    expect(await session.status()).toMatchObject({ state: 'blocked', mode: 'calm', usage, drift: { fingerprint } });
    await session.adopt({ fingerprint });
    expect((await session.reply('two')).text).toBe('B');
  });

  test('a repeated id is one message with the same reply, however old', async () => {
    await world.deploy(loopOf({ script: ({ messages }: any) => variedText(40_000, messages.length) }), {
      housekeeping,
    });
    const session = world.session();
    const first = await session.ask('Hi', { id: 'x' });
    for (const text of ['Two', 'Three']) await session.ask(text);

    expect(await session.ask('Hi', { id: 'x' })).toEqual(first);
    expect(await entriesOf(session, 'message')).toHaveLength(3);
    await expect(world.handle(session).query('reply', { id: 'x' })).rejects.toThrow(/too old for this query/);
  });
});

test('a reset session continues from the right messages, not from a stale cache', async () => {
  const script = ({ messages }: any) => messages.flatMap(({ message }: any) => message.text ?? []).join(', ');
  await world.deploy(loopOf({ script }));
  const session = world.session();
  await session.ask('one');
  await session.setMode(null);
  const { events } = await world.handle(session).fetchHistory();
  await session.ask('two');

  await world.client.workflowService.resetWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId: session.id },
    workflowTaskFinishEventId: events!.findLast((event) => event.workflowTaskCompletedEventAttributes)!.eventId,
    requestId: session.id,
    reason: 'test',
    resetReapplyExcludeTypes: [1, 2],
  });
  expect((await session.ask('other')).text).toBe('one, other');
  expect(await session.transcript()).toHaveLength(4);
});
