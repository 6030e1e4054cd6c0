import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, test } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import getPort from 'get-port';
import { z } from 'zod';
import { defineToolFactory, InferenceError, SessionClient, toolCall, toolResult } from '../../src/index.js';
import { findTemporalCli } from '../../src/server/find-cli.js';
import { ADDRESS, callsThenEchoes, entriesOf, eventually, gate, loopOf, toolOf, useWorld } from '../support/world.js';

const world = useWorld();
const lastText = ({ messages }: any) => messages.at(-1).message.text;

describe('an exchange', () => {
  test('runs calls side by side, and gives each one result in call order', async () => {
    const second = gate();
    const tools = [
      toolOf('slow', async () => (await second.opened, 'slow done')),
      toolOf('quick', (_input, { sessionId, loopId, context }) => (second.open(), { sessionId, loopId, context })),
      toolOf('strict', () => 'never', { input: z.object({ cents: z.int() }) }),
      toolOf('throws', () => Promise.reject(new Error('out of stock'))),
    ];
    const names = ['slow', 'quick', 'strict', 'throws', 'invented'];
    await world.deploy(
      loopOf({ tools, script: [{ text: 'On it.', calls: names.map((name) => ({ name })) }, 'Done.'] }),
    );
    const session = world.session({ context: { customer: 'c1' } });

    expect(await session.ask('Go', { id: 'm1' })).toMatchObject({ id: 'm1', outcome: 'answered', text: 'Done.' });
    const provider = { kind: 'custom', name: 'scripted' };
    const calls = names.map((name, index) => toolCall(`call_${index}`, name, '{}'));
    expect(await session.transcript()).toEqual([
      { role: 'user', text: 'Go' },
      { role: 'assistant', turn: { provider, text: 'On it.', calls } },
      toolResult('call_0', 'slow done'),
      toolResult('call_1', JSON.stringify({ sessionId: session.id, loopId: session.id, context: { customer: 'c1' } })),
      toolResult('call_2', expect.stringMatching(/^Not run: .*cents/) as any),
      toolResult('call_3', 'Error: out of stock'),
      toolResult('call_4', 'Not run: there is no tool of that name.'),
      { role: 'assistant', turn: { provider, text: 'Done.', calls: [] } },
    ]);
    expect(await session.status()).toMatchObject({
      state: 'idle',
      loop: 'agent',
      mode: null,
      model: { name: 'model-a' },
    });
  });

  test('keeps to the limits on steps, calls and parallel calls', async () => {
    let [running, most, runs] = [0, 0, 0];
    const work = toolOf('work', async () => {
      most = Math.max(most, ++running);
      await new Promise((resolve) => setTimeout(resolve, 50));
      [running, runs] = [running - 1, runs + 1];
    });
    const script = ({ messages }: any) => {
      const count = Number(messages.findLast((m: any) => m.message.role === 'user').message.text);
      return { calls: Array.from({ length: count }, () => ({ name: 'work' })) };
    };
    await world.deploy(loopOf({ tools: [work], script, limits: { steps: 3, calls: 5, parallel: 2 } }));
    const session = world.session();

    expect(await session.ask('1')).toMatchObject({ outcome: 'limit', limit: 'steps' });
    expect(runs).toBe(3);
    expect(await session.ask('7')).toMatchObject({ outcome: 'limit', limit: 'calls' });
    expect([runs, most <= 2]).toEqual([8, true]);
    expect((await entriesOf(session, 'result')).filter(({ status }) => status === 'not_run')).toHaveLength(2);
  });

  test('appends the briefing when it changes, and never puts it in the system text', async () => {
    let day = 'Monday';
    const requests: any[] = [];
    const briefing = ({ context }: any) => `${context.name}, ${day}`;
    await world.deploy(
      loopOf({ system: 'Be brief.', briefing, script: (request: any) => (requests.push(request), 'Ok') }),
    );
    const session = world.session({ context: { name: 'c1' } });
    await session.ask('one');
    await session.ask('two');
    day = 'Tuesday';
    await session.ask('three');

    expect(requests[2].system).toBe('Be brief.');
    expect(requests[2].messages.flatMap(({ message }: any) => message.text ?? [])).toEqual([
      '<briefing>\nc1, Monday\n</briefing>',
      'one',
      'two',
      '<briefing>\nc1, Tuesday\n</briefing>',
      'three',
    ]);
  });

  test('fails when the briefing throws, and goes on after resume', async () => {
    let down = true;
    await world.deploy(
      loopOf({ briefing: () => (down ? Promise.reject(new Error('CRM is down')) : 'Up'), script: lastText }),
    );
    const session = world.session();
    const { id, error } = await session.ask('Hi');
    expect(error).toEqual({ code: 'briefing_failed', message: expect.stringContaining('CRM is down') });
    down = false;
    await session.resume();
    expect(await session.reply(id)).toMatchObject({ outcome: 'answered' });
  });

  test('follows setMode, and refuses a mode that the loop lacks', async () => {
    const script = ({ model, system, tools }: any) => `${model.name}/${system}/${tools.length}`;
    const modes = { review: { model: { provider: 'test', name: 'model-r' }, instructions: 'Review.', tools: [] } };
    await world.deploy(loopOf({ script, system: 'Base.', tools: [toolOf('edit', () => '')], modes }));
    const session = world.session({ mode: 'review' });

    expect((await session.ask('a')).text).toBe('model-r/Base.\n\nReview./0');
    await session.setMode(null);
    expect((await session.ask('b')).text).toBe('model-a/Base./1');
    await expect(session.setMode('nope')).rejects.toMatchObject({
      code: 'invalid_input',
      message: expect.stringContaining('review'),
    });
  });

  test('validates structured output beside tools, and repairs it a bounded number of times', async () => {
    const answers = [{ calls: [{ name: 'look' }] }, '{"total":"many"}', '{"total":3}', 'no', 'no', 'no'];
    const requests: any[] = [];
    const script = (request: any) => answers[requests.push(request) - 1];
    await world.deploy(loopOf({ script, tools: [toolOf('look', () => 3)], output: z.object({ total: z.int() }) }));
    const session = world.session();

    expect(await session.ask('Count')).toMatchObject({ outcome: 'answered', output: { total: 3 } });
    expect(requests[0].outputSchema).toMatchObject({ properties: { total: { type: 'integer' } } });
    expect(lastText(requests[2])).toMatch(/total: .*number/);
    expect(await session.ask('Again')).toMatchObject({ outcome: 'failed', error: { code: 'invalid_output' } });
    expect(requests).toHaveLength(6);
  });

  test('binds a factory once for each session, and disposes of it with the worker', async () => {
    const events: string[] = [];
    const factory = defineToolFactory({
      tools: { whoami: { description: 'Says who.', input: z.object({}) } },
      create: ({ context }: any) => {
        events.push(`open ${context}`);
        return { tools: { whoami: () => context }, dispose: () => events.push(`close ${context}`) };
      },
    } as any);
    await world.deploy(loopOf({ tools: [factory], script: callsThenEchoes({ name: 'whoami' }, { name: 'whoami' }) }));
    expect((await world.session({ context: 'a' }).ask('Hi')).text).toBe('a | a');
    expect((await world.session({ context: 'b' }).ask('Hi')).text).toBe('b | b');
    await world.stopWorkers();
    expect(events.sort()).toEqual(['close a', 'close b', 'open a', 'open b']);
  });
});

describe('messages', () => {
  test('are queued in order, once for each id, up to the limit', async () => {
    const model = gate();
    await world.deploy(loopOf({ script: async (request: any) => (await model.opened, lastText(request)) }));
    const session = world.session();
    for (let n = 0; n <= 64; n += 1) await session.send(`text ${n}`, { id: `m${n}` });
    await session.send('text 1', { id: 'm1' });

    await expect(session.send('other', { id: 'm1' })).rejects.toMatchObject({ code: 'conflict', stored: false });
    await expect(session.send('more', { id: 'm65' })).rejects.toMatchObject({ code: 'queue_full', messageId: 'm65' });
    expect(await session.status()).toMatchObject({ state: 'running', exchange: 'm0', queued: 64 });
    model.open();
    expect((await session.reply('m64')).text).toBe('text 64');
    expect(await session.transcript()).toHaveLength(130);
    await expect(session.reply('m65')).rejects.toMatchObject({ code: 'not_found' });
  });

  test('30 waiting callers keep no update out, and all get the reply', async () => {
    const model = gate();
    await world.deploy(loopOf({ script: async () => (await model.opened, 'At last'), modes: { other: {} } }));
    const session = world.session();
    const { id } = await session.send('Hi');
    const waiting = Array.from({ length: 30 }, () => session.reply(id));
    await session.setMode('other');
    await session.send('Another');
    model.open();
    expect(new Set((await Promise.all(waiting)).map(({ text }) => text))).toEqual(new Set(['At last']));
  });

  test('a signal ends the waiting and not the work', async () => {
    const [asked, model] = [gate(), gate()];
    await world.deploy(loopOf({ script: async () => (asked.open(), await model.opened, 'Still here') }));
    const session = world.session();
    const waiting = new AbortController();
    const reply = session.ask('Hi', { id: 'm', signal: waiting.signal });
    await asked.opened;
    waiting.abort(new Error('gave up'));
    await expect(reply).rejects.toThrow('gave up');
    model.open();
    expect((await session.reply('m')).text).toBe('Still here');
  });
});

describe('a caller is told promptly', () => {
  test('that a session is closed or terminated, which stays readable', async () => {
    await world.deploy(
      loopOf({ script: (request: any) => (lastText(request) === 'Hang' ? new Promise(() => {}) : 'Hi') }),
    );
    const [closed, terminated] = [world.session(), world.session()];
    await closed.ask('Hi');
    await closed.close();
    await closed.close();
    await terminated.send('Hang', { id: 'm' });
    const waiting = terminated.reply('m').catch((error) => error);
    await world.handle(terminated).terminate();

    expect(await waiting).toMatchObject({ code: 'session_closed', stored: true });
    for (const session of [closed, terminated]) {
      await expect(session.send('Again')).rejects.toMatchObject({ code: 'session_closed', stored: false });
      await expect(world.sessions.session(session.id).send('Again')).rejects.toMatchObject({ code: 'session_closed' });
      expect((await session.status()).state).toBe('closed');
    }
    expect(await closed.transcript()).toHaveLength(2);
  });

  test('that a session has another loop or context', async () => {
    await world.deploy([loopOf(), loopOf({ name: 'other' })]);
    const { id } = world.session();
    await world.sessions.session(id, { loop: 'agent', context: { a: 1, b: 2 } }).ask('Hi');

    for (const options of [{ loop: 'other' }, { loop: 'agent', context: { a: 2 } }, { context: null }]) {
      await expect(world.sessions.session(id, options).send('Hi')).rejects.toMatchObject({ code: 'session_mismatch' });
      await expect(world.sessions.session(id, options).close()).rejects.toMatchObject({ code: 'session_mismatch' });
    }
    expect((await world.sessions.session(id, { context: { b: 2, a: 1 } }).ask('Hi')).outcome).toBe('answered');
    await expect(world.sessions.session(`no-${id}`).ask('Hi')).rejects.toMatchObject({ code: 'not_found' });
  });

  test('that a loop, mode or context is wrong, and the id is still free', async () => {
    await world.deploy(loopOf({ context: z.object({ customer: z.string() }) }));
    const { id } = world.session();
    const ask = (options: any) =>
      world.sessions.session(id, { loop: 'agent', context: { customer: 'c' }, ...options }).ask('Hi');

    await expect(ask({ loop: 'agnet' })).rejects.toMatchObject({
      code: 'unknown_loop',
      message: expect.stringContaining('"agent"'),
      stored: false,
    });
    await expect(ask({ context: {} })).rejects.toThrow(/customer/);
    await expect(ask({ mode: 'nope' })).rejects.toThrow(/nope/);
    expect((await ask({})).outcome).toBe('answered');
  });

  test('that its input is malformed, before anything is started', async () => {
    expect(() => world.sessions.session('a\ud83d')).toThrow(/session id/);
    expect(() => world.session({ context: { text: 'x'.repeat(20_000) } })).toThrow(/16 KB/);
    expect(() => world.session({ contxt: {} })).toThrow(/contxt/);
    const session = world.session();
    await expect(session.send('')).rejects.toMatchObject({ code: 'invalid_input' });
    await expect(session.send([{ type: 'audio' } as any])).rejects.toMatchObject({ code: 'invalid_input' });
    await expect(session.send('Hi', { whenbusy: 'steer' } as any)).rejects.toThrow(/whenbusy/);
    await expect(session.send('x'.repeat(33 * 2 ** 20))).rejects.toMatchObject({ code: 'too_large' });
    await expect(world.handle(session).describe()).rejects.toThrow(/not found/);
  });

  test('that there is no worker, and a retry with the same id is one message', async () => {
    const { id } = world.session();
    const impatient = new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 1_500 }).session(id, {
      loop: 'agent',
    });
    await expect(impatient.ask('Hi', { id: 'm' })).rejects.toMatchObject({
      code: 'no_worker',
      messageId: 'm',
      stored: false,
    });
    expect(await impatient.transcript()).toEqual([]);
    await eventually(async () => (await impatient.status()).stalledSince);

    await world.deploy(loopOf());
    const session = world.sessions.session(id, { loop: 'agent' });
    await session.ask('Hi', { id: 'm' });
    expect(await session.transcript()).toHaveLength(2);
  });

  test('that there is no server', async () => {
    const connection = Connection.lazy({ address: `127.0.0.1:${await getPort({ host: '127.0.0.1' })}` });
    world.defer(() => connection.close());
    const sessions = new SessionClient(new Client({ connection }), { timeoutMs: 1_000 });
    await expect(sessions.session('s', { loop: 'agent' }).ask('Hi')).rejects.toMatchObject({ code: 'no_server' });
  });
});

describe('a plain Temporal client', () => {
  const start = (input: unknown) =>
    world.client.workflow.start('loopSession', {
      taskQueue: world.taskQueue,
      workflowId: world.session().id,
      args: [input],
    });

  test("gets the reply from Temporal's own CLI", async () => {
    await world.deploy(loopOf({ script: () => 'Hello from the loop.' }));
    const input = JSON.stringify({ loop: 'agent', message: 'Hi', once: true });
    const { stdout } = await promisify(execFile)(await findTemporalCli(), [
      ...['workflow', 'execute', '--address', ADDRESS, '--type', 'loopSession'],
      ...['--task-queue', world.taskQueue, '--input', input],
    ]);
    expect(stdout).toContain('"text":"Hello from the loop."');
  });

  test('sends by update and by signal, and queries for replies', async () => {
    await world.deploy(loopOf({ script: ({ messages }: any) => `${messages.length} messages` }));
    const handle = await start({ loop: 'agent', messages: [{ role: 'user', text: 'Before' }] });
    const { id } = await handle.executeUpdate<any, [any]>('send', {
      args: [{ parts: [{ type: 'text', text: 'Hi' }] }],
    });
    await handle.signal('send', { id: 's', text: 'Signalled' });

    expect(await eventually(() => handle.query('reply', { id: 's' }))).toMatchObject({ text: '4 messages' });
    expect(await handle.query('reply', { id })).toMatchObject({ id, outcome: 'answered', usage: { totalTokens: 0 } });
    expect(await handle.query('reply', { id: 'unknown' })).toBeNull();
  });

  test('is told which field is bad, and never fails a workflow task', async () => {
    await world.deploy(loopOf());
    const badStarts: [unknown, RegExp][] = [
      [undefined, /expected object/],
      [{ message: 'Hi' }, /loop/],
      [{ loop: 'agent', mesage: 'Hi' }, /mesage/],
      [{ loop: 'agent', messages: [{ role: 'tool', call_id: 'a', content: '' }] }, /messages\.0/],
      [{ loop: 'agent', carried: { v: 2 } }, /carried/],
      [{ loop: 'agent', context: JSON.parse('['.repeat(2_000) + ']'.repeat(2_000)) }, /context: .*64 levels/],
      [{ loop: 'nope' }, /no loop "nope"/],
    ];
    for (const [input, message] of badStarts) {
      expect((await (await start(input)).result().catch((error) => error)).cause.message).toMatch(message);
    }

    const handle = await start({ loop: 'agent' });
    for (const name of ['send', 'decide', 'settle', 'adopt', 'resume', 'interrupt', 'setMode', 'compact', 'close']) {
      for (const input of [7, { 'bad\ud83d\0': 1 }]) {
        const failure: any = await handle.executeUpdate(name, { args: [input] }).catch((error) => error);
        expect(failure.cause).toMatchObject({ type: 'invalid_input' });
      }
    }
    await handle.signal('send', { id: 'big', text: 'x'.repeat(129 * 1024) });
    for (const name of ['send', 'longloop.report', 'longloop.forward']) await handle.signal(name, null);

    const refused = await entriesOf(world.sessions.session(handle.workflowId), 'signal_refused');
    expect(refused.map(({ error }) => error.code).sort()).toEqual([...Array(3).fill('invalid_input'), 'too_large']);
    expect((await handle.fetchHistory()).events!.filter((event) => event.workflowTaskFailedEventAttributes)).toEqual(
      [],
    );
  });

  test('sees a once session fail when its exchange does, with the words of the provider in the details', async () => {
    await world.deploy(loopOf({ script: () => Promise.reject(new InferenceError('permanent', 'No credit')) }));
    const { cause } = await (
      await start({ loop: 'agent', message: 'Hi', once: true })
    )
      .result()
      .catch((error) => error);
    expect(cause).toMatchObject({
      type: 'provider_error',
      details: [{ outcome: 'failed', error: { message: 'No credit' } }],
    });
    expect(cause.message).not.toContain('No credit');
  });
});
