import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { messageToJson } from '../../src/messages/codecs.js';
import { toolCall, toolResult, type Message, type Progress } from '../../src/messages/values.js';
import { chooseCut, nextChunk, itemText } from '../../src/context/compaction.js';
import { checkedConversation } from '../../src/session/log/imports.js';
import { progressSince, ProgressWindow } from '../../src/session/protocol/progress.js';
import { readRecords } from '../../src/store/log-reader.js';
import { sealRecords } from '../../src/store/log-writer.js';

const SEEDED = { seed: 7, numRuns: 100 };

test('a tool-heavy exchange is valid on both sides of every cut that compaction can choose', () => {
  const step = (n: number): Message[] => {
    const calls = Array.from({ length: 1 + (n % 3) }, (_, index) => toolCall(`call_${index}`, 'read', '{}'));
    return [
      { role: 'assistant', turn: { text: `Step ${n}`, calls } },
      ...calls.map(({ id }) => toolResult(id, 'x'.repeat(50))),
    ];
  };
  const cuts = new Set<number>();
  for (let steps = 1; steps <= 12; steps += 1) {
    const messages = [
      { role: 'user', text: 'Read' } as const,
      ...Array.from({ length: steps }, (_, n) => step(n)).flat(),
    ];
    const context = messages.map((message, offset) => ({ offset, message }));
    for (let window = 0; window < 2_000; window += 20) {
      const { summarised, keepFrom = messages.length } = chooseCut(context, window, window === 0)!;
      expect(summarised).toEqual(context.slice(0, keepFrom));
      for (const side of [messages.slice(0, keepFrom), messages.slice(keepFrom)]) {
        expect(checkedConversation(side.map((message) => ({ where: '', json: messageToJson(message) })))).toEqual(side);
      }
      expect(nextChunk(summarised, Infinity).text).toBe(summarised.map(itemText).join('\n\n'));
      if (window > 0) expect(keepFrom).toBeLessThan(messages.length);
      cuts.add(messages.slice(0, keepFrom).filter(({ role }) => role === 'assistant').length);
    }
  }
  expect(cuts.size).toBe(13);
});

test('compaction keeps a step that the model has not seen, even if a steering message follows it', () => {
  const messages: Message[] = [
    { role: 'user', text: 'Read' },
    { role: 'assistant', turn: { text: '', calls: [toolCall('a', 'read', '{}')] } },
    toolResult('a', 'x'.repeat(5_000)),
    { role: 'user', text: 'Hurry' },
  ];
  const context = messages.map((message, offset) => ({ offset, message }));
  expect([false, true].map((drastic) => chooseCut(context, 10, drastic)?.keepFrom)).toEqual([1, 3]);
});

test('a watcher sees an exact prefix of the text however it samples the window, and all of it if it keeps up', () => {
  const chunk = fc.tuple(fc.constantFrom('a', 'b'), fc.integer({ min: 0, max: 9_000 }), fc.boolean());
  fc.assert(
    fc.property(fc.array(chunk, { maxLength: 20 }), (chunks) => {
      const window = new ProgressWindow();
      const watchers = [0, 1].map(() => ({ position: 0, text: '' }));
      let sent = '';
      for (const [index, [blockId, size, looks]] of chunks.entries()) {
        const text = `${index}`.padEnd(size, blockId);
        sent += text;
        window.add({ type: 'text', blockId, text });
        if (size % 2) window.add({ type: 'extension', provider: 'test', event: 'ping' });
        expect(JSON.stringify(window.items).length).toBeLessThan(17_000);
        for (const watcher of looks ? watchers : watchers.slice(0, 1)) {
          const unseen = progressSince(window, watcher.position);
          watcher.position = unseen?.end ?? watcher.position;
          watcher.text += (unseen?.items ?? []).map((item: Progress) => ('text' in item ? item.text : '')).join('');
        }
      }
      expect(watchers[0]!.text === sent && sent.startsWith(watchers[1]!.text)).toBe(true);
    }),
    SEEDED,
  );
});

test('any range of a log of many segments is read whole, in few reads, from few links', async () => {
  const held: Buffer[] = [];
  let reads = 0;
  const segments: any = {
    write: async (bytes: Buffer) => `${held.push(bytes) - 1}`,
    read: async (hash: string) => (reads++, held[Number(hash)]),
  };
  const records = (from: number, to: number): any[] =>
    Array.from({ length: to - from }, (_, n) => ({ offset: from + n }));
  let sealed: any = [];
  for (let n = 0; n < 300; n += 1) {
    sealed = await sealRecords(segments, sealed, records(3 * n, 3 * n + 3) as any);
    expect(sealed.length).toBeLessThanOrEqual(8);
  }
  const readTail = async ({ from }: any) => ({
    nonce: 'n',
    length: 910,
    sealed,
    records: from < 900 ? [] : records(from, Math.min(910, from + 4)),
  });

  await fc.assert(
    fc.asyncProperty(fc.nat(920), fc.nat(200), async (from, count) => {
      reads = 0;
      const read = [];
      for await (const record of readRecords({ nonce: 'n', segments, readTail }, from, from + count)) read.push(record);
      expect(read).toEqual(records(Math.min(from, 910), Math.min(from + count, 910)));
      expect(reads).toBeLessThanOrEqual(12 + count);
    }),
    SEEDED,
  );
});
