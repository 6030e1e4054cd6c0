import { expect, test } from '@jest/globals';
import { defineRuntimeCatalog } from '../../src/index.js';
import { scriptedClient } from '../../src/testing/index.js';
import { loopOf, useWorld } from '../support/world.js';

const world = useWorld();

function catalog({ smart = 'large', picked = 'auto-1', profile = 'managed' } = {}) {
  const aliases = {
    fast: { target: { provider: 'test', name: 'small' } },
    smart: { target: { provider: 'test', name: smart }, efforts: ['medium', 'high'], defaultEffort: 'medium' },
  } as const;
  const direct = scriptedClient(({ model }) => `${model!.name} ${model!.effort}`);
  const managed = scriptedClient(({ model }) => `${picked} ${model}`);
  return defineRuntimeCatalog({
    defaultProfile: 'direct',
    entries: [
      {
        profile: 'direct',
        source: 'gateway',
        selectionKind: 'explicit',
        client: direct,
        defaultAlias: 'fast',
        aliases,
      },
      { profile, source: 'native', selectionKind: 'harness-managed', client: managed },
    ],
  });
}

test('an unknown alias or an unlisted effort is refused with the choices, and the id can still be used', async () => {
  await world.deploy(loopOf(), { runtimes: catalog() });
  const { id } = world.session();
  const ask = (runtime: any) => world.sessions.session(id, { loop: 'agent', runtime }).ask('Hi');

  await expect(ask({ alias: 'huge' })).rejects.toMatchObject({
    code: 'invalid_runtime',
    message: expect.stringContaining('smart'),
  });
  await expect(ask({ alias: 'smart', effort: 'max' })).rejects.toThrow(/medium.*high/);
  expect((await ask({ alias: 'smart', effort: 'high' })).text).toBe('large high');
  expect((await world.session().ask('Hi')).text).toBe('small undefined');
});

test("a managed client's choice of model is not drift, and a new target or profile is", async () => {
  await world.deploy(loopOf(), { runtimes: catalog() });
  const explicit = world.session({ runtime: { alias: 'smart' } });
  const managed = world.session({ runtime: { profile: 'managed' } });
  await Promise.all([explicit.ask('One'), managed.ask('One')]);
  expect((await managed.status()).model).toBeNull();

  await world.deploy(loopOf(), { runtimes: catalog({ smart: 'larger', picked: 'auto-2' }) });
  expect((await managed.ask('Two')).text).toBe('auto-2 undefined');
  const drift = await explicit.ask('Two', { id: 'two' }).catch((error) => error);
  expect(drift.changes).toContainEqual({ field: 'model.name', was: 'large', now: 'larger' });
  await explicit.adopt({ fingerprint: drift.fingerprint });
  expect((await explicit.reply('two')).text).toBe('larger medium');

  await world.deploy(loopOf(), { runtimes: catalog({ profile: 'renamed' }) });
  const { changes } = await managed.ask('Three').catch((error) => error);
  expect(changes).toContainEqual(expect.objectContaining({ field: 'runtime.profile', was: 'managed' }));
});
