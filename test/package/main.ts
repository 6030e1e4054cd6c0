/**
 * Installs the package outside the checkout, as a user would, with npm and with pnpm, and tries it there on the Node that runs
 * this file. It also builds and drives the Next.js example, and tests the chat with version 7 of the AI SDK.
 *
 *   npm run test:package            from `npm pack`
 *   npm run test:package -- --git   from the checkout's last commit, by a git URL
 */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { copyFile, mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { findTemporalCli } from '../../src/server/find-cli.js';
import { examplesOf } from '../docs/pages.js';
import { API_KEY, startProvider } from '../support/provider.js';
import { buildsLight, chatWorks, copyExample } from './nextjs.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const ANSWER = 'An answer from the loopback provider.';

const manifest = JSON.parse(await readFile(join(ROOT, 'package.json'), 'utf8'));
const ENTRY_POINTS = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => `longloop${path.slice(1)}`);

/** Without the user's own server and provider, and without what `npm run` says about this checkout. */
const CLEAN_ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(TEMPORAL_|ANTHROPIC_|npm_config_local_prefix$)/.test(name)),
);

function attempt(cwd: string, [file, ...args]: string[], env = {}): Promise<{ ok: boolean; out: string; err: string }> {
  return new Promise((resolve) => {
    const options = { cwd, env: { ...CLEAN_ENV, ...env }, timeout: 900_000, maxBuffer: Infinity };
    const child = execFile(file!, args, options, (error, out, err) =>
      resolve({ ok: !error, out, err: error ? error.message : err }),
    );
    child.stdin!.end();
  });
}

async function run(cwd: string, command: string[], env = {}): Promise<string> {
  const { ok, out, err } = await attempt(cwd, command, env);
  assert.ok(ok, `${err}\n${out}`);
  return out;
}

async function pack(destination: string): Promise<string> {
  await run(ROOT, ['npm', 'pack', '--pack-destination', destination]);
  const [tarball] = await readdir(destination);
  return join(destination, tarball!);
}

/** The commands that add packages. pnpm 10 is the last that runs on Node 20. */
const INSTALLERS = {
  npm: ['npm', 'install', '--engine-strict', '--prefer-offline', '--no-audit', '--no-fund'],
  // It does not put a package's peers where the project can import them, so the example's `zod` is named.
  pnpm: ['npx', '--yes', 'pnpm@10.34.9', 'add', '--strict-peer-dependencies', '--prefer-offline', 'zod'],
};

async function install(project: string, type: string, installer: string[], source: string): Promise<void> {
  await mkdir(project);
  await writeFile(
    join(project, 'package.json'),
    JSON.stringify({ private: true, type, allowScripts: manifest.allowScripts }),
  );
  const tools = ['typescript', '@types/node', 'react'].map((name) => `${name}@${manifest.devDependencies[name]}`);
  await run(project, [...installer, source, ...tools]);
  await writeFile(join(project, 'loop.ts'), example!);
  const imports = ENTRY_POINTS.map((name, index) => `export * as entry${index} from '${name}';\n`);
  await writeFile(join(project, 'entry-points.ts'), imports.join(''));
}

/** Our declarations are checked too, since `stripInternal` can leave one that names what is gone. */
async function typeChecks(project: string): Promise<void> {
  const compilerOptions = { module: 'nodenext', strict: true, types: ['node'], noEmit: true };
  await writeFile(join(project, 'tsconfig.json'), JSON.stringify({ compilerOptions }));

  const { ok, out, err } = await attempt(project, [process.execPath, 'node_modules/typescript/bin/tsc']);
  const errors = out.match(/^.*error TS.*/gm) ?? [];
  assert.ok(ok || errors.length > 0, err);
  const isOurs = (line: string) => !line.startsWith('node_modules/') || line.includes('node_modules/longloop/dist/');
  assert.deepEqual(errors.filter(isOurs), []);
}

async function entryPointsLoad(project: string): Promise<void> {
  for (const name of ENTRY_POINTS) {
    const names = (load: string) =>
      run(project, [process.execPath, '--eval', `${load}.then((all) => console.log(Object.keys(all).join()))`]);
    const imported = await names(`import('${name}')`);
    assert.notEqual(imported.trim(), '', `${name} exports nothing`);
    assert.equal(await names(`Promise.resolve(require('${name}'))`), imported);
  }
}

/** In a CommonJS project tsx compiles our modules to CommonJS too, which fails on a dependency that only `import` finds. */
async function entryPointsLoadUnderTsx(project: string): Promise<void> {
  await run(project, [join(project, 'node_modules/.bin/tsx'), 'entry-points.ts']);
}

async function probe(project: string, file: string, ...args: string[]): Promise<string> {
  await copyFile(new URL(file, import.meta.url), join(project, file));
  return run(project, [process.execPath, file, ...args]);
}

async function rootIsLight(project: string): Promise<void> {
  const heavy = async (name: string) => {
    const files = await probe(project, 'loaded-files.mjs', name);
    return [
      ...new Set(files.match(/\.node$|(?<=node_modules\/)(openai|@anthropic-ai|@google|@modelcontext|@pydantic)/gm)),
    ];
  };
  assert.deepEqual(await heavy('longloop'), []);
  assert.deepEqual(await heavy('longloop/providers'), []);
  assert.deepEqual(await heavy('longloop/http'), []);
  // The probe does see both kinds.
  assert.deepEqual(await heavy('longloop/worker').then((found) => found.sort()), ['.node', '@pydantic']);
  assert.deepEqual(await heavy('openai'), ['openai']);
}

async function envconfigLoads(project: string): Promise<void> {
  assert.equal(await probe(project, 'envconfig.mjs'), '127.0.0.1:1 tickets\n');
}

async function consoleIsServed(project: string): Promise<void> {
  assert.equal(await probe(project, 'console.mjs'), '200 text/html\n200 text/javascript\n200 text/css\n');
}

async function exampleRuns(project: string): Promise<void> {
  const provider = await startProvider(() => ({ text: ANSWER }));
  try {
    const out = await run(project, [join(project, 'node_modules/.bin/longloop'), 'run', 'loop.ts', 'Hello there'], {
      ANTHROPIC_BASE_URL: provider.url,
      ANTHROPIC_API_KEY: API_KEY,
      TEMPORAL_CLI_PATH: await findTemporalCli({ onProgress: console.log }),
      TEMPORAL_CONFIG_FILE: join(project, 'absent.toml'),
    });
    assert.ok(out.includes(ANSWER), out);
    assert.deepEqual(
      provider.requests.map(({ protocol, body }) => [protocol, JSON.stringify(body).includes('Hello there')]),
      [['anthropic', true]],
    );
  } finally {
    await provider.close();
  }
}

/** Version 7 declares a later Node than ours, so it cannot be among our own packages. */
async function chatWorksWithAi7(project: string): Promise<void> {
  await mkdir(project);
  await writeFile(join(project, 'package.json'), '{}');
  await run(project, [...INSTALLERS.npm, '--no-engine-strict', 'ai@7', 'zod']);
  const AI_SDK = join(project, 'node_modules/ai/dist/index.js');
  await run(ROOT, ['npm', 'run', 'jest', '--', '--no-watchman', 'test/http/chat-init.slow.test.ts'], { AI_SDK });
}

async function report(claim: string, check: Promise<void>): Promise<void> {
  await check.then(
    () => console.log(`  ok      ${claim}`),
    (error) => {
      console.log(`  FAILED  ${claim}\n${error.message}`);
      process.exitCode = 1;
    },
  );
}

/** The project's "type" decides how these read its files. */
const SOURCE_CHECKS = {
  "the README's example and the declarations type-check": typeChecks,
  "the README's example runs through `longloop run`": exampleRuns,
};

const CHECKS = {
  ...SOURCE_CHECKS,
  'every entry point loads by import and by require': entryPointsLoad,
  "the console's files are served": consoleIsServed,
};

// These use longloop's own dependencies from the project, which only npm's flat `node_modules` allows.
const TSX_CHECK = { 'every entry point loads under tsx': entryPointsLoadUnderTsx };
const FLAT_CHECKS = {
  ...TSX_CHECK,
  "'longloop' loads no native module and no provider SDK": rootIsLight,
  'envconfig loads beside the SDK': envconfigLoads,
};

const PROJECTS = [
  { installer: 'npm', type: 'module', checks: { ...CHECKS, ...FLAT_CHECKS } },
  { installer: 'npm', type: 'commonjs', checks: { ...SOURCE_CHECKS, ...TSX_CHECK } },
  { installer: 'pnpm', type: 'module', checks: CHECKS },
] as const;

const { git } = parseArgs({ options: { git: { type: 'boolean' } } }).values;
const [example] = examplesOf(await readFile(join(ROOT, 'README.md'), 'utf8'));
assert.ok(example, 'README.md has no TypeScript block');

const scratch = await mkdtemp(join(tmpdir(), 'longloop-package-'));
try {
  const source = git ? `git+${pathToFileURL(ROOT).href}` : await pack(scratch);
  // pnpm runs no build script of a git dependency unless the project allows it, so it is tried with the tarball only.
  for (const { installer, type, checks } of PROJECTS.filter(({ installer }) => !git || installer === 'npm')) {
    console.log(`Node ${process.version}, ${installer}, "type": "${type}", from ${git ? 'a git URL' : 'the tarball'}`);
    const project = join(scratch, `${installer}-${type}`);
    await install(project, type, INSTALLERS[installer], source);
    for (const [claim, check] of Object.entries(checks)) await report(claim, check(project));
  }

  console.log('Front ends');
  const app = join(scratch, 'nextjs');
  await copyExample(app, source);
  await run(app, INSTALLERS.npm);
  await report('the Next.js example builds, with no worker, native module or provider SDK', buildsLight(app, run));
  await report('its standalone server chats in two tabs, also through a kill', chatWorks(app));
  await report('chatInit works with version 7 of the AI SDK', chatWorksWithAi7(join(scratch, 'ai-7')));
} finally {
  await rm(scratch, { recursive: true });
}
