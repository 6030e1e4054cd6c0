import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, expect, test } from '@jest/globals';
import GithubSlugger from 'github-slugger';
import { examplesOf, fileNameOf, tokensOf } from './pages.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const PAGES = ['.', 'docs']
  .flatMap((folder) => readdirSync(join(ROOT, folder)).map((file) => join(folder, file)))
  .filter((path) => path.endsWith('.md'));

/** The values that docs/loops.md and docs/sessions.md make, and that other pages' examples use. */
const SHARED_NAMES = `
declare const client: import('longloop').InferenceClient;
declare const model: import('longloop').Model;
declare const sessions: import('longloop').SessionClient;
declare const session: import('longloop').Session;
`;

const scratch = mkdtempSync(join(tmpdir(), 'longloop-docs-'));
afterAll(() => rmSync(scratch, { recursive: true }));

const read = (page: string) => readFileSync(join(ROOT, page), 'utf8');

test('every TypeScript block type-checks against the built package', () => {
  // `longloop` is found in the project's node_modules, and every other package one folder up.
  const project = join(scratch, 'project');
  mkdirSync(join(project, 'node_modules'), { recursive: true });
  symlinkSync(ROOT, join(project, 'node_modules/longloop'));
  symlinkSync(join(ROOT, 'node_modules'), join(scratch, 'node_modules'));

  // Each page has a folder, in which a block can import one that has a file's name.
  const examples = PAGES.flatMap((page) =>
    examplesOf(read(page)).map((code, index) => ({
      file: join(page, fileNameOf(code) ?? `block-${index + 1}.ts`),
      code,
    })),
  );
  expect(examples.length).toBeGreaterThan(0);
  expect(new Set(examples.map(({ file }) => file)).size).toBe(examples.length);
  for (const { file, code } of examples) {
    mkdirSync(dirname(join(project, file)), { recursive: true });
    writeFileSync(join(project, file), code);
  }
  writeFileSync(join(project, 'package.json'), '{"type":"module"}');
  writeFileSync(join(project, 'loop-types.mts'), read('test/docs/loop-types.mts'));
  writeFileSync(join(project, 'shared.d.ts'), SHARED_NAMES);
  const compilerOptions = { module: 'nodenext', strict: true, types: ['node'], skipLibCheck: true, noEmit: true };
  writeFileSync(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions }));

  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
  const { stdout, stderr, status } = spawnSync(process.execPath, [tsc], { cwd: project, encoding: 'utf8' });
  expect(stdout + stderr).toBe('');
  expect(status).toBe(0);
});

function anchorsOf(page: string): string[] {
  const slugger = new GithubSlugger();
  return tokensOf(read(page)).flatMap((token) => (token.type === 'heading' ? [slugger.slug(token.text)] : []));
}

function resolves(page: string, link: string): boolean {
  const [path, anchor] = decodeURI(link).split('#');
  const target = path ? join(dirname(page), path) : page;
  if (target.startsWith('..') || !existsSync(join(ROOT, target))) return false;
  return !anchor || !target.endsWith('.md') || anchorsOf(target).includes(anchor);
}

test('every relative link leads to a file of the project, and to its heading', () => {
  const links = PAGES.flatMap((page) =>
    tokensOf(read(page))
      .flatMap((token) => (token.type === 'link' || token.type === 'image' ? [token.href as string] : []))
      .filter((link) => !URL.canParse(link))
      .map((link) => ({ page, link })),
  );
  expect(links.length).toBeGreaterThan(0);
  expect(links.filter(({ page, link }) => !resolves(page, link))).toEqual([]);
});
