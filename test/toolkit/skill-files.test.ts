import { readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import { skills } from '../../src/toolkit/index.js';
import { SkillFiles } from '../../src/workspace/skill-files.js';
import { folderOf, skillFile } from './support.js';

const only = (text: string | Uint8Array) => skills(folderOf({ 'pay/SKILL.md': text })).skills![0]!;
const withFront = (front: string) => `---\nname: pay\n${front}\n---\nPay.`;

test('a byte order mark, other line ends and UTF-16 give the same skill', () => {
  const clean = skillFile('pay', 'First.\n\n---\n\nSecond.');
  const saved = [`\uFEFF${clean}`, clean.replaceAll('\n', '\r\n'), Buffer.from(`\uFEFF${clean}`, 'utf16le')];
  expect(only(clean).text).toContain('First.\n\n---\n\nSecond.');
  for (const text of saved) expect(only(text).pinned).toBe(only(clean).pinned);
});

test.each([
  ['description: Use when: a bill is due', 'Use when: a bill is due'],
  ['description: For issue #12, and "more"', 'For issue #12, and "more"'],
  ['description: Pays bills.\n  Use when: one is due', 'Pays bills. Use when: one is due'],
  ['description:\n  Pays bills.\n  Use when: one is due', 'Pays bills. Use when: one is due'],
  ['description: >-\n  Pays: bills\n\n  in time\nlicense: MIT', 'Pays: bills in time'],
  ['description: "Pays \\"bills\\""', 'Pays "bills"'],
  ['description: Pays bills.\n\n  Keywords: bill, due\nlicense: MIT', 'Pays bills. Keywords: bill, due'],
  ['description: 2024', '2024'],
  ['description: Pays\n# More\nmetadata:\n# Ours\n  name: other\ntags: [\n  a,\n]\nsteps:\n-\n  b: c', 'Pays'],
  ['description: [Beta] Pays bills', '[Beta] Pays bills'],
  ['description: "Pay" or "settle": use this', '"Pay" or "settle": use this'],
  ['description: "Pays: bills\n  in time" # Short', 'Pays: bills in time'],
  ['description: Use for:\n- bills\n- fees', 'Use for: - bills - fees'],
  ['globs: *.ts\ndescription: Pays\ntags: a\ntags: b\nwhen to use: due: today', 'Pays'],
  [
    'description: Pays\nlicense: Apache-2.0\ncompatibility: Needs git\nmetadata:\n  version: "1.0"\nallowed-tools: Bash(git:*) Read',
    'Pays',
  ],
  ['description: Pays\nargument-hint: [bill] [date]\nmetadata:\n  version: 1.0\ntags:\n- a', 'Pays'],
])('%j loads', (front, description) => {
  expect(only(withFront(front)).pinned.split('\n')[0]).toBe(description);
});

test.each([
  ['# Pay', 'must begin with front matter'],
  ['---\nname: pay\ndescription: Pays\n', 'must begin with front matter'],
  [withFront('license: MIT'), 'description: is required'],
  [withFront('description: "Pays'), 'not valid YAML'],
  [withFront('description: a\ndescription: b'), 'at line 4'],
  [withFront('tags:\n- a\n\n- b\ndescription: Pays\nbills'), 'at line 8'],
  [skillFile('../Pay'), 'name: must be at most 64 letters'],
  [skillFile('pay', 'x'.repeat(140_000)), 'over 128 KB'],
])('broken skill %# is refused with its path and the cause', (text, cause) => {
  expect(() => only(text)).toThrow(/^Invalid skill \/.*\/pay\/SKILL\.md: /);
  expect(() => only(text)).toThrow(cause);
});

test("a name may have capitals and underscores, and is the folder's if the file has none", () => {
  expect([only(skillFile('Pay_Bills')).name, only('---\ndescription: Pays\n---\n').name]).toEqual(['Pay_Bills', 'pay']);
});

test('skills are found below the folder, but not hidden files, nor skills that are only for people', () => {
  const dir = folderOf({
    'README.md': 'No skill.',
    'team/one/SKILL.md': skillFile('other-name'),
    'team/one/.env': 'KEY=1',
    'team/one/scripts/run.sh': 'true',
    'deploy/SKILL.md': withFront('description: Deploys\ndisable-model-invocation: true'),
  });
  const found = skills(dir).skills!.map(({ name, files }) => [name, ...files.keys()]);
  expect(found).toEqual([['other-name', 'SKILL.md', 'scripts/run.sh']]);
});

test('a missing or empty folder, a repeated name and a link out of a skill are refused', () => {
  const dir = folderOf({ 'a/SKILL.md': skillFile('a'), 'private.txt': 'Not for the model.' });
  expect(() => skills(join(dir, 'none'))).toThrow(/none: ENOENT/);
  expect(() => skills(folderOf({ 'a/notes.md': '' }))).toThrow('no folder there has a SKILL.md');
  expect(() => skills(dir, folderOf({ 'b/SKILL.md': skillFile('a') }))).toThrow(join(dir, 'a/SKILL.md'));
  symlinkSync('../private.txt', join(dir, 'a/notes.txt'));
  expect(() => skills(dir)).toThrow('notes.txt is a link that leads out of the skill');
});

test('the skills that Playwright publishes load, with their files', () => {
  const found = skills(new URL('../../node_modules/playwright-core/lib/tools/skills', import.meta.url)).skills!;
  expect(found.find(({ name }) => name === 'playwright-cli')!.text).toMatch(/has these files[^]*references\//);
});

test("a worker's copy of its skills is made again after something has removed it", async () => {
  const [copies, all] = [new SkillFiles(folderOf({})), [only(skillFile('pay'))]];
  const { source } = await copies.mount(all);
  rmSync(source, { recursive: true });
  const later = Date.now() + 3_600_000;
  const clock = jest.spyOn(Date, 'now').mockReturnValue(later);
  await Promise.all([copies.mount(all), copies.mount(all)]).finally(() => clock.mockRestore());
  expect(readFileSync(join(source, 'pay/SKILL.md'), 'utf8')).toBe(skillFile('pay'));
});
