import { describe, expect, test } from '@jest/globals';
import { UnknownOutcomeError, type Session, type WatchEvent } from '../../src/index.js';
import { readableText } from '../support/history.js';
import { API_KEY, PROTOCOLS } from '../support/provider.js';
import { collect, entriesOf, eventually, gate, loopOf, toolOf, useWorld } from '../support/world.js';

const world = useWorld();

test.each(PROTOCOLS)(
  '%s: replay data comes back intact after streaming, a restart, rollovers and a fork',
  async (protocol) => {
    const provider = await world.provider(({ index }) =>
      index === 0 ? { calls: [{ name: 'look' }], signed: true } : { text: 'Ok' },
    );
    const loop = loopOf({ client: provider.client(protocol), tools: [toolOf('look', () => 'x'.repeat(40_000))] });
    await world.deploy(loop, { housekeeping: { rolloverEvents: 1 } });
    const session = world.session();
    await session.ask('One');
    await world.deploy(loop);
    await session.ask('Two');
    await (await session.fork(`fork-of-${session.id}`)).ask('Three');

    const [, first, ...later] = provider.requests;
    expect(first!.messages[1]!.signatures).not.toEqual([]);
    expect(later.map(({ messages }) => messages[1])).toEqual([first!.messages[1], first!.messages[1]]);
    expect(provider.requests.filter(({ rejected }) => rejected)).toEqual([]);
  },
);

test('a conversation changes provider by mode', async () => {
  const provider = await world.provider(({ messages, protocol }) =>
    messages.at(-1)!.role === 'tool' ? { text: protocol, signed: true } : { calls: [{ name: 'look' }], signed: true },
  );
  const modes = Object.fromEntries(
    PROTOCOLS.map((name) => [name, { client: provider.client(name), model: { provider: name, name } }]),
  );
  await world.deploy(loopOf({ modes, tools: [toolOf('look', () => 'seen')] }));
  const session = world.session();
  await session.start();
  for (const mode of [...PROTOCOLS, 'anthropic']) {
    await session.setMode(mode);
    expect((await session.ask('Look')).text).toBe(mode);
  }
  expect(provider.requests.filter(({ rejected }) => rejected)).toEqual([]);
});

describe('failures', () => {
  test("a 429 is retried no sooner than the provider's delay, and the wait can be interrupted", async () => {
    const provider = await world.provider(({ index }) =>
      index === 1 ? { text: 'Hi' } : { status: 429, retryAfter: index ? 200 : 5 },
    );
    await world.deploy(loopOf({ client: provider.client('anthropic') }));
    const session = world.session();
    expect((await session.ask('One')).text).toBe('Hi');
    expect(provider.requests[1]!.time - provider.requests[0]!.time).toBeGreaterThanOrEqual(5_000);

    const reply = session.ask('Two');
    let retry: WatchEvent | undefined;
    for await (retry of session.watch()) if (retry.type === 'retry') break;
    const error = { code: 'provider_unavailable', message: expect.stringContaining('429') };
    expect(retry).toEqual({ type: 'retry', attempt: 1, error });
    await session.interrupt();
    expect([(await reply).outcome, provider.requests.length]).toEqual(['interrupted', 3]);
  });

  test('a 401 is tried once and keeps the key out of history, and resume continues the exchange', async () => {
    const provider = await world.provider(({ index }) =>
      index === 0 ? { status: 401, message: `Bad key ${API_KEY}` } : { text: 'Hi' },
    );
    await world.deploy(loopOf({ client: provider.client('openai') }));
    const session = world.session();
    const { id, outcome, error } = await session.ask('Hello');
    expect([outcome, error?.code, provider.requests.length]).toEqual(['failed', 'provider_error', 1]);
    expect(error?.message).toContain('Bad key');
    expect(readableText(await world.runsOf(session))).not.toContain(API_KEY);

    await session.resume();
    expect(await session.reply(id)).toMatchObject({ outcome: 'answered', text: 'Hi' });
    expect(provider.requests[1]!.messages).toMatchObject([{ text: 'Hello' }]);
  });

  test('calls with an odd finish reason run, a call cut off by the limit does not, and a refusal is a reply', async () => {
    const replies = [
      { calls: [{ name: 'pay' }], stop: 'odd' },
      { text: 'Paying', calls: [{ name: 'pay', arguments: '{"cents": 1' }], stop: 'output_limit' },
      { text: 'I will not.', stop: 'refusal' },
      {},
    ] as const;
    const provider = await world.provider(({ index }) => replies[index]!);
    let runs = 0;
    await world.deploy(loopOf({ client: provider.client('openaiCompatible'), tools: [toolOf('pay', () => ++runs)] }));
    const session = world.session();

    expect(await session.ask('One')).toMatchObject({ outcome: 'limit', limit: 'output', text: 'Paying' });
    expect(await session.ask('Two')).toMatchObject({ outcome: 'refused', text: 'I will not.' });
    expect(await session.ask('Three')).toMatchObject({ outcome: 'answered', text: '' });
    expect(runs).toBe(1);
  });

  test('what the provider rejects is hidden on the record, and the next message works', async () => {
    const provider = await world.provider(({ messages }) =>
      messages.some(({ media, text }) => media.includes('application/pdf') || text.includes('poison'))
        ? { status: 400, message: 'The content could not be processed' }
        : { text: 'Fine' },
    );
    const modes = { other: { client: provider.client('anthropic'), model: { provider: 'anthropic', name: 'other' } } };
    await world.deploy(loopOf({ client: provider.client('openai'), modes }));
    const session = world.session();
    const file = { type: 'inlineFile', mimeType: 'application/pdf', fileName: 'a.pdf', data: 'JVBERi0=' } as const;

    expect((await session.ask('poison')).outcome).toBe('failed');
    expect((await session.ask([{ type: 'imageUrl', url: 'https://example.com/a.png' }])).text).toBe('Fine');
    const { error } = await session.ask([{ type: 'text', text: 'Read this' }, file]);
    expect(error?.message).toContain('could not be processed');
    expect((await session.ask('Never mind')).text).toBe('Fine');
    expect(provider.requests.at(-1)!.messages.flatMap(({ media }) => media)).toEqual(['https://example.com/a.png']);
    await session.setMode('other');
    expect((await session.ask('And you?')).text).toBe('Fine');

    expect(await entriesOf(session, 'hidden')).toMatchObject([{ what: 'all' }, { what: 'attachments' }]);
    expect(await session.transcript()).toContainEqual({
      role: 'user',
      parts: [{ type: 'text', text: 'Read this' }, file],
    });
  });

  test('a blocked prompt is hidden, while earlier attachments and an unknown outcome stay in sight', async () => {
    const provider = await world.provider(({ messages }) => {
      const says = (word: string) => messages.some(({ text }) => text.includes(word));
      if (says('forbidden')) return { stop: 'content_filter' };
      if (says('poison')) return { status: 400, message: 'The content could not be processed' };
      return messages.at(-1)!.text === 'Pay' ? { calls: [{ name: 'pay' }, { name: 'read' }] } : { text: 'Fine' };
    });
    const tools = [
      toolOf('pay', () => Promise.reject(new UnknownOutcomeError('Hung up.'))),
      toolOf('read', () => 'poison'),
    ];
    await world.deploy(loopOf({ client: provider.client('anthropic'), tools }));
    const session = world.session();
    await session.ask([{ type: 'inlineImage', mimeType: 'image/png', data: 'iVBORw0KGgo=' }]);

    expect((await session.ask('forbidden')).outcome).toBe('refused');
    expect((await session.ask('Pay')).outcome).toBe('failed');
    expect((await session.ask('And now?')).text).toBe('Fine');
    const { messages } = provider.requests.at(-1)!;
    expect(messages.flatMap(({ media }) => media)).toEqual(['image/png']);
    expect(messages.filter(({ role }) => role === 'tool').map(({ text }) => text)).toEqual([
      expect.stringMatching(/^Outcome unknown/),
      expect.stringMatching(/^\[The call succeeded/),
    ]);
  });

  test('resume shows again a text that was hidden for a fault that was not its own', async () => {
    const provider = await world.provider(({ index }) =>
      index === 0 ? { status: 400, message: 'Bad content' } : { text: 'Ok' },
    );
    await world.deploy(loopOf({ client: provider.client('openai') }));
    const session = world.session();
    const { id } = await session.ask('Innocent');
    await session.resume();
    await session.reply(id);
    expect(provider.requests[1]!.messages).toMatchObject([{ text: 'Innocent' }]);
  });
});

describe('watch', () => {
  /** Shows text as a screen would, until a reply comes or `stopAt` is on the screen. */
  async function follow(session: Session, screen = { text: '', from: 0 }, stopAt?: string) {
    for await (const event of session.watch({ from: screen.from })) {
      if (event.type === 'reset') screen.text = '';
      if (event.type === 'progress' && event.progress.type === 'text') screen.text += event.progress.text;
      if (event.type === 'entry') screen.from = event.entry.offset + 1;
      if (screen.text === stopAt || (event.type === 'entry' && event.entry.type === 'reply')) break;
    }
    return screen;
  }

  test('live, late and reconnecting watchers all end with the text of the attempt that succeeded', async () => {
    const fail = gate();
    const provider = await world.provider(({ index }) =>
      index === 0 ? { text: 'Hel', pause: fail.opened, end: 'cut' } : { text: 'Hi' },
    );
    await world.deploy(loopOf({ client: provider.client('google') }));
    const session = world.session();
    await session.send('Hello');
    const liveScreen = { text: '', from: 0 };
    const live = follow(session, liveScreen);
    const dropped = await follow(session, undefined, 'Hel');
    await eventually(() => liveScreen.text === 'Hel');
    fail.open();

    expect((await live).text).toBe('Hi');
    expect((await follow(session, dropped)).text).toBe('Hi');
    expect((await follow(session)).text).toBe('Hi');
  });

  test('follows rollovers, gives each entry once, loses no text and ends with the session', async () => {
    const chunks = Array.from({ length: 40 }, (_, n) => `${n} ${'word '.repeat(200)}`);
    const provider = await world.provider(({ index }) =>
      index < 2 ? { reasoning: 'Hmm', calls: [{ name: 'look' }] } : { text: chunks, delay: 10 },
    );
    const loop = loopOf({ client: provider.client('anthropic'), tools: [toolOf('look', () => 'x'.repeat(40_000))] });
    await world.deploy(loop, { housekeeping: { rolloverEvents: 1 } });
    const session = world.session();
    await session.start();
    const watching = collect<WatchEvent>(session.watch());
    await session.ask('Go');
    await session.close();

    const events = await watching;
    const offsets = events.flatMap((event) => (event.type === 'entry' ? [event.entry.offset] : []));
    expect(offsets).toEqual((await entriesOf(session)).map((_, index) => index));
    const afterReset = events.slice(events.findLastIndex(({ type }) => type === 'reset') + 1);
    const texts = afterReset.flatMap((event: any) => (event.progress?.type === 'text' ? [event.progress.text] : []));
    expect(texts.join('')).toBe(chunks.join(''));
  });
});
