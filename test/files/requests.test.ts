import { describe, expect, test } from '@jest/globals';
import { withIds } from '../../src/context/attachment-ids.js';
import { defineCheck } from '../../src/index.js';
import * as providers from '../../src/providers/index.js';
import { fitRequest } from '../../src/store/request-fitting.js';
import { entriesOf, pendingOf, toolOf, useWorld } from '../support/world.js';
import { setUp, shownIn } from './scene.js';
import { csvPart, pdfOf, pdfPart, pngOf, textPart } from './support.js';

const world = useWorld();
const MB = 1_000_000;
const png = (width = 1, padding = 0) => ({
  ...pdfPart('a.png', Buffer.concat([pngOf(width), Buffer.alloc(padding)])),
  mimeType: 'image/png',
});
const times = <T>(count: number, part: T) => Array<T>(count).fill(part);

/** For each part, sent in a message of its own: true if the provider gets its bytes, or else the reason in its note. */
async function fates(protocol: 'anthropic' | 'openai' | 'google' | 'openaiCompatible', parts: any[], capacity?: any) {
  const context = parts.map((part, offset) =>
    withIds({ type: 'message', offset, message: { role: 'user', parts: [part] } } as any),
  );
  const client = async () => providers[protocol]({ apiKey: 'unused', baseURL: 'http://127.0.0.1:9' });
  const request = { model: { provider: 'test', name: 'm', capacity }, system: '', tools: [] };
  const fitted = await fitRequest(context, { request, client });
  return fitted.map(({ message: { parts } }: any) => parts.length === 2 || /because (.*)\.\]/.exec(parts[0].text)![1]);
}

describe("a request stays within its provider's limits", () => {
  const OLD = 'it no longer fits in a request';

  test('on bytes', async () => {
    const scans = times(7, pdfPart('scan.pdf', pdfOf(1, 6 * MB)));
    expect(await fates('anthropic', scans)).toEqual([...times(4, OLD), ...times(3, true)]);
    expect(await fates('google', scans)).toEqual([...times(5, OLD), ...times(2, true)]);
    expect(await fates('openai', scans)).toEqual([OLD, ...times(6, true)]);
  });

  test('on pages and images', async () => {
    const pdfs = [1, 60, 101, 30, 20].map((pages) => pdfPart('a.pdf', pdfOf(pages)));
    expect(await fates('anthropic', pdfs)).toEqual([OLD, OLD, 'this model takes at most 100 pages', true, true]);
    expect(await fates('google', pdfs)).toEqual(times(5, true));
    expect(await fates('anthropic', times(102, png()))).toEqual([OLD, OLD, ...times(100, true)]);
    expect(await fates('anthropic', times(22, png(3_000)))).toEqual([OLD, OLD, ...times(20, true)]);
  });

  test('and one that can never be sent is a note that costs the others nothing', async () => {
    const typed = (mimeType: string) => ({ ...pdfPart('a', Buffer.from([0, 1, 2])), mimeType });
    const parts = [
      png(),
      png(9_000),
      png(1, 8 * MB),
      typed('application/zip'),
      typed('audio/mpeg'),
      csvPart('a.csv', 'x'.repeat(MB)),
      csvPart('b.csv', 'x'),
    ];
    const [LARGE, TYPE] = ['it is too large for this model', 'this model cannot take its type'];
    expect(await fates('anthropic', parts)).toEqual([
      true,
      'this model takes at most 8000 pixels a side',
      LARGE,
      TYPE,
      TYPE,
      LARGE,
      true,
    ]);
    expect(await fates('google', parts)).toEqual([true, true, true, TYPE, true, LARGE, true]);
    expect(await fates('openaiCompatible', parts)).toEqual([true, true, true, TYPE, TYPE, LARGE, true]);
  });

  test("on text, by the model's window", async () => {
    expect(await fates('google', [csvPart('a.csv', 'x'.repeat(MB))], { contextTokens: MB })).toEqual([true]);
  });
});

test('an image goes under its true type, and a file that can never be sent is read only once', async () => {
  const provider = await world.provider(() => ({ text: 'Seen.' }));
  const { session, outage } = await setUp(world, { client: provider.client('anthropic'), limits: { attempts: 1 } });
  const archive = { ...pdfPart('a.tgz', Buffer.from([0, 1, 2])), mimeType: 'application/gzip' };
  await session.ask([archive, png(9_000), csvPart('a.csv', 'x'.repeat(400_000))]);
  outage.isOn = true;
  expect([(await session.ask('Again')).outcome, outage.refused]).toEqual(['answered', 0]);

  outage.isOn = false;
  await session.ask(['image/jpeg', 'image/jpg'].map((mimeType) => ({ ...png(), mimeType })));
  expect(JSON.stringify(provider.requests.at(-1)!.body).match(/(?<="media_type":")[^"]*/g)).toEqual(
    times(2, 'image/png'),
  );
});

test('an attachment that alone overflows the window is a note, and tools can still read it', async () => {
  const provider = await world.provider(({ body }) =>
    JSON.stringify(body).length > 50_000 ? { status: 413 } : { text: 'Seen.' },
  );
  const { session } = await setUp(world, { client: provider.client('anthropic') });
  expect((await session.ask([textPart('File it'), pdfPart('dense.pdf', pdfOf(1, 60_000))])).text).toBe('Seen.');
  expect(provider.requests.at(-1)!.messages.map(({ text }) => text)).toEqual([
    'File it',
    expect.stringMatching(/dense.pdf.*too large for this model/),
  ]);
  expect((await session.ask('Thanks')).text).toBe('Seen.');
  expect(await session.attachments()).toMatchObject([{ name: 'dense.pdf' }]);
});

test.each([
  ['compacts', {}],
  ['leaves out the old ones if it may not compact', { compaction: false }],
])('after a 413 the session %s, and the model sees the new attachment', async (_, options) => {
  const provider = await world.provider(({ body }) =>
    JSON.stringify(body).length > MB ? { status: 413 } : { text: 'Seen.' },
  );
  const { session } = await setUp(world, { client: provider.client('anthropic'), ...options });
  for (const name of ['1.pdf', '2.pdf', '3.pdf']) {
    const part = pdfPart(name, pdfOf(1, 300_000));
    expect((await session.ask([textPart('Next'), part])).outcome).toBe('answered');
    expect(JSON.stringify(provider.requests.at(-1)!.body).includes(part.data)).toBe(true);
  }
  expect(await entriesOf(session, 'hidden')).toEqual([]);
  expect(await entriesOf(session, 'compaction')).toHaveLength('compaction' in options ? 0 : 1);
  expect(await session.attachments()).toHaveLength(3);
});

test('an attachment that a rejected request did not carry is not blamed for it', async () => {
  const provider = await world.provider(({ messages }) =>
    messages.some(({ media }) => media.includes('application/pdf'))
      ? { status: 400, message: 'The PDF could not be processed' }
      : { text: 'Seen.' },
  );
  const anthropic = provider.client('anthropic');
  const types = { now: /^image/ };
  const { session } = await setUp(world, { client: { ...anthropic, limits: () => ({ bytes: MB, types: types.now }) } });
  await session.ask([{ ...pdfPart('books.zip'), mimeType: 'application/zip' }]);
  await session.ask([pdfPart('bad.pdf')]);
  types.now = /pdf/;
  expect((await session.ask('And now?')).outcome).toBe('failed');
  expect(await session.attachments()).toMatchObject([{ name: 'books.zip' }]);
  expect((await session.ask('Never mind')).text).toBe('Seen.');
});

describe('recall', () => {
  const report = Array.from({ length: 3_000 }, (_, line) =>
    line === 1_500 ? 'The code is Zürich-77 😀' : `line ${line} é`,
  ).join('\n');
  const tools = [toolOf('report', () => report)];
  const hintIn = (text: string) => JSON.parse([...text.matchAll(/call recall\((\{.*?\})\)/g)].at(-1)![1]!);

  test('reads the rest of a cut result, page by page, as its note says', async () => {
    const { call } = await setUp(world, { tools, limits: { resultBytes: 12_000 } });
    let page = await call('report');
    let text = report.slice(0, hintIn(page).from);
    while (page.includes('call recall(')) {
      page = await call('recall', hintIn(page));
      text += page.replace(/\n\[Characters .*\]$/, '');
    }
    expect(text).toBe(report);
    expect(await call('recall', { id: 'msg_99999' })).toContain('There is no message or result');
    expect(await call('recall', {})).toContain('give either query or id');
  });

  test("reads on from the very cut when an approver's edit opens the result", async () => {
    const asking = toolOf('report', () => report, { approval: true });
    const { session, call } = await setUp(world, { tools: [asking], limits: { resultBytes: 12_000 } });
    await session.start();
    const cut = call('report');
    await session.decide({ id: (await pendingOf(session))[0]!.id, approved: true, arguments: { year: 2030 } });
    const hint = hintIn(await cut);
    const joined = (await cut).slice(0, hint.from) + (await call('recall', hint));
    expect(joined).toMatch(/^\[The approver changed/);
    expect(joined.includes(report.slice(0, 12_000))).toBe(true);
  });

  test('finds what was cut or summarised, and nothing that a check took out', async () => {
    const run = ({ text }: any) =>
      text.includes('poison') ? { refuse: 'No.' } : { replace: text.replace('hunter2', '[secret]') };
    const checks = [defineCheck({ name: 'mask', on: 'message', run })];
    const { session, call, shown } = await setUp(world, { tools, checks, limits: { resultBytes: 4_000 } });
    for (const text of ['My supplier is Kowalczyk, password hunter2', 'Some poison from Kowalczyk'])
      await session.ask(text);
    await call('report');
    await session.ask('Thanks');
    await session.compact();
    const found = await call('recall', { query: 'who is kowalczyk?' });
    expect(shown()).toMatch(/They talked\.\n\[To search all that this summary replaces, call recall/);
    expect(found).toMatch(/msg_\d+ \(user, .*\):\nMy supplier is Kowalczyk, password \[secret\]/);
    expect(await call('recall', { id: /msg_\d+(?=.*\nMy)/.exec(found)![0] })).toBe(
      'My supplier is Kowalczyk, password [secret]',
    );
    const refused = (await entriesOf(session, 'taken'))[1].offset;
    expect(await call('recall', { id: `msg_${refused}` })).not.toContain('poison');
    expect(found).not.toMatch(/poison|hunter2/);
    expect(await call('recall', { query: 'ZÜRICH-77' })).toMatch(/\(tool result, .*The code is Zürich-77/s);
  });

  test.each([true, false])('shows an old attachment again, and stores nothing twice (store: %s)', async (hasStore) => {
    const requests: any[] = [];
    const infer = async (request: any) => {
      requests.push(request);
      const id = /^see (\w+)/.exec(request.messages.at(-1).message.text)?.[1];
      const calls = id ? [{ id: 'c', name: 'recall', arguments: JSON.stringify({ id }) }] : [];
      return { turn: { text: id ? '' : 'Seen.', calls }, stop: 'answer' };
    };
    const { session } = await setUp(world, { hasStore, client: { infer, limits: () => ({ bytes: 700_000 }) } });
    const [first, second] = [pdfPart('1.pdf', pdfOf(1, 300_000)), pdfPart('2.pdf', pdfOf(1, 300_000))];
    const carried = () => [first, second].map(({ data }) => JSON.stringify(requests.at(-1)).includes(data));
    for (const part of [first, second]) await session.ask([part]);
    expect(carried()).toEqual([false, true]);
    await session.ask(`see ${hintIn(shownIn(requests.at(-1))).id}`);
    expect(carried()).toEqual([true, false]);
    expect((await session.attachments()).map(({ name }) => name)).toEqual(['1.pdf', '2.pdf']);
    expect(JSON.stringify(await entriesOf(session, 'result')).length).toBeLessThan(1_000);
  });
});
