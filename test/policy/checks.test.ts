import { afterAll, describe, expect, test } from '@jest/globals';
import { z } from 'zod';
import { defineCheck, InferenceError, toolContent, UnknownOutcomeError, waitFor } from '../../src/index.js';
import { mcpServer } from '../../src/mcp/index.js';
import { scriptedClient } from '../../src/testing/index.js';
import { readableText, variedText } from '../support/history.js';
import { HttpMcpServer } from '../support/mcp.js';
import { aborted, callsThenEchoes, entriesOf, eventually, gate, loopOf, pendingOf, toolOf } from '../support/world.js';
import { useSharedWorker } from './shared-worker.js';

const CARD = '4242-4242-4242-4242';
const mask = ({ text }: any) => ({ replace: text.replaceAll(CARD, '[card]') });
const refuseCards = ({ text }: any) => (text.includes(CARD) ? { refuse: 'No cards.' } : undefined);
const byAmount = ({ input }: any) =>
  input.amount > 1_000 ? { refuse: 'Too much.' } : input.amount > 100 ? { ask: 'Over 100.' } : undefined;
const pay = (amount: unknown = 1, name = 'pay') => callsThenEchoes({ name, arguments: { amount } });

/** What one session's model, tools and checks do. All sessions share the loops, whose code looks this up. */
type Play = Partial<
  Record<'script' | 'run' | 'onWake' | 'message' | 'call' | 'result' | 'answer', (...args: any[]) => any>
>;
const plays = new Map<string, Play & { requests: any[]; runs: any[] }>();

const checks = (['message', 'call', 'result', 'answer'] as const).map((on) =>
  defineCheck({
    name: `on_${on}`,
    on,
    run: (subject, options) => plays.get(options.sessionId)![on]?.(subject, options),
  }),
);
const client = ({ sessionId }: any) =>
  scriptedClient((request, options) => {
    const { requests, script = () => 'Hello.' } = plays.get(sessionId)!;
    requests.push(request);
    return request.purpose === 'summary' ? 'A summary.' : script(request, options);
  });
function run(input: any, options: any) {
  const play = plays.get(options.sessionId)!;
  play.runs.push(input);
  return play.run ? play.run(input, options) : 'Paid.';
}
const tools = [
  toolOf('pay', run, { input: z.object({ amount: z.coerce.number() }) }),
  toolOf('approved', run, { approval: true }),
  toolOf('retried', run, { idempotent: true, attempts: 2 }),
  toolOf('held', run, { onUnknownOutcome: 'hold' }),
  toolOf('brief', run, { timeout: '1s' }),
  toolOf('waking', run, { onWake: (_: any, wake: any, { sessionId }: any) => plays.get(sessionId)!.onWake!(wake) }),
];
const helper = loopOf({
  name: 'helper',
  description: 'Helps.',
  script: ({ messages }: any) => `Done: ${messages[0].message.text}, with ${CARD}`,
});

let crm: HttpMcpServer;
const shared = useSharedWorker(async () => {
  crm = await HttpMcpServer.start([{ name: 'charge', run: () => `Charged ${CARD}` }]);
  const found = mcpServer({ name: 'crm', url: crm.url }).tools();
  const hangs = (on: any) => defineCheck({ name: 'slow', on, timeout: 50, run: () => new Promise(() => {}) });
  return [
    loopOf({ client, checks, tools: [...tools, found], delegates: [helper] }),
    loopOf({ name: 'typed', client, checks, output: z.object({ card: z.string() }) }),
    ...checks.map(({ on }) => loopOf({ name: `slow_${on}`, client, tools, checks: [hangs(on)] })),
    loopOf({ name: 'unchecked', client, tools }),
  ];
});
afterAll(() => crm.stop());

function start(given: Play, loop = 'agent') {
  const session = shared.session(loop);
  const play = { ...given, requests: [] as any[], runs: [] as any[] };
  plays.set(session.id, play);
  return {
    session,
    runs: play.runs,
    requests: play.requests,
    modelRead: () => readableText(play.requests),
    verdicts: async () => (await entriesOf(session, 'checked')).map(({ check, verdict }) => `${check} ${verdict}`),
  };
}

describe('a check of messages', () => {
  test.concurrent(
    'refuses one before any request, and the model never reads it, nor does a summary or a fork',
    async () => {
      const { session, requests, modelRead, verdicts } = start({ message: refuseCards });
      const refusal = { check: 'on_message', reason: 'No cards.' };
      expect(await session.ask(`Use ${CARD}`)).toMatchObject({ outcome: 'refused', refusal, text: '' });
      expect(requests).toEqual([]);

      for (const text of ['One', 'Two']) expect((await session.ask(text)).outcome).toBe('answered');
      const fork = await session.fork(`${session.id}-fork`);
      plays.set(fork.id, { ...plays.get(session.id)!, message: undefined });
      await fork.ask('Three');
      await session.compact();
      expect(requests.at(-1).purpose).toBe('summary');
      expect(modelRead()).not.toContain(CARD);
      expect(await verdicts()).toEqual(['on_message refuse']);
    },
  );

  test.concurrent('replaces one for good, however large, and sees each message once', async () => {
    let seen = 0;
    const { session, requests, modelRead } = start({ message: (subject) => (seen++, mask(subject)) });
    await session.ask(`${CARD} ${variedText(200_000)}`);
    await session.ask('Again');
    expect(requests[1].messages[0].message.text).toMatch(/^\[card\] .{200000}$/);
    expect([seen, modelRead().includes(CARD)]).toEqual([2, false]);
  });

  test.concurrent('sees one that is steered into a running exchange', async () => {
    const finish = gate<string>();
    const { session, runs, modelRead } = start({ script: pay(), run: () => finish.opened, message: refuseCards });
    const { id } = await session.send('Pay');
    await eventually(() => runs.length);
    await session.send(`Use ${CARD}`, { whenBusy: 'steer' });
    finish.open('Paid.');
    expect((await session.reply(id)).outcome).toBe('refused');
    expect(modelRead()).not.toContain(CARD);
  });

  test.concurrent('sees one whose own exchange was interrupted during the check', async () => {
    let seen = 0;
    const message = (subject: any, { signal }: any) => (seen++ === 0 ? aborted(signal) : mask(subject));
    const { session, modelRead, verdicts } = start({ message });
    const { id } = await session.send(CARD);
    await eventually(() => seen);
    await session.interrupt();
    expect((await session.reply(id)).outcome).toBe('interrupted');
    await session.ask('Go on');
    expect([modelRead().includes(CARD), await verdicts()]).toEqual([false, ['on_message replace']]);
  });

  test.concurrent('is not asked again when the model call is retried', async () => {
    let [seen, tries] = [0, 0];
    const { session } = start({
      message() {
        if (seen++ > 0) throw new Error('Down.');
      },
      script() {
        if (tries++ === 0) throw new InferenceError('retryable', 'Down.', { retryAfterMs: 1 });
        return 'Hello.';
      },
    });
    expect([(await session.ask('Hi')).outcome, seen, tries]).toEqual(['answered', 1, 2]);
  });

  test.concurrent('sees all of an imported result, of which the model reads a part', async () => {
    const content = `${variedText(300_000)} ${CARD} ${variedText(300_000)}`;
    const { session, requests, verdicts } = start({ result: mask });
    const turn = { text: '', calls: [{ id: 'c1', name: 'look', arguments: '{}' }] };
    await session.start({
      messages: [
        { role: 'user', text: 'Look' },
        { role: 'assistant', turn },
        { role: 'tool', callId: 'c1', content },
      ],
    });
    await session.ask('Hi');
    expect(await verdicts()).toEqual(['on_result replace']);
    expect(requests.at(-1).messages.every(({ message }: any) => (message.content ?? '').length < 300_000)).toBe(true);
  });

  test.concurrent('sees imported messages, as a check of results sees imported results', async () => {
    const subjects: any[] = [];
    const { session, modelRead } = start({ message: refuseCards, result: (one) => (subjects.push(one), mask(one)) });
    const turn = { text: '', calls: [{ id: 'c1', name: 'look', arguments: '{"a":1}' }] };
    await session.start({
      messages: [
        { role: 'user', text: CARD },
        { role: 'assistant', turn },
        { role: 'tool', callId: 'c1', content: `Found ${CARD}` },
      ],
    });
    expect((await session.ask('Hi')).outcome).toBe('answered');
    expect(subjects).toEqual([{ tool: 'look', input: { a: 1 }, text: `Found ${CARD}` }]);
    expect(modelRead()).toContain('Found [card]');
    expect(modelRead()).not.toContain(CARD);
  });
});

describe('a check of calls', () => {
  test.concurrent('sees the parsed input, and its refusal goes to the model in place of a result', async () => {
    const subjects: any[] = [];
    const { session, runs, verdicts } = start({
      script: pay('5000'),
      call: (one) => (subjects.push(one), byAmount(one)),
    });
    expect((await session.ask('Pay')).text).toContain('the check "on_call" refused it: Too much.');
    expect(subjects).toEqual([{ tool: 'pay', input: { amount: 5_000 } }]);
    expect([runs, await verdicts()]).toEqual([[], ['on_call refuse']]);
    expect(await entriesOf(session, 'result')).toMatchObject([{ status: 'denied' }]);
  });

  test.concurrent.each(['pay', 'approved'])('asks a person once about %s, with its reason', async (name) => {
    const { session, runs } = start({ script: pay(500, name), call: byAmount });
    const { id } = await session.send('Pay');
    const [request] = await pendingOf(session);
    expect([request, runs]).toMatchObject([{ kind: 'approval', reason: 'Over 100.', input: { amount: 500 } }, []]);
    await session.decide({ id: request!.id, approved: true });
    expect([(await session.reply(id)).text, runs]).toEqual(['Paid.', [{ amount: 500 }]]);
  });

  test.concurrent("refuses an approver's edit, and leaves the request open for another", async () => {
    const { session, runs } = start({ script: pay(500), call: byAmount });
    const { id } = await session.send('Pay');
    const approve = async (amount: number) =>
      session.decide({ id: (await pendingOf(session))[0]!.id, approved: true, arguments: JSON.stringify({ amount }) });
    await expect(approve(5_000)).rejects.toMatchObject({ message: expect.stringContaining('Too much.') });
    await approve(200);
    await session.reply(id);
    expect(runs).toEqual([{ amount: 200 }]);
  });

  test.concurrent('runs again after an approval, which does not outweigh a refusal', async () => {
    let isFrozen = false;
    const call = () => (isFrozen ? { refuse: 'Frozen.' } : undefined);
    const { session, runs } = start({ script: pay(1, 'approved'), call });
    const { id } = await session.send('Pay');
    const [request] = await pendingOf(session);
    isFrozen = true;
    await session.decide({ id: request!.id, approved: true });
    expect([(await session.reply(id)).text, runs]).toEqual([expect.stringContaining('Frozen.'), []]);
  });

  test.concurrent.each([undefined, 'Later.'])('runs again before a wake (background: %s)', async (background) => {
    let [seen, wakes] = [0, 0];
    const { session, verdicts } = start({
      script: (request) => (request.messages.length === 1 ? { calls: [{ name: 'waking' }] } : 'Ok'),
      run: () => waitFor({ time: 1, background }),
      onWake: () => ++wakes,
      call: () => (seen++ > 0 ? { refuse: 'Frozen.' } : undefined),
    });
    await session.ask('Pay');
    await eventually(async () => readableText(await session.transcript()).includes('Frozen.'));
    expect([wakes, await verdicts()]).toEqual([0, ['on_call refuse']]);
  });

  test.concurrent('covers an MCP tool, whose result is checked too', async () => {
    const refused = start({ script: pay(5_000, 'charge'), call: byAmount });
    expect((await refused.session.ask('Pay')).text).toContain('Too much.');
    expect(crm.calls).toEqual([]);
    const { session } = start({ script: pay(5, 'charge'), call: byAmount, result: mask });
    expect((await session.ask('Pay')).text).toBe('Charged [card]');
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });

  test.concurrent('covers a delegate, whose answer is checked as a result', async () => {
    const { session, modelRead } = start({
      script: callsThenEchoes(...['rob', 'buy'].map((task) => ({ name: 'helper', arguments: { task } }))),
      call: ({ input }) => (input.task === 'rob' ? { refuse: 'No.' } : { ask: 'Sure?' }),
      result: mask,
    });
    const { id } = await session.send('Go');
    const [request] = await pendingOf(session);
    expect(await entriesOf(session, 'delegated')).toEqual([]);
    await session.decide({ id: request!.id, approved: true });
    expect((await session.reply(id)).text).toMatch(/refused it: No\..* \| Done: buy, with \[card\]$/);
    expect(await entriesOf(session, 'delegated')).toHaveLength(1);
    expect(modelRead() + readableText(await entriesOf(session))).not.toContain(CARD);
  });

  test.concurrent("that outlasts the tool's timeout does not let the tool start", async () => {
    const pass = gate();
    const { session, runs } = start({ script: pay(1, 'brief'), call: () => pass.opened });
    await session.ask('Pay');
    pass.open();
    plays.get(session.id)!.script = () => 'Ok';
    await session.ask('And?');
    expect(runs).toEqual([]);
  });
});

describe('a check of results', () => {
  const image = { type: 'inlineImage', mimeType: 'image/png', data: btoa(CARD) } as const;
  const throwing = (error: Error) => () => Promise.reject(error);

  test.concurrent.each<[string, string, Play]>([
    ['a result', 'pay', { run: () => ({ card: CARD }) }],
    ['a result with a file', 'pay', { run: () => toolContent([{ type: 'text', text: CARD }, image]) }],
    ['an error', 'pay', { run: throwing(new Error(CARD)) }],
    ['a retried error', 'retried', { run: throwing(Object.assign(new Error(CARD), { retryable: true })) }],
    ['an unknown outcome', 'pay', { run: throwing(new UnknownOutcomeError(CARD)) }],
    ['the text of a background wait', 'pay', { run: () => waitFor({ event: 'never', background: CARD }) }],
    ['the result of a wake', 'waking', { run: () => waitFor({ time: 1 }), onWake: () => CARD }],
  ])('keeps the original of %s out of history', async (_title, name, play) => {
    const { session, verdicts } = start({ ...play, script: pay(1, name), result: mask });
    expect((await session.ask('Pay')).text).toContain('[card]');
    expect(await shared.historyOf(session)).not.toContain(CARD);
    expect(await entriesOf(session, 'result')).toMatchObject([{ attachments: undefined }]);
    expect(await verdicts()).toEqual(['on_result replace']);
  });

  test.concurrent('sees all of a result that the model would read only part of', async () => {
    const half = variedText(150_000);
    const { session } = start({ script: pay(), run: () => half + CARD + half, result: refuseCards });
    expect((await session.ask('Pay')).text).toMatch(/^The call has ended, but its result is withheld.*No cards/);
    expect(await entriesOf(session, 'result')).toMatchObject([{ status: 'ok' }]);
  });

  test.concurrent('sees one that comes after its call was given up', async () => {
    const finish = gate<string>();
    const { session, verdicts } = start({ script: pay(1, 'brief'), run: () => finish.opened, result: mask });
    expect((await session.ask('Pay')).text).toMatch(/^Outcome unknown/);
    finish.open(CARD);
    const late = await eventually(async () => (await entriesOf(session, 'late_result'))[0]);
    expect([late.message.content, await verdicts()]).toEqual(['[card]', ['on_result replace']]);
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });

  test.concurrent("sees an operator's settlement", async () => {
    const play = { script: pay(7, 'held'), run: throwing(new UnknownOutcomeError('Cut off.')) };
    const { session } = start({ ...play, result: ({ text, input }) => mask({ text: `${text} ${input.amount}` }) });
    const { id } = await session.send('Pay');
    await session.settle({ id: (await pendingOf(session))[0]!.id, result: CARD });
    expect((await session.reply(id)).text).toBe('[card] 7');
    expect(readableText(await entriesOf(session))).not.toContain(CARD);
  });

  test.concurrent("sees a person's answer", async () => {
    const { session } = start({ script: pay(), run: () => waitFor({ question: 'Which card?' }), result: mask });
    const { id } = await session.send('Pay');
    await session.answer({ id: (await pendingOf(session))[0]!.id, answer: CARD });
    expect((await session.reply(id)).text).toBe('[card]');
  });

  test.concurrent.each([undefined, 'Later.'])("sees an event's payload (background: %s)", async (background) => {
    const { session, modelRead } = start({
      script: (request) => (request.messages.length === 1 ? { calls: [{ name: 'held' }] } : 'Ok'),
      run: () => waitFor({ event: 'paid', background }),
      result: mask,
    });
    await session.send('Pay');
    await eventually(async () => (await session.status()).waits.length);
    await session.notify({ event: 'paid', payload: { card: CARD } });
    await eventually(() => modelRead().includes('{"card":"[card]"}'));
    expect(modelRead()).not.toContain(CARD);
  });

  test.concurrent('that an interrupt stops leaves the result withheld', async () => {
    let seen = 0;
    const { session, modelRead } = start({
      script: (request) => (request.messages.length === 1 ? { calls: [{ name: 'held' }] } : 'Ok'),
      run: () => waitFor({ question: 'Which card?' }),
      result: ({ source }) => (source ? undefined : (seen++, new Promise(() => {}))),
    });
    const { id } = await session.send('Pay');
    await session.answer({ id: (await pendingOf(session))[0]!.id, answer: CARD });
    await eventually(() => seen);
    await session.interrupt();
    await session.reply(id);
    await session.ask('And?');
    expect(modelRead()).toContain('its result is withheld');
    expect(modelRead()).not.toContain(CARD);
  });
});

describe('a check of answers', () => {
  test.concurrent('lets a watcher and history have only the replacement', async () => {
    const [checking, verdict] = [gate(), gate()];
    const answer = async (subject: any) => (checking.open(), await verdict.opened, mask(subject));
    const { session } = start({ script: () => `It is ${CARD}`, answer });
    await session.start();
    const events: any[] = [];
    const watching = (async () => {
      for await (const event of session.watch())
        if (events.push(event) && (event as any).entry?.type === 'reply') break;
    })();
    await eventually(() => events.length);
    await session.send('Which card?');
    await checking.opened;
    const heartbeat = await eventually(
      async () => (await shared.world.handle(session).describe()).raw.pendingActivities?.[0]?.heartbeatDetails,
    );
    verdict.open();
    await watching;
    expect(events.map(({ progress }) => progress?.text).join('')).toBe('It is [card]');
    expect(readableText([events, heartbeat]) + (await shared.historyOf(session))).not.toContain(CARD);
  });

  test.concurrent('lets an interrupt keep none of the text', async () => {
    let seen = 0;
    const { session } = start({ script: () => CARD, answer: (_, { signal }) => (seen++, aborted(signal)) });
    const { id } = await session.send('Which card?');
    await eventually(() => seen);
    await session.interrupt();
    expect(await session.reply(id)).toMatchObject({ outcome: 'interrupted', text: '' });
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });

  test.concurrent('refuses one, and still counts its tokens', async () => {
    const usage = { inputTokens: 5, outputTokens: 2, totalTokens: 7 };
    const { session } = start({ script: () => ({ text: CARD, usage }), answer: refuseCards });
    expect(await session.ask('Hi')).toMatchObject({
      outcome: 'refused',
      text: '',
      refusal: { check: 'on_answer' },
      usage,
    });
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });

  test.concurrent.each([
    [2, { outcome: 'answered', text: 'Fine.' }],
    [3, { outcome: 'refused', text: '', refusal: { check: 'on_answer', reason: 'Leave it out.' } }],
  ])('sends one back twice at most (%d bad answers)', async (bad, reply) => {
    const { session, requests, modelRead } = start({
      script: () => (requests.length <= bad ? CARD : 'Fine.'),
      answer: ({ text }) => (text === CARD ? { retry: 'Leave it out.' } : undefined),
    });
    expect(await session.ask('Hi')).toMatchObject(reply);
    expect([requests.length, modelRead()]).toEqual([3, expect.stringContaining('Leave it out.')]);
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });

  test.concurrent('removes refused text that comes with calls, and the calls run', async () => {
    const script = ({ messages }: any) => (messages.length === 1 ? { text: CARD, calls: [{ name: 'held' }] } : 'Done.');
    const { session, runs } = start({ script, answer: refuseCards });
    expect([(await session.ask('Pay')).text, runs.length]).toEqual(['Done.', 1]);
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });

  test.concurrent("sees the output, and a replacement's output is made anew", async () => {
    const outputs: unknown[] = [];
    const answer = (subject: any) => (outputs.push(subject.output), mask(subject));
    const { session } = start({ script: () => JSON.stringify({ card: CARD }), answer }, 'typed');
    expect([(await session.ask('Hi')).output, outputs]).toEqual([{ card: '[card]' }, [{ card: CARD }]]);
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });
});

describe('checks fail closed', () => {
  const CLOSED = {
    message: { outcome: 'refused', runs: 0 },
    call: { outcome: 'answered', runs: 0 },
    result: { outcome: 'answered', runs: 1 },
    answer: { outcome: 'refused', runs: 1 },
  };
  const faults = { throws: ({ text }: any) => Promise.reject(new Error(text)), hangs: undefined };
  const cases = checks.flatMap(({ on }) => Object.entries(faults).map(([how, fault]) => [on, how, fault] as const));

  test.concurrent.each(cases)('a check on %s that %s has refused', async (on, _how, fault) => {
    const said = on === 'answer' ? CARD : undefined;
    const { session, runs } = start(
      {
        script: (request) => (said && request.messages.length > 1 ? said : pay()(request)),
        run: () => (said ? 'Paid.' : CARD),
        [on]: fault,
      },
      fault ? 'agent' : `slow_${on}`,
    );
    const { outcome } = await session.ask('Pay');
    expect({ outcome, runs: runs.length }).toEqual(CLOSED[on]);
    const reason = expect.stringMatching(fault ? /^The check threw/ : /no verdict within 50 ms/);
    expect(await entriesOf(session, 'checked')).toMatchObject([{ on, verdict: 'refuse', reason }]);
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });
});

test('four checks that pass add no activity and no entry', async () => {
  const [checked, plain] = await Promise.all(
    ['agent', 'unchecked'].map(async (loop) => {
      const { session } = start({ script: pay() }, loop);
      await session.ask('Pay');
      const { events } = await shared.world.handle(session).fetchHistory();
      return {
        activities: events!.flatMap((event) => event.activityTaskScheduledEventAttributes?.activityType?.name ?? []),
        entries: (await entriesOf(session)).map(({ type }) => type),
      };
    }),
  );
  expect(checked).toEqual(plain);
  expect(plain!.activities).toContain('runTool');
});

test('a deploy that drops a check blocks the session, unless onDrift spells that out', async () => {
  const { world } = shared;
  const guard = defineCheck({ name: 'no_cards', on: 'message', run: refuseCards });
  await world.deploy(loopOf({ checks: [guard] }));
  const session = world.session();
  await session.ask('Hi');

  await world.deploy(loopOf({ onDrift: { allow: ['*'] } }));
  const changes = [{ field: 'checks.no_cards', was: 'message', now: null }];
  await expect(session.ask(CARD, { id: 'card' })).rejects.toMatchObject({ code: 'drift', changes });

  await world.deploy(loopOf({ onDrift: { allow: ['checks.no_cards'] } }));
  await session.resume();
  expect((await session.reply('card')).outcome).toBe('answered');
});
