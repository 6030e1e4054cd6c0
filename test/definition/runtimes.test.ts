import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { Build } from '../../src/definition/loop/build.js';
import { changesBetween } from '../../src/definition/policy/drift.js';
import { defineRuntimeCatalog } from '../../src/definition/runtimes/runtime-catalog.js';
import { runtimeIdentityDigest } from '../../src/definition/runtimes/runtime-identity.js';
import { choiceOf, type RuntimeChoice } from '../../src/session/state/pin.js';
import { binding, client, failure, loop, model, newClient } from './fixtures.js';

const { vectors } = JSON.parse(readFileSync(new URL('../vectors/runtime-identity.json', import.meta.url), 'utf8'));

test.each<any>(vectors)('identity digest: $name', ({ input, digest }) => {
  expect(runtimeIdentityDigest(input)).toBe(digest);
});

const fast = { target: { provider: 'gate', name: 'small', capacity: { contextTokens: 8_000 } } };
const smart = { target: { provider: 'gate', name: 'large' }, efforts: ['low', 'high'], defaultEffort: 'low' };
const gateway = {
  profile: 'gateway',
  source: 'gateway',
  selectionKind: 'explicit',
  client: newClient(),
  aliases: { fast, smart },
  defaultAlias: 'fast',
};
const managed = { profile: 'managed', source: 'native', selectionKind: 'harness-managed', client: newClient() };
const support = loop({ modes: { deep: { model: { ...model, name: 'big' }, effort: 'max', client: newClient() } } });

function build(catalog: any = {}, loops = [support]) {
  return new Build({ loops, runtimes: defineRuntimeCatalog({ entries: [gateway, managed], ...catalog }) });
}

/** The fields that drift for a session that was started with `choice`, once `next` is deployed. */
async function drift(choice: RuntimeChoice, next: Build) {
  const { pin } = await build().start('support', choice);
  const offer = await next.offerFor('support', pin.fingerprints.restore, choiceOf(pin.runtime));
  return changesBetween(pin, offer!.pin).map(({ field }) => field);
}

test('an explicit entry pins its client, model and effort on every mode', async () => {
  const offer = await build().start('support', { profile: 'gateway', alias: 'smart', effort: 'high' });
  for (const mode of [null, 'deep']) {
    expect(offer.resolve(mode).client).toBe(gateway.client);
    expect(offer.resolve(mode).model).toEqual({ ...smart.target, effort: 'high' });
  }
  expect((await offer.bind(binding)).runtimeIdentity).toEqual(offer.pin.runtime);
  expect(offer.pin.runtime).toMatchInlineSnapshot(`
   {
     "catalogDigest": "e0f2b4ee9397f274773b6a6eb2fb2fa5606e5f64207b585970f26f56adb6d5f5",
     "effort": "high",
     "modelAlias": "smart",
     "profile": "gateway",
     "selectionKind": "explicit",
     "source": "gateway",
     "targetModel": "large",
     "targetProvider": "gate",
   }
  `);
  expect(offer.pin.fingerprints.restore).toMatchInlineSnapshot(
    `"a5965c6f14dbdd72568807ec2776b8a15a1b06961cf8b620e03160754bdbeaa6"`,
  );
});

test('a harness-managed entry has no model', async () => {
  const offer = await build().start('support', { profile: 'managed' });
  expect(offer.resolve('deep')).toMatchObject({ client: managed.client, model: undefined, contextTokens: 128_000 });
  expect(offer.pin.manifest.base.model).toBeNull();
});

test('a choice falls back to the declared defaults, and without any to the loop', async () => {
  const withDefault = build({ defaultProfile: 'gateway' });
  const resolve = async (from: Build, choice?: RuntimeChoice) => (await from.start('support', choice)).resolve(null);
  expect(await resolve(withDefault)).toMatchObject({ model: fast.target, contextTokens: 8_000 });
  expect((await resolve(withDefault, { alias: 'smart' })).model?.effort).toBe('low');
  expect(await resolve(build())).toMatchObject({ client, model });
  expect((await withDefault.offerFor('support', '', null))?.pin.runtime).toBeNull();
});

test('an entry can be kept to some loops', async () => {
  const catalog = { entries: [{ ...gateway, loops: ['other'] }], defaultProfile: 'gateway' };
  const limited = build(catalog, [support, loop({ name: 'other' })]);
  expect((await limited.start('other', undefined)).pin.runtime?.profile).toBe('gateway');
  expect((await limited.start('support', undefined)).pin.runtime).toBeNull();
  expect(await failure(() => limited.start('support', { profile: 'gateway' }))).toMatch(/^invalid_runtime/);
  expect(await failure(() => build(catalog))).toContain('names the loop "other"');
});

test.each<[RuntimeChoice, RegExp]>([
  [{ profile: 'nope' }, /no runtime profile "nope".*"gateway", "managed"/],
  [{ alias: 'fast' }, /no default runtime profile/],
  [{ profile: 'gateway', alias: 'constructor' }, /no alias "constructor".*"fast", "smart"/],
  [{ profile: 'gateway', alias: 'smart', effort: 'max' }, /effort "max".*"low", "high"/],
  [{ profile: 'managed', alias: 'fast' }, /takes no alias or effort/],
  [{ profile: 'managed', effort: 'low' }, /takes no alias or effort/],
])('the choice %j is refused', async (choice, expected) => {
  const text = await failure(() => build().start('support', choice));
  expect(text).toMatch(/^invalid_runtime/);
  expect(text).toMatch(expected);
});

test.each<[object, string]>([
  [{ entries: [gateway, gateway] }, '"gateway" is repeated'],
  [{ defaultProfile: 'nope' }, 'defaultProfile:'],
  [{ entries: [{ ...gateway, defaultAlias: undefined }] }, 'defaultAlias:'],
  [{ entries: [{ ...gateway, aliases: {} }] }, 'at least one alias'],
  [{ entries: [{ ...gateway, aliases: 3 }] }, 'aliases: expected a plain object'],
  [{ entries: [{ ...gateway, aliases: { fast: { ...fast, defaultEffort: 'low' } } }] }, 'must be one of efforts'],
  [{ entries: [{ ...gateway, aliases: { fast: { target: { ...model, effort: 'low' } } } }] }, 'belongs in efforts'],
  [{ entries: [{ ...managed, source: 'gateway' }] }, 'entries.0.source'],
  [{ entries: [{ ...managed, aliases: { fast } }] }, '"aliases"'],
])('a bad catalog is refused (%#)', async (catalog, expected) => {
  expect(await failure(() => build(catalog))).toContain(expected);
});

test("more entries, aliases and efforts, other defaults, and the loop's own model are not drift", async () => {
  const aliases = { fast, extra: fast, smart: { ...smart, efforts: ['low', 'max'], defaultEffort: 'max' } };
  const entries = [{ ...gateway, aliases, defaultAlias: 'extra' }, managed, { ...managed, profile: 'new' }];
  const next = build({ entries, defaultProfile: 'new' }, [loop({ model: fast.target, modes: { deep: {} } })]);
  for (const choice of [{ profile: 'gateway' }, { profile: 'gateway', alias: 'smart' }, { profile: 'managed' }]) {
    expect(await drift(choice, next)).toEqual([]);
  }
});

test('another target is drift, and so is a choice that no longer resolves', async () => {
  const choice = { profile: 'gateway', alias: 'smart', effort: 'high' } as const;
  const withAliases = (aliases: object) => build({ entries: [{ ...gateway, aliases, defaultAlias: undefined }] });
  const retargeted = withAliases({ smart: { ...smart, target: fast.target } });
  expect(await drift(choice, retargeted)).toEqual(['model.name', 'runtime.targetModel']);
  expect(await drift(choice, withAliases({ renamed: smart }))).toEqual(['runtime.modelAlias']);
  const lowOnly = withAliases({ smart: { ...smart, efforts: ['low'] } });
  expect(await drift(choice, lowOnly)).toEqual(['model.effort', 'runtime.effort']);
  const renamed = build({ entries: [{ ...managed, profile: 'new' }], defaultProfile: 'new' });
  expect(await drift({ profile: 'managed' }, renamed)).toEqual(['runtime.profile']);
  expect(await drift({ profile: 'managed' }, new Build({ loops: [support] }))).toEqual([
    'model',
    'modes.deep.model',
    'runtime',
  ]);
});
