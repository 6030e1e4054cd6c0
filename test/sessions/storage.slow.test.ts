import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from '@jest/globals';
import { InferenceError, messageToJson, SessionClient, toolCall, toolResult, type Message } from '../../src/index.js';
import { readableText, variedText } from '../support/history.js';
import {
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

// Every test here runs under a codec that encrypts, and binds each payload to the workflow that it was written for.
const KEY = randomBytes(32);
const boundTo = (context: any) =>
  Buffer.from(context?.type === 'workflow' && context.workflowId.includes('segment') ? context.workflowId : '');
const codec = {
  encode: async (payloads: any[], context: any) =>
    payloads.map(({ metadata, data }) => {
      const iv = randomBytes(12);
      const cipher = createCipheriv('aes-256-gcm', KEY, iv).setAAD(boundTo(context));
      const sealed = Buffer.concat([cipher.update(Buffer.from(data ?? [])), cipher.final()]);
      return {
        metadata: { encoding: Buffer.from('binary/encrypted'), inner: metadata.encoding, iv, tag: cipher.getAuthTag() },
        data: sealed,
      };
    }),
  decode: async (payloads: any[], context: any) =>
    payloads.map(({ metadata, data }) => {
      const cipher = createDecipheriv('aes-256-gcm', KEY, metadata.iv)
        .setAAD(boundTo(context))
        .setAuthTag(metadata.tag);
      return {
        metadata: { encoding: metadata.inner },
        data: Buffer.concat([cipher.update(Buffer.from(data ?? [])), cipher.final()]),
      };
    }),
};
const world = useWorld({ dataConverter: { payloadCodecs: [codec] } });

const counts = ({ messages }: any) => `${messages.length} messages`;
const big = toolOf('big', () => variedText(300_000));

test('no message text is readable in any history, segment or heartbeat', async () => {
  const [SECRET, streamed] = ['walrus', gate()];
  let requests = 0;
  const client = {
    async infer(_request: unknown, { onProgress }: any) {
      if (++requests === 1) throw new InferenceError('retryable', `Choked on ${SECRET}`, { retryAfterMs: 1 });
      onProgress({ type: 'text', blockId: '0', text: SECRET });
      await streamed.opened;
      const calls =
        requests > 2 ? [] : ['big', 'throws', SECRET].map((name) => toolCall(name, name, `{"a":"${SECRET}"}`));
      return { stop: 'answer', turn: { text: SECRET, calls } };
    },
  };
  const throws = () => Promise.reject(Object.assign(new Error(SECRET), { retryable: true }));
  const tools = [
    toolOf('big', () => `${SECRET} `.repeat(30_000)),
    toolOf('throws', throws, { idempotent: true, attempts: 2 }),
  ];
  await world.deploy(loopOf({ client, tools, briefing: () => SECRET }), { housekeeping: { rolloverEvents: 1 } });
  const session = world.session({ context: SECRET });
  const { id } = await session.send(SECRET);
  for await (const event of session.watch()) if (event.type === 'progress') break;
  const { raw } = await world.handle(session).describe();
  expect(raw.pendingActivities![0]).toMatchObject({ heartbeatDetails: {}, lastFailure: {} });
  expect(readableText(raw)).not.toContain(SECRET);
  streamed.open();
  expect((await session.reply(id)).text).toBe(SECRET);
  expect(await session.transcript()).toHaveLength(7);

  const segments = await eventually(async () => (await world.workflows('loopSegment'))[0]);
  const { events } = await world.client.workflow.getHandle(segments.workflowId).fetchHistory();
  expect(() => gunzipSync(events![0]!.workflowExecutionStartedEventAttributes!.input!.payloads![1]!.data!)).toThrow();
  expect(readableText([events, await world.runsOf(session)])).not.toContain(SECRET);
});

test('a fork outlives its deleted source, whose runs, segments and delegates are all gone', async () => {
  const helper = loopOf({
    name: 'helper',
    description: 'Helps.',
    tools: [big],
    script: [{ calls: [{ name: 'big' }] }, 'Helped'],
  });
  const script = (request: any) =>
    request.messages.length === 1
      ? { calls: [{ name: 'big' }, { name: 'helper', arguments: { task: 'Help' } }] }
      : counts(request);
  await world.deploy(loopOf({ script, tools: [big], delegates: [helper] }), { housekeeping: { rolloverEvents: 1 } });
  const source = world.sessions.session(`it's "odd" \\' OR ${world.taskQueue}`, { loop: 'agent', context: { a: 1 } });
  await source.ask('One');
  const { length } = await source.status();
  const kept = await source.transcript();
  await source.ask('Two');
  await eventually(async () => (await world.workflows('loopSegment')).length >= 2);
  const ofSource = new Set(
    [...(await world.workflows('loopSession')), ...(await world.workflows('loopSegment'))].map((w) => w.workflowId),
  );

  const fork = await source.fork(`fork-${world.taskQueue}`, { at: length });
  await expect(source.fork(fork.id)).rejects.toMatchObject({ code: 'session_exists' });
  await expect(source.fork('too-far', { at: 999 })).rejects.toMatchObject({ code: 'invalid_input' });
  await world.stopWorkers();
  await source.delete();
  const left = [...(await world.workflows('loopSession')), ...(await world.workflows('loopSegment'))];
  expect(left.filter(({ workflowId }) => ofSource.has(workflowId))).toEqual([]);
  await expect(source.delete()).rejects.toMatchObject({ code: 'not_found' });

  await world.deploy(loopOf({ script, tools: [big], delegates: [helper] }));
  expect(await fork.transcript()).toEqual(kept);
  expect((await world.sessions.session(fork.id, { context: { a: 1 } }).ask('Other')).text).toBe('6 messages');
  expect((await source.ask('Anew')).text).toBe('4 messages');
});

test('a deletion finds the segments of a session and a delegate whose own runs have expired', async () => {
  const helper = loopOf({
    name: 'helper',
    description: 'Helps.',
    tools: [big],
    script: [{ calls: [{ name: 'big' }] }, 'Ok'],
  });
  const script = callsThenEchoes({ name: 'big' }, { name: 'helper', arguments: { task: 'Help' } });
  await world.deploy(loopOf({ script, tools: [big], delegates: [helper] }));
  const session = world.session();
  await session.ask('Go');
  await session.close();
  const listed = (type: string, count: number) =>
    eventually(async () => {
      const found = await world.workflows(type);
      return found.length === count && found;
    });
  await listed('loopSegment', 2);
  for (const { workflowId, runId } of (await listed('loopSession', 2)) as any[]) {
    const workflowExecution = { workflowId, runId };
    await world.client.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution });
  }
  await listed('loopSession', 0);

  await session.delete();
  expect(await world.workflows('loopSegment')).toEqual([]);
});

test('a fork cut at any offset is idle and valid, and never runs a call of its source', async () => {
  let payments = 0;
  const provider = await world.provider(({ messages }) =>
    messages.at(-1)!.text === 'Pay' ? { calls: [{ name: 'pay' }, { name: 'pay' }] } : { text: 'Ok' },
  );
  await world.deploy(
    loopOf({ client: provider.client('anthropic'), tools: [toolOf('pay', () => ++payments, { approval: true })] }),
  );
  const source = world.session();
  await source.send('Pay');
  await source.send('Queued', { id: 'queued' });
  for (const { id } of await pendingOf(source, 2)) await source.decide({ id, approved: true });
  await source.reply('queued');
  await source.close();

  const { length } = await source.status();
  await Promise.all(
    Array.from({ length: length + 1 }, async (_, at) => {
      const fork = await source.fork(`${source.id}-${at}`, { at });
      expect(await fork.status()).toMatchObject({ state: 'idle', pending: [], queued: 0 });
      expect((await fork.ask('Go on')).text).toBe('Ok');
    }),
  );
  expect([payments, provider.requests.filter(({ rejected }) => rejected)]).toEqual([2, []]);
});

test('segments stay while their session is open and end after it, and a lost one is named', async () => {
  await world.deploy(loopOf({ tools: [big], script: callsThenEchoes({ name: 'big' }) }), {
    housekeeping: { segmentCheckMs: 200 },
  });
  const session = world.session();
  await session.ask('Go');
  const { workflowId } = await eventually(async () => (await world.workflows('loopSegment'))[0]);
  const segment = world.client.workflow.getHandle(workflowId);
  await eventually(
    async () => (await segment.fetchHistory()).events!.filter((event) => event.timerFiredEventAttributes).length >= 2,
  );
  expect((await segment.describe()).status.name).toBe('RUNNING');

  await session.close();
  await segment.result();
  expect(await session.transcript()).toHaveLength(4);
  await world.client.workflowService.deleteWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId },
  });
  const { lost } = await eventually(async () => (await entriesOf(session, 'result')).find((entry) => entry.lost));
  expect(lost.segment).toBe(workflowId);
  expect((await session.transcript())[2]).toEqual(toolResult('call_0', expect.stringContaining('is lost') as any));
});

describe('import', () => {
  const turn = (...ids: string[]): Message => ({
    role: 'assistant',
    turn: { text: '', calls: ids.map((id) => toolCall(id, 'big', '{}')) },
  });
  const past: Message[] = [
    { role: 'user', text: variedText(200_000) },
    turn('a', 'b'),
    toolResult('a', 'é'),
    toolResult('b', '2'),
  ];
  const lines = (messages: Message[]) => messages.map((message) => JSON.stringify(messageToJson(message)));

  test('reads what export wrote, in the forms that people save', async () => {
    await world.deploy(loopOf({ script: counts }));
    const clean = `${lines(past).join('\n')}\n`;
    const forms = [
      clean,
      `\uFEFF${lines(past).join('\r\n\r\n  \r\n')}`,
      `\uFEFF\r\n${JSON.stringify(past.map(messageToJson), null, 2)}\r\n`,
      lines([past[0]!, past[1]!, past[3]!, past[2]!]).join('\n'),
    ];
    for (const form of forms) {
      const session = world.session();
      await session.import(form);
      expect((await collect(session.export())).join('') === clean).toBe(true);
      expect((await session.ask('Next')).text).toBe('5 messages');
      await expect(session.import(form)).rejects.toMatchObject({ code: 'session_exists' });
    }
  });

  test('shows the model a bounded part of a result, and can be deleted before any worker has seen it', async () => {
    const messages = [turn('a'), toolResult('a', variedText(200_000))];
    const unseen = new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 2_000 }).session(
      world.session().id,
      { loop: 'agent' },
    );
    await expect(unseen.start({ messages })).rejects.toMatchObject({ code: 'no_worker' });
    expect(await world.workflows('loopSegment')).toHaveLength(2);
    await world.sessions.session(unseen.id).delete();
    expect(await world.workflows('loopSegment')).toEqual([]);

    await world.deploy(loopOf({ script: (request: any) => `${request.messages[1].message.content.length}` }));
    const session = world.session();
    await session.start({ messages });
    expect(Number((await session.ask('Next')).text)).toBeLessThanOrEqual(65_536);
  });

  test('refuses what is unpaired or malformed, naming the line, and starts nothing', async () => {
    const session = world.session();
    const [hi] = lines([{ role: 'user', text: 'Hi' }]);
    const refused: [string, RegExp][] = [
      [`${hi}\n\n${lines([turn('a', 'b'), toolResult('a', '1')]).join('\n')}`, /line 3: the call "b" has no result/],
      [`${hi}\n${lines([toolResult('z', '1')])}`, /line 2: the result for "z"/],
      [lines([turn('a'), toolResult('a', '1'), toolResult('a', '2')]).join('\n'), /line 3: the result for "a"/],
      [`${hi}\n${lines([{ role: 'user', text: 'x'.repeat(33 * 2 ** 20) }])}`, /Message 2 .*32 MB/],
      ['\r\n', /nothing to import/],
      [`${hi}\n{"role":`, /line 2: it is not JSON/],
      [`[${hi}, {"role":"robot"}]`, /item 2: .*role/],
    ];
    for (const [text, message] of refused) await expect(session.import(text)).rejects.toThrow(message);
    await expect(entriesOf(session)).rejects.toMatchObject({ code: 'not_found' });
  });
});
