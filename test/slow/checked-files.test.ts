import { expect, test } from '@jest/globals';
import { defineCheck } from '../../src/index.js';
import { setUp } from '../files/scene.js';
import { useWorld } from '../support/world.js';

const world = useWorld();

test('checks read 100 MB of text at once, and a message with more is refused and leaves the session usable', async () => {
  const checks = [defineCheck({ name: 'any', on: 'message', run() {} })];
  const { session } = await setUp(world, { checks });
  const file = (name: string, fill: string) =>
    ({ type: 'file', name, bytes: Buffer.alloc(51 * 1024 ** 2, fill) }) as const;
  const text = file('a.csv', 'a,b\n');
  expect((await session.ask([text, text])).refusal).toMatchObject({
    check: 'any',
    reason: expect.stringContaining('100.0 MB'),
  });
  expect((await session.ask([{ type: 'text', text: 'These' }, text, file('a.tgz', '\x01')])).outcome).toBe('answered');
});
