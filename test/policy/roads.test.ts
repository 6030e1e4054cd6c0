// Each road of the table in docs/checks.md, from where a text starts to the model, a reader and the history.

import { randomUUID } from 'node:crypto';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { z } from 'zod';
import { measure } from '../../src/files/measures.js';
import { createHandler } from '../../src/http/index.js';
import { publicEvent } from '../../src/http/public-view.js';
import { defineCheck, toolContent, waitFor } from '../../src/index.js';
import { scriptedClient } from '../../src/testing/index.js';
import { readableText, variedText } from '../support/history.js';
import { callsThenEchoes, entriesOf, eventually, loopOf, pendingOf, toolOf } from '../support/world.js';
import { useSharedWorker } from './shared-worker.js';

const CARD = '4000 1234 5678 9010';
const CARDS = /\b(\d{4}[ -]?){3}\d{4}\b/g;
const J = JSON.stringify;
const mask = ({ text }: any) => ({ replace: text.replace(CARDS, '[card]') });
const refuse = ({ text }: any) => (text.search(CARDS) < 0 ? undefined : { refuse: 'No cards.' });
const calling = (name: string, input: object = {}) => callsThenEchoes({ name, arguments: input });
const file = (text: string | Buffer, mimeType = 'text/csv', fileName = 'orders.csv') =>
  ({ type: 'inlineFile', mimeType, fileName, data: Buffer.from(text).toString('base64') }) as const;
const PDF = file('%PDF-1.7', 'application/pdf', 'scan.pdf');

/** What one session's model, tool and checks do. `more` changes the model's response. */
type Play = Partial<
  Record<'script' | 'more' | 'run' | 'message' | 'call' | 'result' | 'answer', (...args: any[]) => any>
>;
const plays = new Map<string, Play & { requests: any[]; runs: any[] }>();

const checks = (['message', 'call', 'result', 'answer'] as const).map((on) =>
  defineCheck({ name: on, on, run: (subject, options) => plays.get(options.sessionId)![on]?.(subject, options) }),
);
const client = ({ sessionId }: any) => ({
  async infer(request: any, options: any) {
    const { requests, script = () => 'Fine.', more } = plays.get(sessionId)!;
    requests.push(request);
    const result = await scriptedClient(script).infer(request, options);
    return requests.length === 1 && more ? { ...result, ...more(result) } : result;
  },
});
function run(input: any, options: any) {
  const play = plays.get(options.sessionId)!;
  play.runs.push(input);
  return play.run ? play.run(input, options) : 'Paid.';
}
const money = z.object({ cents: z.int(), currency: z.string().default('USD'), note: z.string().optional() });
const tools = [
  toolOf('look', run),
  toolOf('pay', run, { approval: true, input: z.object({ sum: money }) }),
  toolOf('stamped', run, { approval: true, input: z.object({}).transform(() => ({ id: randomUUID() })) }),
  toolOf('picky', run, { input: z.object({}).refine(() => false, `${CARD} is blocked`) }),
  toolOf('capped', (_, { state, setState }) => setState({ spent: state.spent + 60 }), {
    writesState: true,
    approval: (_: any, { state }: any) => state.spent + 60 > 100,
  }),
  toolOf('counted', (_, { state, setState }) => setState({ spent: state.spent + 60 }), { writesState: true }),
];
const state = z.object({ spent: z.int().default(0) });
const clerk = loopOf({
  name: 'clerk',
  description: 'Files.',
  tools: [tools[0]],
  script: calling('look', { cents: 900 }),
});
const helper = loopOf({
  name: 'helper',
  description: 'Helps.',
  delegates: [clerk],
  script: calling('clerk', { task: 'Ask' }),
});

const quote = defineCheck({
  name: 'quote',
  on: 'result',
  run: ({ tool, text }) => (tool === 'look' ? { replace: `> ${text}` } : undefined),
});
const quoting = { tools: [tools[0]], checks: [quote] };
const twin = loopOf({ ...quoting, name: 'twin', description: 'Looks.', script: calling('look') });

const shared = useSharedWorker(() => [
  loopOf({ ...quoting, name: 'quoting', client, delegates: [twin] }),
  loopOf({ client, checks, tools, state, delegates: [helper] }),
  loopOf({ name: 'typed', client, checks, output: z.object({ body: z.string(), n: z.int() }) }),
  loopOf({ name: 'briefed', client, checks, briefing: () => `Card on file: ${CARD}` }),
]);

function start(given: Play, loop = 'agent') {
  const session = shared.session(loop);
  const play = { ...given, requests: [] as any[], runs: [] as any[] };
  plays.set(session.id, play);
  const handler = createHandler({ sessions: { session: shared.open } as any, authorize: () => ({}) });
  const get = async (path: string) => (await handler(new Request(`http://app.test${path}`))).text();
  const decoded = (key: string, value: any) => (key === 'data' ? Buffer.from(value, 'base64').toString() : value);
  return {
    ...play,
    session,
    modelRead: () => readableText(JSON.parse(J(play.requests), decoded)),
    readerSaw: async () => (await get(`/chat/${session.id}`)) + (await get(`/sessions/${session.id}`)),
  };
}

describe('JSON', () => {
  const hidden = { body: `Pay:\n${CARD}`, n: 1 };
  const masked = { body: 'Pay:\n[card]', n: 1 };

  test.concurrent('is masked in a result, and stays JSON', async () => {
    const { session } = start({ script: calling('look'), run: () => hidden, result: mask });
    expect((await session.ask('Go')).text).toBe(J(masked));
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });

  test.concurrent("is masked in an event's payload", async () => {
    const { session } = start({ script: calling('look'), run: () => waitFor({ event: 'paid' }), result: mask });
    const { id } = await session.send('Go');
    await session.notify({ event: 'paid', payload: hidden });
    expect((await session.reply(id)).text).toBe(J(masked));
  });

  test.concurrent('is masked in an output', async () => {
    const { session } = start({ script: () => J(hidden), answer: mask }, 'typed');
    expect((await session.ask('Go')).output).toEqual(masked);
  });

  test.concurrent("is decoded in a call's text", async () => {
    const { session, runs } = start({ script: calling('look', hidden), call: refuse });
    expect([(await session.ask('Go')).text, runs]).toEqual([expect.stringContaining('No cards.'), []]);
  });
});

describe('attachments', () => {
  // Jest refuses a first import of the PDF library once one of several concurrent tests has ended.
  beforeAll(() => measure({ type: 'attachment', name: '', mimeType: PDF.mimeType, size: 8 }, PDF.data));

  test.concurrent.each([
    ['CSV', file(`order,card\n17,${CARD}\n`), '17,[card]'],
    ['CSV that a browser calls Excel', file(`17,${CARD}`, 'application/vnd.ms-excel'), '17,[card]'],
    ['UTF-16', file(Buffer.from(`\ufeff17,${CARD}`, 'utf16le'), 'text/csv; charset=utf-16'), '17,[card]'],
    ['JSON', file(J({ a: `x\n${CARD}` }), 'application/json'), J({ a: 'x\n[card]' })],
    ['SVG', file(`<svg><text>${CARD}</text></svg>`, 'image/svg+xml', 'bill.svg'), '<text>[card]'],
    [
      'SVG as an image',
      { type: 'inlineImage', mimeType: 'image/svg+xml', data: btoa(`<svg>${CARD}`) } as const,
      '<svg>[card]',
    ],
    ['a large file', file(`${CARD} ${variedText(300_000)}`), '[card] '],
    ['a name', file('a,b', 'text/csv', `${CARD}.csv`), '[card].csv'],
  ])('%s is masked in a message for good, and in a result', async (_title, part, left) => {
    const sent = start({ message: mask });
    await sent.session.ask([{ type: 'text', text: 'Total these.' }, PDF, part]);
    await sent.session.ask('Again');
    const got = start({ script: calling('look'), run: () => toolContent([PDF, part]), result: mask });
    await got.session.ask('Go');
    for (const { modelRead } of [sent, got]) {
      expect([left, '%PDF', CARD].map((text) => modelRead().includes(text))).toEqual([true, true, false]);
    }
    expect(sent.requests[1].messages[0]).toEqual(sent.requests[0].messages[0]);
  });

  test.concurrent.each([
    file(CARD),
    { type: 'imageUrl', url: `data:image/svg+xml;utf8,${encodeURIComponent(`<svg>${CARD}</svg>`)}` } as const,
  ])('a refused $type refuses its message', async (part) => {
    const { session, requests } = start({ message: refuse });
    expect([(await session.ask([part])).outcome, requests]).toEqual(['refused', []]);
  });

  test.concurrent('a check sees each, and can refuse one that it cannot read', async () => {
    const seen: unknown[] = [];
    const onlyText = ({ attachments = [] }: any) =>
      seen.push(attachments) && attachments.some(({ text }: any) => !text) ? { refuse: 'Text only.' } : undefined;
    const parts = [PDF, file('a,b'), { type: 'imageUrl', url: 'https://a.example/a.png' } as const];
    expect((await start({ message: onlyText }).session.ask(parts)).outcome).toBe('refused');
    const { session } = start({ script: calling('look'), run: () => toolContent(parts), result: onlyText });
    expect((await session.ask('Go')).text).toMatch(/withheld.*Text only/);
    const listed = [
      { name: 'scan.pdf', mimeType: 'application/pdf', size: 8 },
      { name: 'orders.csv', mimeType: 'text/csv', size: 3, text: 'a,b' },
      { name: 'https://a.example/a.png', mimeType: 'image/*', size: 0 },
    ];
    expect(seen).toEqual([listed, listed]);
  });
});

describe('a check of results', () => {
  const asking = () => waitFor({ question: `Charge ${CARD}?`, choices: [CARD, '5500 0000 0000 0004', 'No'] });

  test.concurrent.each([
    ['a tool', calling('look')],
    ["a delegate's delegate", calling('helper', { task: 'Ask' })],
  ])('sees the question and the choices of %s', async (_title, script) => {
    const { session, readerSaw } = start({ script, run: asking, result: mask });
    const { id } = await session.send('Go');
    const [request] = await pendingOf(session);
    expect(request).toMatchObject({ question: 'Charge [card]?', choices: ['[card]', '[card] (2)', 'No'] });
    await session.answer({ id: request!.id, answer: '[card] (2)' });
    expect((await session.reply(id)).text).toBe('[card] (2)');
    expect((await readerSaw()) + (await shared.historyOf(session))).not.toContain(CARD);
  });

  test.concurrent('can keep a question from being asked', async () => {
    const { session } = start({ script: calling('look'), run: asking, result: refuse });
    expect((await session.ask('Go')).text).toMatch(/withheld.*No cards/);
    expect(await shared.historyOf(session)).not.toContain(CARD);
  });

  const first = async (session: any) => (await pendingOf(session))[0]!.id;
  const sum = { cents: 1, currency: 'EUR' };
  test.concurrent.each<[string, string, string, ((session: any) => Promise<unknown>)?]>([
    [
      'the reason of cancelWait',
      'agent',
      'look',
      async (session) =>
        session.cancelWait({ id: (await eventually(async () => (await session.status()).waits[0])).id, reason: CARD }),
    ],
    [
      'the reason of a denial',
      'agent',
      'pay',
      async (session) => session.decide({ id: await first(session), approved: false, reason: CARD }),
    ],
    [
      "an approver's edit",
      'agent',
      'pay',
      async (session) =>
        session.decide({
          id: await first(session),
          approved: true,
          arguments: { sum: { ...sum, note: `x\n${CARD}` } },
        }),
    ],
    ["a schema's error", 'agent', 'picky'],
  ])('sees %s', async (_title, loop, tool, act) => {
    const run = () => (tool === 'look' ? waitFor({ event: 'never' }) : 'Paid.');
    const { session, modelRead, readerSaw } = start({ script: calling(tool, { sum }), run, result: mask }, loop);
    const { id } = await session.send('Go');
    await act?.(session);
    expect((await session.reply(id)).text).toContain('[card]');
    expect(modelRead() + (await readerSaw())).not.toContain(CARD);
  });
});

describe('what comes with an answer', () => {
  const replay = (block: object) => (result: any) => ({ turn: { ...result.turn, providerData: J([J(block)]) } });
  const citing = (citation: object) => () => ({ citations: [{ url: 'https://a.example/', ...citation }] });

  test.concurrent.each<[string, Play]>([
    ['citations', { more: citing({ title: CARD }), answer: mask }],
    ['citations', { more: citing({ quote: CARD }), result: refuse }],
    ['reasoning', { more: replay({ type: 'thinking', thinking: `Hm.\n${CARD}` }), answer: refuse }],
    ['hostedTool', { more: replay({ type: 'mcp_tool_result', content: [{ text: CARD }] }), result: mask }],
  ])('%s that a check objects to is dropped, and the answer stays (%#)', async (source, play) => {
    const { session, modelRead, readerSaw } = start(play);
    expect(await session.ask('Go')).toMatchObject({ outcome: 'answered', text: 'Fine.' });
    await session.ask('More');
    expect(modelRead() + (await readerSaw()) + (await shared.historyOf(session))).not.toContain(CARD);
    expect(await entriesOf(session, 'checked')).toMatchObject([{ verdict: 'replace', source }]);
  });

  test.concurrent('stays if it passes, even a check that wants something of every answer', async () => {
    const more = (result: any) => ({ ...replay({ thinking: 'Hm.' })(result), ...citing({ title: 'Tea' })() });
    const { session, modelRead } = start({
      more,
      answer: ({ text }) => (text.includes('Fine') ? undefined : { retry: 'Say so.' }),
    });
    expect((await session.ask('Go')).citations).toMatchObject([{ title: 'Tea' }]);
    await session.ask('More');
    expect(modelRead()).toContain('Hm.');
  });

  test.concurrent.each([
    [mask, '{"card":"[card]"}'],
    [refuse, '{}'],
  ])('a reader sees arguments as the checks allow, and the tool gets them whole (%#)', async (answer, shown) => {
    const { session, runs, readerSaw } = start({ script: calling('look', { card: CARD }), answer });
    await session.ask('Go');
    expect([runs, await readerSaw()]).toEqual([[{ card: CARD }], expect.stringContaining(`"input":${shown}`)]);
    expect(await readerSaw()).not.toContain(CARD);
  });

  test.concurrent('an imported turn is checked as an answer', async () => {
    const { session, modelRead } = start({ answer: mask });
    const turns = [{ text: `It is ${CARD}` }, { text: 'Ok', providerData: J([J({ thinking: CARD })]) }];
    await session.start({
      messages: turns.flatMap((turn) => [
        { role: 'user', text: 'Hi' } as const,
        { role: 'assistant', turn: { provider: { kind: 'anthropic' }, calls: [], ...turn } } as const,
      ]),
    });
    await session.ask('More');
    expect([modelRead().includes('It is [card]'), modelRead().includes(CARD)]).toEqual([true, false]);
  });

  test.concurrent.each([
    [mask, '', '{"card":"[card]"}'],
    [refuse, '', '{}'],
    [refuse, CARD, '{}'],
  ])('and so are the arguments of its calls (%#)', async (answer, text, left) => {
    const { session, requests } = start({ answer });
    const calls = [{ id: 'c', name: 'look', arguments: J({ card: CARD }) }];
    await session.start({
      messages: [
        { role: 'user', text: 'Hi' },
        { role: 'assistant', turn: { text, calls } },
        { role: 'tool', callId: 'c', content: 'Paid.' },
      ],
    });
    for (const more of ['More', 'Again']) await session.ask(more);
    expect(requests.map(({ messages }) => messages[1].message.turn.calls[0].arguments)).toEqual([left, left]);
  });
});

test.concurrent('a briefing is masked, also by a check that wants something of every message', async () => {
  const message = (subject: any) => (subject.text.includes('order') ? mask(subject) : { refuse: 'Name the order.' });
  const { session, modelRead } = start({ message }, 'briefed');
  expect((await session.ask('Hi')).outcome).toBe('refused');
  for (const text of ['My order', 'That order']) expect((await session.ask(text)).outcome).toBe('answered');
  expect([modelRead().includes('Card on file: [card]'), modelRead().includes(CARD)]).toEqual([true, false]);
});

describe("an approver's edit", () => {
  test.concurrent('is refused for a key that the schema would drop, and what runs is recorded and told', async () => {
    const { session, runs } = start({ script: calling('pay', { sum: { cents: 9 } }) });
    const { id } = await session.send('Go');
    const request = (await pendingOf(session))[0]!.id;
    const approve = (sum: object) => session.decide({ id: request, approved: true, arguments: { sum } });
    await expect(approve({ cents: 5, curency: 'EUR' })).rejects.toMatchObject({
      code: 'invalid_input',
      message: expect.stringMatching(/"sum.curency" would be ignored.*"currency"/),
    });
    await approve({ cents: 5 });
    const ran = { sum: { cents: 5, currency: 'USD' } };
    expect((await session.reply(id)).text).toBe(`[The approver changed the arguments to: ${J(ran)}]\nPaid.`);
    expect([runs, await entriesOf(session, 'decision')]).toMatchObject([
      [ran],
      [{ arguments: '{"sum":{"cents":5}}', input: ran }],
    ]);
  });

  test.concurrent('does not run with another input than the one that was recorded', async () => {
    const { session, runs } = start({ script: calling('stamped') });
    const { id } = await session.send('Go');
    await session.decide({ id: (await pendingOf(session))[0]!.id, approved: true, arguments: {} });
    expect([(await session.reply(id)).text, runs]).toEqual([expect.stringContaining('no longer the one'), []]);
  });

  test.concurrent("is refused for such a key in a delegate's task", async () => {
    const { session } = start({ script: calling('helper', { task: 'Ask' }), call: () => ({ ask: 'Sure?' }) });
    await session.send('Go');
    const edit = { id: (await pendingOf(session))[0]!.id, approved: true, arguments: { task: 'Ask', limit: 5 } };
    await expect(session.decide(edit)).rejects.toThrow('"limit" would be ignored');
    await session.close();
  });
});

test.concurrent.each<[string, Play]>([
  ['capped', {}],
  ['counted', { call: (_, { state }) => (state.spent + 60 > 100 ? { ask: 'Over the cap.' } : undefined) }],
])('a cap on the state holds for two calls of one turn (%s)', async (name, play) => {
  const { session } = start({ ...play, script: callsThenEchoes({ name }, { name, arguments: { second: true } }) });
  const { id } = await session.send('Go');
  const [request] = await pendingOf(session);
  expect([request!.call, await session.state()]).toEqual([1, { spent: 60 }]);
  await session.decide({ id: request!.id, approved: false });
  await session.reply(id);
  expect(await session.state()).toEqual({ spent: 60 });
});

describe("a loop's check covers a tool that its delegate's delegate has too", () => {
  const script = calling('helper', { task: 'Look' });

  test.concurrent("before the delegate's model reads the result", async () => {
    const result = (subject: any) => (subject.tool === 'look' ? mask(subject) : undefined);
    const run = () => toolContent([{ type: 'text', text: `Card: ${CARD}` }]);
    expect((await start({ script, run, result }).session.ask('Go')).text).toBe('Card: [card]');
  });

  test.concurrent('once, if both loops list it', async () => {
    const { session } = start({ script: calling('twin', { task: 'Look' }) }, 'quoting');
    expect((await session.ask('Go')).text).toBe('> Paid.');
  });

  test.concurrent("and a reader is not shown an approver's edit that it has masked", async () => {
    const call = ({ tool }: any) => (tool === 'look' ? { ask: 'Sure?' } : undefined);
    const { session } = start({ script, call, result: mask });
    const { id } = await session.send('Go');
    await session.decide({ id: (await pendingOf(session))[0]!.id, approved: true, arguments: { card: CARD } });
    expect((await session.reply(id)).text).toContain('[card]');
    const events = (await entriesOf(session, 'decision')).map((entry) => publicEvent({ type: 'entry', entry }, ''));
    expect(events).toMatchObject([{ approved: true, arguments: undefined }]);
  });

  test.concurrent("and sees no call of a tool that is only a delegate's", async () => {
    const seen: string[] = [];
    const call = ({ tool, input }: any) => (seen.push(tool), input.cents > 100 ? { refuse: 'Too much.' } : undefined);
    const { session, runs } = start({ script, call });
    expect((await session.ask('Go')).text).toContain('Too much.');
    expect([seen, runs]).toEqual([['helper', 'look'], []]);
  });

  test.concurrent('and can have a person asked', async () => {
    const call = ({ input }: any) => (input.cents > 100 ? { ask: 'Over the cap.' } : undefined);
    const { session, runs } = start({ script, call });
    const { id } = await session.send('Go');
    const [request] = await pendingOf(session);
    expect([request, runs]).toMatchObject([{ tool: 'look', reason: 'Over the cap.' }, []]);
    await session.decide({ id: request!.id, approved: true });
    expect([(await session.reply(id)).text, runs]).toEqual(['Paid.', [{ cents: 900 }]]);
  });
});
