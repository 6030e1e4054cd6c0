import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { useWorld } from '../support/world.js';
import { ask, bash, coder, textAt, withStore } from '../workspace/agent.js';

const world = useWorld();
const SECRET = 'hunter2-hunter2';

test('an erasure keeps the newest files without the text, and names those that it could not search', async () => {
  const { options } = withStore(world);
  const setup = ({ dir }: any) => writeFileSync(join(dir, 'old'), SECRET);
  await world.addWorker(coder({ workspace: { setup } }), options);
  const session = world.session();
  await ask(session, bash('s=$(cat old); rm old; mkdir $s; echo "a $s b" > $s/note; printf "\\0" > binary'));
  const { length } = await session.status();

  expect(await session.erase({ text: SECRET })).toMatchObject({
    count: 2,
    notErased: [{ kind: 'file', name: 'binary' }],
  });
  expect(await textAt(session, '[erased]/note')).toBe('a [erased] b\n');
  expect(await ask(session, bash('cat */note'))).toBe('a [erased] b');
  await expect(session.workspace({ at: length })).rejects.toThrow('an erasure has removed');
  await expect(session.fork(`${session.id}-early`, { at: length })).rejects.toThrow('an erasure has removed');
  expect(await textAt(await session.fork(`${session.id}-fork`), '[erased]/note')).toBe('a [erased] b\n');
}, 300_000);
