import { expect, test } from '@jest/globals';
import { virtualShell } from '../../src/workspace/index.js';
import { eventually, useWorld } from '../support/world.js';
import { ask, bash, coder, obedient, textAt, withStore } from '../workspace/agent.js';
import { csvPart, filesIn, objectsIn } from './support.js';

const world = useWorld();

test('a sandbox reads attachments, a sweep spares every snapshot, and a deletion takes them', async () => {
  const { options, path } = withStore(world);
  const script = ({ messages }: any) =>
    'parts' in messages.at(-1).message ? 'Noted.' : obedient({ messages: messages.slice(2) });
  await world.addWorker(coder({ script, workspace: { sandbox: virtualShell() } }), options);
  const session = world.session();
  for (let sent = 0; sent < 2; sent += 1) await session.ask([csvPart('q 1.csv', 'a,b')], { id: 'm' });
  const [{ id }] = (await session.attachments()) as any;
  expect(await ask(session, bash(`cp /attachments/${id}/q_1.csv a && cat a`))).toBe('a,b');
  const { length: afterCopy } = await session.status();
  await ask(session, bash('echo new > a'));

  const before = objectsIn(path).length;
  const newest = Date.now();
  await eventually(() => Date.now() > newest + 1_000);
  expect(await world.sessions.sweep({ graceMs: 0 })).toEqual({ sessions: 0, objects: 1, skipped: 0 });
  expect(objectsIn(path)).toHaveLength(before - 1);
  expect([await textAt(session, 'a', afterCopy), await textAt(session, 'a')]).toEqual(['a,b', 'new\n']);
  await session.delete({ timeoutMs: 0 });
  expect(filesIn(path)).toEqual([`${path}/longloop-store-id`]);
});
