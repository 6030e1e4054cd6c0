import type { ServerResponse } from 'node:http';
import { expect, test } from '@jest/globals';
import { build } from 'esbuild';
import type { Page } from 'playwright-core';
import { createHandler, toNodeListener } from '../../src/http/index.js';
import { listen, streaming } from '../http/serve.js';
import { callsThenEchoes, entriesOf, eventually, gate, loopOf, toolOf, useWorld } from '../support/world.js';
import { press, usePages } from './pages.js';

const world = useWorld();
const open = usePages();

async function serveApp() {
  const entryPoints = ['test/browser/react-page.js'];
  const [script] = (await build({ entryPoints, bundle: true, write: false })).outputFiles;
  const authorize = ({ headers }: Request) => headers.get('authorization') === 'ann' && { loop: 'agent' };
  const api = toNodeListener(createHandler({ sessions: world.sessions, basePath: '/api', authorize }));
  const streams = new Set<ServerResponse>();
  const { url, close, server } = await listen((request, response) => {
    if (request.url === '/')
      return void response.setHeader('content-type', 'text/html').end('<body><script src="a.js"></script>');
    if (request.url === '/a.js') return void response.end(script!.text);
    if (request.url!.includes('/events')) streams.add(response.on('close', () => streams.delete(response)));
    api(request, response);
  });
  world.defer(close);
  const session = world.session();
  const reopen = () => server.listen(Number(new URL(url).port), '127.0.0.1');
  return { session, streams, close, reopen, tab: () => open(`${url}/#${session.id}`) };
}

function shows(page: Page, ...texts: string[]) {
  return eventually(
    async () => (await page.locator('article, output').allTextContents()).join('|') === texts.join('|'),
  );
}

test('in strict mode each tab holds one stream, sees what the other does, and lets go when hidden or unmounted', async () => {
  const tools = [toolOf('pay', () => 'Paid.', { approval: true })];
  await world.addWorker(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) }));
  const { session, streams, tab } = await serveApp();
  const [one, other] = [await tab(), await tab()];
  const hide = (hidden: boolean) =>
    one.evaluate(`Object.defineProperty(document, 'hidden', { value: ${hidden}, configurable: true });
      document.dispatchEvent(new Event('visibilitychange'))`);
  await press(one, 'Send');
  await shows(one, 'Go.', '', 'waiting');
  await eventually(() => streams.size === 2);
  await hide(true);
  await eventually(() => streams.size === 1);
  await press(other, 'Approve');
  await shows(other, 'Go.', 'Paid.', 'idle');
  await hide(false);
  await shows(one, 'Go.', 'Paid.', 'idle');
  expect(await entriesOf(session, 'message')).toHaveLength(1);
  await Promise.all([press(one, 'Leave'), press(other, 'Leave')]);
  await eventually(() => streams.size === 0);
});

test('a reply comes whole through a restart of the web server, and through a sleep that kills the stream unnoticed', async () => {
  const [restarted, asleep] = [gate(), gate()];
  const client = streaming(async (say) => {
    say('Once ');
    await restarted.opened;
    say('upon ');
    await asleep.opened;
    say('a time.');
  });
  await world.addWorker(loopOf({ client }));
  const { session, streams, close, reopen, tab } = await serveApp();
  const page = await tab();
  await press(page, 'Send');
  await shows(page, 'Go.', 'Once ', 'running');
  close();
  await shows(page, 'Go.', 'Once ', 'offline');
  restarted.open();
  reopen();
  await shows(page, 'Go.', 'Once upon ', 'running');

  // The socket stays open and carries nothing more. Then the page's clock jumps, with no timer having fired.
  for (const stream of streams) Object.assign(stream, { write: () => true, end: () => stream });
  asleep.open();
  await eventually(async () => (await session.status()).state === 'idle');
  await page.evaluate('{ const now = Date.now; Date.now = () => now() + 8 * 3_600_000; }');
  await shows(page, 'Go.', 'Once upon a time.', 'idle');
});
