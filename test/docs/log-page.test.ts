import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { callsThenEchoes, entriesOf, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';

const world = useWorld();
const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
const found = (text: string, pattern: RegExp) => Array.from(text.matchAll(pattern), ([, name]) => name);
const page = read('docs/log.md');

test('the annotated exchange is what a session logs', async () => {
  const refund = toolOf('refund', () => 'Done.', { approval: true });
  await world.addWorker(loopOf({ tools: [refund], script: callsThenEchoes({ name: 'refund' }) }));
  const session = world.session();
  await session.start();
  const { id } = await session.send('Refund it.');
  const [request] = await pendingOf(session);
  await session.decide({ id: request!.id, approved: true });
  await session.reply(id);
  expect((await entriesOf(session)).map(({ type }) => type)).toEqual(found(page, /^\| \d+ +\| `(\w+)`/gm));
});

test('the tables list every type of entry', () => {
  const source = read('src/session/log/entries.ts') + read('src/session/log/wait-entries.ts');
  expect(
    found(
      page.split('\n## ').find((part) => part.startsWith('Entries'))!,
      /^\| `(\w+)`/gm,
    ).sort(),
  ).toEqual(found(source, /readonly type: '(\w+)'/g).sort());
});
