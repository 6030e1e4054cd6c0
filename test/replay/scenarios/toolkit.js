// Skills, deferred tools and memory.
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { SCOPE } from '../saved-store.js';
import { calling } from '../stage.js';

const toolkit = (stage) => stage.build.load('src/toolkit/index.js');

/** A skill is loaded, outlives a compaction, and is then edited, which the session adopts. */
export async function skills(stage) {
  await stage.useStore();
  const withSkill = async (text) => {
    const folder = stage.folder();
    await mkdir(join(folder, 'refunds'));
    await writeFile(join(folder, 'refunds', 'SKILL.md'), `---\ndescription: How to refund.\n---\n${text}\n`);
    await writeFile(join(folder, 'refunds', 'limits.md'), 'At most 50 EUR.\n');
    return { tools: [(await toolkit(stage)).skills(folder)] };
  };
  await stage.deploy(await withSkill('Ask for the receipt.'));
  await stage.ask(calling(['use_skill', { name: 'refunds' }], ['use_skill', { name: 'refunds', file: 'limits.md' }]));
  await stage.ask();
  await stage.session.compact();
  await stage.deploy(await withSkill('Ask for the order number.'));
  await stage.session.resume().catch(({ fingerprint }) => stage.session.adopt({ fingerprint }));
  await stage.ask();
}

/** One tool is found before it is called. Another is called unfound, and a third in a mode that lacks it. */
export async function deferredTools(stage) {
  await stage.useStore();
  const tools = [
    stage.tool('weather', () => 'Sunny.', { deferred: true }),
    stage.tool('refund', () => 'Refunded.', { deferred: true, approval: true }),
  ];
  await stage.deploy({ tools, modes: { quiet: { tools: [] } } }, { housekeeping: { rolloverEvents: 120 } });
  await stage.ask(calling(['find_tools', { query: 'weather' }]), calling('weather'));
  await stage.during([calling('refund')], async () => {
    await stage.pending();
    await stage.rollOver();
    await stage.decide({ approved: true });
  });
  await stage.session.setMode('quiet');
  await stage.ask(calling('weather'));
}

export async function memory(stage) {
  await stage.useStore();
  const count = stage.tool('count', (_input, options) => options.memory.update('visits', (visits = 0) => visits + 1));
  await stage.deploy({ memory: { scope: () => SCOPE }, tools: [count, (await toolkit(stage)).memoryTools()] });
  await stage.ask(
    calling(['remember', { key: 'colour', value: 'Green.' }], ['remember', { key: 'city', value: 'Oslo.' }], 'count'),
    calling(['forget', { key: 'city' }], 'count'),
    calling(['search_memory', { query: 'colour' }]),
  );
  await stage.sessions.memory(SCOPE, { actor: 'ops' }).update('plan', () => ({ seats: 3 }));
}
