import { expect, test } from '@jest/globals';
import { setUp } from '../files/scene.js';
import { textPart } from '../files/support.js';
import { entriesOf, useWorld } from '../support/world.js';

const world = useWorld();

test('with no store, attachments that cost no tokens still lead to a compaction, and stay readable', async () => {
  const { session } = await setUp(world, { hasStore: false });
  const archive = { type: 'file', name: 'a.zip', bytes: Buffer.alloc(17 * 1024 * 1024) } as const;
  for (let count = 0; count < 3; count += 1) await session.ask([textPart('Keep it'), archive]);
  expect(await entriesOf(session, 'compaction')).toEqual([]);
  expect((await session.ask('Thanks')).outcome).toBe('answered');
  expect(await entriesOf(session, 'compaction')).toHaveLength(1);
  expect(await (await session.attachments())[0]!.read()).toHaveLength(archive.bytes.length);
});
