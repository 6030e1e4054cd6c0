import { expect, test } from '@jest/globals';
import { Build } from '../../src/definition/loop/build.js';
import { failure, loop, names, offerOf, tool } from './fixtures.js';

const leaf = loop({ name: 'leaf', description: 'Looks.' });
const helper = loop({ name: 'helper', description: 'Helps.', delegates: [leaf] });

test('a build has the delegates of its loops, and offers each as a tool in every mode', async () => {
  const root = loop({ tools: [tool('zip')], modes: { quiet: { tools: [] } }, delegates: [helper] });
  const build = new Build({ loops: [root, leaf] });
  const offer = await build.start('support', undefined);
  expect(build.loopNames).toEqual(['helper', 'leaf', 'support']);
  expect(names(offer.resolve(null).tools)).toEqual(['helper', 'zip']);
  expect(offer.resolve('quiet').tools).toMatchObject([
    { name: 'helper', description: 'Helps.', inputSchema: { type: 'object', required: ['task'] } },
  ]);
  expect(await failure(() => build.start('suport', undefined))).toMatch(/^unknown_loop: .*"helper", "leaf", "support"/);
});

test.each<[any, string]>([
  [{ loops: [] }, 'at least one loop'],
  [{ loops: [leaf, {}] }, 'loops.1: expected the result of defineLoop'],
  [{ loops: [leaf, leaf] }, '"leaf" is repeated'],
  [{ loops: [helper, loop({ name: 'leaf' })] }, '"leaf" is repeated'],
  [{ loops: [leaf], runtimes: {} }, 'runtimes: expected the result of defineRuntimeCatalog'],
])('a bad build is refused (%#)', async (options, expected) => {
  expect(await failure(() => new Build(options))).toContain(expected);
});

test('a pinned session gets the loop that matches, else the current one', async () => {
  const versions = ['1', '2', '3'].map((revision) => loop({ revision }));
  const build = new Build({ loops: versions.slice(2), retained: versions.slice(0, 2) });
  for (const version of versions) {
    const { pin } = await offerOf(version);
    expect((await build.offerFor('support', pin.fingerprints.restore, null))?.pin).toEqual(pin);
  }
  const current = await build.start('support', undefined);
  expect(current.pin.manifest.revision).toBe('3');
  expect(await build.offerFor('support', 'other', null)).toBe(current);
  expect(await build.offerFor('gone', 'other', null)).toBeUndefined();
});

test('a retained loop starts no session, but its delegates do', async () => {
  const newLeaf = loop({ name: 'leaf', revision: '2' });
  const build = new Build({ loops: [newLeaf], retained: [loop({ delegates: [helper] })] });
  expect(build.loopNames).toEqual(['helper', 'leaf']);
  expect((await build.start('leaf', undefined)).pin.manifest.revision).toBe('2');
  expect(await failure(() => build.start('support', undefined))).toMatch(/^unknown_loop/);
  expect(await build.offerFor('support', 'other', null)).toBeUndefined();
});
