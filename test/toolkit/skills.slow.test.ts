import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { defineCheck } from '../../src/index.js';
import { skills } from '../../src/toolkit/index.js';
import { bubblewrap, virtualShell, workspaceTools } from '../../src/workspace/index.js';
import { shownIn } from '../files/scene.js';
import { collect, eventually, MODEL, useWorld } from '../support/world.js';
import { withStore } from '../workspace/agent.js';
import { agent, call, compact, folderOf, skillFile } from './support.js';

const world = useWorld();

test('a skill is listed, loaded and kept through compactions, and its edit is planned, rehearsed and adopted', async () => {
  const dir = folderOf({ 'pay/SKILL.md': skillFile('pay', 'Pay within 30 days.'), 'pay/ref/vat.md': 'VAT is 20%.' });
  const requests: any[] = [];
  await world.deploy(agent({ tools: [skills(dir)] }, requests));
  const session = world.session();
  expect(await call(session, 'use_skill', { name: 'pay' })).toMatch(/Pay within 30 days\.[^]*ref\/vat\.md/);
  expect(requests[0].tools[0].description).toContain('- pay: About pay.');
  expect(JSON.stringify(requests[0])).not.toContain('30 days');

  folderOf({ 'pay/SKILL.md': skillFile('pay', 'Pay within 14 days.', 'For bills.'), 'pay/ref/vat.md': '0%' }, dir);
  expect(await call(session, 'use_skill', { name: 'pay', file: './ref/vat.md' })).toBe('VAT is 20%.');
  expect(await call(session, 'use_skill', { name: 'pay', file: '../pay/x' })).toMatch(/^Error: The skill has no file/);
  await compact(session);
  await compact(session);
  await session.ask('Go on');
  expect(shownIn(requests.at(-1)).match(/30 days/g)).toHaveLength(1);
  expect(shownIn(requests.at(-1))).not.toContain('VAT is');

  const rehearsed: any[] = [];
  const loops = [agent({ tools: [skills(dir)] }, rehearsed)];
  await eventually(async () => (await collect(world.sessions.list()))[0]?.lastReply);
  const [group] = (await world.sessions.plan({ loops })).groups;
  const texts = [
    { field: 'skills.pay', was: expect.stringContaining('30 days'), now: expect.stringContaining('14 d') },
  ];
  expect(group).toMatchObject({ action: 'block', changes: [{ field: 'skills.pay' }], texts });
  expect((await world.sessions.rehearse({ loops, sample: 20 })).notes).toEqual([]);
  const lastTurns = rehearsed.filter((request) => shownIn(request).endsWith('Go on'));
  expect(
    lastTurns.map((request) => [
      /- pay: (.*)/.exec(request.tools[0].description)![1],
      /\d+ days/.exec(shownIn(request))![0],
    ]),
  ).toEqual([
    ['For bills.', '14 days'],
    ['About pay.', '30 days'],
  ]);

  await world.deploy(loops);
  await expect(session.ask('And now?')).rejects.toMatchObject({ code: 'drift', changes: [{ field: 'skills.pay' }] });
  expect(await session.textChanges()).toEqual(texts);
  await session.adopt({ fingerprint: group!.fingerprint });
  await session.ask('Again');
  expect(shownIn(rehearsed.at(-1)).match(/\d+ days/g)).toEqual(['14 days']);
});

test('a compaction keeps the latest skills that fit, as the checks left them, and a withdrawn one goes', async () => {
  const body = (name: string) => `${name} rule, for card 4242. ${'More. '.repeat(1_000)}`;
  const files = Object.fromEntries(['a', 'b'].map((name) => [`${name}/SKILL.md`, skillFile(name, body(name))]));
  const run = ({ text }: any) => ({ replace: text.replace('4242', '****') });
  const requests: any[] = [];
  const loopWith = (dir: string) =>
    agent(
      {
        tools: [skills(dir)],
        model: { ...MODEL, capacity: { contextTokens: 16_000 } },
        checks: [defineCheck({ name: 'cards', on: 'result', run })],
        onDrift: { allow: ['skills'] },
      },
      requests,
    );
  await world.deploy(loopWith(folderOf(files)));
  const session = world.session();
  for (const name of ['a', 'b']) await call(session, 'use_skill', { name });
  await compact(session);
  await session.ask('Go on');
  expect(shownIn(requests.at(-1))).toMatch(/"a" no longer fits[^]*b rule, for card \*\*\*\*/);
  expect(shownIn(requests.at(-1))).not.toMatch(/a rule|4242/);

  await world.deploy(loopWith(folderOf({ 'a/SKILL.md': files['a/SKILL.md']! })));
  await session.ask('Go on');
  expect(shownIn(requests.at(-1))).toContain('"b" has been withdrawn');
  expect(shownIn(requests.at(-1))).not.toContain('b rule');
});

test('a skill that is longer than a result says how to read the rest, also after an edit', async () => {
  const requests: any[] = [];
  const loopWith = (rule: string) => {
    const dir = folderOf({ 'pay/skill.md': skillFile('pay', ['A. '.repeat(250), rule, 'B. '.repeat(900)].join('')) });
    return agent({ tools: [skills(dir)], limits: { resultBytes: 1_200 }, onDrift: { allow: ['skills'] } }, requests);
  };
  const wayOut = 'To read what was cut, call use_skill({"name":"pay","file":"SKILL.md"})';
  await world.deploy(loopWith('Pay late.'));
  const session = world.session();
  const loaded = await call(session, 'use_skill', { name: 'pay' });
  expect([loaded.includes(wayOut), loaded.includes('Pay late.')]).toEqual([true, false]);

  await world.deploy(loopWith('Pay early.'));
  expect(await call(session, 'use_skill', { name: 'pay', file: 'SKILL.md' })).toContain('Pay early.');
  const { content } = requests.at(-1).messages.find(({ message }: any) => message.role === 'tool').message;
  expect(content).toContain(wayOut);
  expect(content).not.toBe(loaded);
});

test.each([
  ['bubblewrap', bubblewrap],
  ['virtualShell', virtualShell],
])("%s can read and run a skill's files as they were pinned, and cannot change them", async (_, sandbox) => {
  const dir = folderOf({ 'pay/SKILL.md': skillFile('pay'), 'pay/scripts/sum.sh': '#!/bin/sh\necho $((20 + 22))' });
  chmodSync(join(dir, 'pay/scripts/sum.sh'), 0o755);
  const loop = agent({ tools: [skills(dir), workspaceTools()], workspace: { sandbox: sandbox() } });
  folderOf({ 'pay/scripts/sum.sh': 'echo edited' }, dir);
  await world.deploy(loop, withStore(world).options);
  const session = world.session();
  await call(session, 'bash', { command: 'echo echo changed > /skills/pay/scripts/sum.sh' });
  expect(await call(session, 'bash', { command: '/skills/pay/scripts/sum.sh' })).toContain('42');
  expect(await call(session, 'write_file', { path: '/skills/pay/SKILL.md', content: '' })).toContain('only be read');
  expect(await call(session, 'read_file', { path: '/skills/pay/SKILL.md' })).toContain('Do it well.');
});
