import assert from 'node:assert/strict';
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { cp, mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import getPort from 'get-port';
import type { Page } from 'playwright-core';
import { launchChromium } from '../../bench/harness/browser.js';
import { startDevServer } from '../../src/server/dev-server.js';

type Run = (cwd: string, command: string[], env?: object) => Promise<string>;

const EXAMPLE = new URL('../../examples/nextjs', import.meta.url);
const QUIET = { NEXT_TELEMETRY_DISABLED: '1' };

/** A route that the example lacks, since it has no sign-in. */
const CONSOLE_ROUTE = `
import { createHandler } from 'longloop/http';
import { Client } from '@temporalio/client';
import { SessionClient } from 'longloop';
const sessions = new SessionClient(new Client());
export const GET = createHandler({ sessions, basePath: '/ops', console: true, authorize: (_, { action }) => action === 'console' && {} });`;

/** Makes a project of the example, which takes longloop from `source`. */
export async function copyExample(project: string, source: string): Promise<void> {
  await cp(EXAMPLE, project, { recursive: true, filter: (path) => !/\/(node_modules|\.next|\.longloop)$/.test(path) });
  const manifest = JSON.parse(await readFile(join(project, 'package.json'), 'utf8'));
  manifest.dependencies.longloop = source;
  await writeFile(join(project, 'package.json'), JSON.stringify(manifest));
  await mkdir(join(project, 'app/ops/[...path]'), { recursive: true });
  await writeFile(join(project, 'app/ops/[...path]/route.ts'), CONSOLE_ROUTE);
}

/** Builds the example, and moves its standalone output to where it has nothing else to import from. */
export async function buildsLight(project: string, run: Run): Promise<void> {
  assert.doesNotMatch(await run(project, ['sh', '-c', 'npm run build 2>&1'], QUIET), /warning/i);
  const deployed = `${project}-standalone`;
  await cp(join(project, '.next/standalone'), deployed, { recursive: true, verbatimSymlinks: true });
  await cp(join(project, '.next/static'), join(deployed, '.next/static'), { recursive: true });

  const files = await readdir(deployed, { recursive: true });
  const heavy = /\.node$|node_modules\/(@temporalio\/(worker|core-bridge)|openai|@anthropic-ai|@google|@swc\/core)\b/;
  // Next.js brings a native module of its own, for images.
  assert.deepEqual(
    files.filter((file) => heavy.test(file) && !file.includes('@img/sharp')),
    [],
  );
  const chunks = files.filter((file) => file.startsWith('.next/server/') && file.endsWith('.js'));
  const code = (await Promise.all(chunks.map((file) => readFile(join(deployed, file), 'utf8')))).join();
  assert.match(code, /loopSession/);
  assert.equal(/core-bridge|x-stainless-|x-goog-api-key/i.exec(code)?.[0], undefined);
}

async function until(look: () => Promise<unknown>): Promise<void> {
  for (const deadline = Date.now() + 90_000; !(await look().catch(() => false)); await sleep(100)) {
    assert.ok(Date.now() < deadline, `Never came true: ${look}`);
  }
}

async function kill(child: ChildProcess): Promise<void> {
  if (child.exitCode === null && child.signalCode === null && child.kill('SIGKILL')) await once(child, 'exit');
}

async function say(page: Page, text: string): Promise<void> {
  await page.getByLabel('Message').fill(text);
  await page.getByRole('button', { name: 'Send' }).click();
}

function sees(page: Page, text: string): Promise<void> {
  return page.getByRole('article', { name: 'assistant' }).filter({ hasText: text }).waitFor();
}

/** Runs the built example with its worker, and uses it in two tabs. */
export async function chatWorks(project: string): Promise<void> {
  const [temporal, browser, port] = await Promise.all([startDevServer(), launchChromium(), getPort()]);
  const env = { PATH: process.env.PATH, TEMPORAL_ADDRESS: temporal.address, HOSTNAME: '127.0.0.1', PORT: String(port) };
  const children: ChildProcess[] = [];
  let printed = '';
  const start = (cwd: string, ...args: string[]) => {
    const child = spawn(process.execPath, args, { cwd, env: { ...env, ...QUIET } });
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (printed += text));
    return children[children.push(child) - 1]!;
  };
  const url = `http://127.0.0.1:${port}`;
  try {
    start(project, 'node_modules/longloop/dist/src/cli/main.js', 'worker', 'agent.ts');
    const web = start(`${project}-standalone`, 'server.js');
    await until(async () => printed.includes('Worker ready') && fetch(url));
    for (const file of ['', '/main.js', '/main.css'])
      assert.equal((await fetch(`${url}/ops/console${file}`)).status, 200);
    const context = await browser.newContext();
    const faults: unknown[] = [];
    context.on('weberror', (error) => faults.push(error.error())).setDefaultTimeout(90_000);
    context.on('response', (response) => response.status() >= 500 && faults.push([response.status(), response.url()]));
    const [page, other] = [await context.newPage(), await context.newPage()];
    await page.goto(url);
    await other.goto(page.url());

    await say(page, 'Refund order 17');
    await other.getByRole('button', { name: 'Approve' }).click();
    await sees(page, 'Order 17 is refunded.');

    await page
      .getByLabel('Files')
      .setInputFiles({ name: 'receipt.txt', mimeType: 'text/plain', buffer: Buffer.from('Paid') });
    await say(page, 'Here it is.');
    await sees(other, 'I have receipt.txt (4 bytes).');
    const link = await other.getByRole('link', { name: 'receipt.txt' }).getAttribute('href');
    assert.equal(await (await fetch(url + link)).text(), 'Paid');

    await say(page, 'Remind me in 1 second');
    await sees(page, 'This is your reminder.');

    await other.getByRole('link', { name: 'AI SDK' }).click();
    await other.getByRole('status').filter({ hasText: 'ready' }).waitFor();
    await say(other, 'Refund order 18');
    await other.getByRole('button', { name: 'Approve' }).click();
    await sees(other, 'Order 18 is refunded.');
    await other.getByRole('status').filter({ hasText: 'ready' }).waitFor();

    await say(other, 'Your policy?');
    await sees(other, 'You may return');
    await kill(web);
    start(`${project}-standalone`, 'server.js');
    for (const tab of [page, other]) {
      await sees(tab, 'That is the whole policy.');
      const texts = await tab.getByRole('article').allTextContents();
      assert.match(texts.at(-1)!, /^ShopYou may return any kettle[^Y…]*whole policy\.$/);
      assert.equal(texts.length, 11);
    }
    assert.deepEqual(faults, []);
  } catch (error) {
    throw new Error(`${(error as Error).stack}\n${printed}`, { cause: error });
  } finally {
    await Promise.all([...children.map(kill), browser.close()]);
    await temporal.stop();
  }
}
