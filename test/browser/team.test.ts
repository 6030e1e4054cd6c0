import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { createHandler, toNodeListener } from '../../src/http/index.js';
import { SessionClient } from '../../src/index.js';
import { listen } from '../http/serve.js';
import { entriesOf, eventually, gate, loopOf, pendingOf, remoteLoopOf, toolOf, useWorld } from '../support/world.js';
import { withStore } from '../workspace/agent.js';
import { expectAccessible, PHONE, press, sees, usePages } from './pages.js';
import { cardOf, obedient, sceneIn } from './scene.js';

const open = usePages();
const world = useWorld();
const { mount, waiting } = sceneIn(world);

/** The manual's `authorize`, behind a sign-in that sends a browser with no cookie to its own page. */
async function behindSignIn(sessions = world.sessions) {
  const userOf = (cookie?: string | null) => /user=(\w+)/.exec(cookie ?? '')?.[1];
  const handler = createHandler({
    sessions,
    basePath: '/ops',
    console: true,
    authorize({ headers }, { action, requested, scope }) {
      const actor = userOf(headers.get('cookie'));
      return (
        (['console', 'list', 'inspect', 'readMemory'].includes(action) || actor === 'manager') && {
          ...requested,
          scope,
          actor,
        }
      );
    },
  });
  const { url, close } = await listen((request, response) => {
    const user = /^\/as\/(\w+)/.exec(request.url!)?.[1];
    if (user)
      response.writeHead(303, { 'set-cookie': `user=${user}; Path=/; HttpOnly`, location: '/ops/console' }).end();
    else if (request.url === '/sign-in') response.end('{}');
    else if (!userOf(request.headers.cookie)) response.writeHead(303, { location: '/sign-in' }).end();
    else toNodeListener(handler)(request, response);
  });
  world.defer(close);
  return url;
}

test('behind a sign-in, a reader gets no controls, and a sign-in that has ended approves nothing', async () => {
  await world.addWorker(obedient());
  const url = await behindSignIn();
  const reader = await open(`${url}/as/reader`);
  await Promise.all([reader.waitForResponse('**/allowed'), reader.goto(`${url}/ops/console#/sessions`)]);
  await sees(reader, 'They appear here as they start.');
  expect(await reader.getByRole('button').count()).toBe(0);

  const session = await waiting('pay {"to":"a"}');
  for (const view of ['inbox', `session?id=${session.id}`]) {
    await reader.goto(`${url}/ops/console#/${view}`);
    await sees(reader.getByRole('heading', { level: 1 }), view === 'inbox' ? 'Inbox' : session.id);
    await sees(reader, 'You may read this, but not decide it.');
    expect(await reader.locator('main :is(button, textarea)').count()).toBe(0);
  }
  for (const [filter, count] of [['', '1 session'] as const, ['?state=closed', '0 sessions'] as const]) {
    await reader.goto(`${url}/ops/console#/sessions${filter}`);
    await Promise.all([reader.waitForResponse('**/allowed'), reader.reload()]);
    await sees(reader, count);
    expect(await reader.getByRole('button').count()).toBe(0);
  }

  const page = await open(`${url}/as/manager`);
  const card = cardOf(page, session);
  await page.route('**/details', async (route) => {
    const response = await route.fetch();
    // The cookie runs out between the card's last look and its command.
    if ((await card.locator('[aria-busy=true]').count()) > 0) await page.context().clearCookies();
    await route.fulfill({ response });
  });
  await press(card, 'Approve');
  await sees(card, 'Your sign-in has ended.');
  expect(await entriesOf(session, 'decision')).toEqual([]);
  await page.unrouteAll({ behavior: 'ignoreErrors' });
  await page.request.get(`${url}/as/manager`);
  await sees(card, 'which is over. Try again.');
  await press(card, 'Approve');
  await sees(card, /^Approved by manager$/);
});

test('when the only worker is killed, the page says so, blames no model, and takes it back once another answers', async () => {
  const asked = gate();
  let isFirst = true;
  const provider = await world.provider(({ messages }) => {
    if (messages.at(-1)?.role === 'tool') return { text: 'Paid.' };
    if (messages.at(-1)?.text === 'Wire.') return { calls: [{ name: 'wire', arguments: {} }] };
    if (!isFirst) return { text: 'At last.' };
    isFirst = false;
    asked.open();
    return new Promise<never>(() => undefined);
  });
  const tools = await world.tools(() => 'wired');
  const settings = { modelUrl: provider.url, toolsUrl: tools.url };
  const worker = await world.spawnWorker({ ...settings, options: { maxCachedWorkflows: 0 } });
  const [payment, talk] = [await waiting('Wire.'), world.session()];
  const url = await behindSignIn(new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 3_000 }));
  const [inbox, page] = [await open(`${url}/as/manager`), await open(`${url}/as/manager`)];
  const card = cardOf(inbox, payment);
  await talk.send('Talk.');
  await page.goto(`${url}/ops/console#/session?id=${talk.id}`);
  await Promise.all([asked.opened, card.waitFor()]);
  expect(await inbox.locator('.banner').count()).toBe(0);

  await worker.kill();
  await press(card, 'Approve');
  await sees(card, 'No worker is answering.');
  await sees(page, /A worker was lost during a model call|No worker has taken/);
  expect(await page.getByText('The model is failing').count()).toBe(0);
  // An idle worker is silent for a minute too. That minute is skipped here, by making each silence of 2 s look so long.
  await inbox.route('**/console/workers', async (route) => {
    const { silentMs } = await (await route.fetch()).json();
    await route.fulfill({ json: { silentMs: silentMs > 2_000 ? silentMs + 70_000 : silentMs } });
  });
  await sees(inbox, 'No worker is running.');
  await expectAccessible(inbox);

  await inbox.unrouteAll({ behavior: 'ignoreErrors' });
  await world.addWorker(remoteLoopOf(settings));
  await sees(card, 'That met an outage, which is over.');
  expect(await inbox.getByText(/No worker/).count()).toBe(0);
  // The page's commands have a short timeout, which a worker that is still starting could miss.
  await sees(page, 'At last.');
  await press(card, 'Approve');
  await sees(card, 'The call ran, and succeeded.');
  expect(tools.calls).toHaveLength(1);

  await page.getByRole('link', { name: 'Timeline' }).click();
  const [turn] = await entriesOf(talk, 'turn');
  expect(turn.time - turn.ranMs - (await entriesOf(talk, 'taken'))[0].time).toBeGreaterThan(5_000);
  expect(await page.locator('.totals').innerText()).toMatch(/Delays\s+[\d.]+ (s|min)/);
  expect(await page.locator('.waterfall .kind').allInnerTexts()).toEqual(expect.arrayContaining(['delay', 'model']));
});

test('a call that waited for a slot shows its own time, and a cost that is partly known says so', async () => {
  const usage = { inputTokens: 5, outputTokens: 5, totalTokens: 10 };
  const script = [
    { calls: [{ name: 'slow' }, { name: 'quick' }], usage: { ...usage, cost: 0.03 } },
    { text: 'Done.', usage },
  ];
  const tools = [toolOf('slow', () => sleep(1_500, 'ok')), toolOf('quick', () => 'ok')];
  await world.addWorker(loopOf({ script, tools, limits: { parallel: 1 } }));
  const session = world.session();
  await session.ask('Go.');
  const [slow, quick] = await entriesOf(session, 'result');
  expect([slow.ranMs >= 1_490, quick.ranMs < slow.ranMs]).toEqual([true, true]);

  const page = await open((await mount()).urlOf(session));
  expect(await page.locator('.call .meta').last().innerText()).toBe(`${quick.ranMs} ms`);
  await sees(page.getByRole('complementary'), /^\$0\.03\+$/);
  await page.getByRole('link', { name: 'Timeline' }).click();
  await sees(page.getByRole('row', { name: /^quick/ }), `${quick.ranMs} ms`);
  for (const place of ['.totals', 'caption']) await sees(page.locator(place), '$0.03+');
  await page.getByRole('link', { name: 'Sessions' }).click();
  await sees(page.getByRole('table'), /^\$0\.03\+$/);
});

test('labels add up, a period filters, and the list is as it was left', async () => {
  await world.addWorker(obedient());
  const labels = [['acme'], ['acme'], ['acme'], ['acme', 'vip'], ['other', 'vip']];
  await Promise.all(labels.map((own) => world.session({ labels: own }).ask('Hello.')));
  const page = await open(`${(await mount()).url}#/sessions?label=acme`, { viewport: { width: 1280, height: 200 } });
  const [list, last] = [page.locator('.page'), page.locator('tbody th a').last()];
  await sees(page, /^4 sessions$/);
  await last.scrollIntoViewIfNeeded();
  const top = await list.evaluate((one) => one.scrollTop);
  await last.click();
  await sees(page, 'Conversation');
  await page.getByRole('link', { name: 'Sessions' }).click();
  await sees(page, /^4 sessions$/);
  expect([top > 0, await list.evaluate((one) => one.scrollTop)]).toEqual([true, top]);
  expect(await last.evaluate((one) => one.matches(':focus'))).toBe(true);

  await page.getByRole('link', { name: 'vip' }).click();
  await sees(page, /^1 session$/);
  await page.getByRole('link', { name: 'Remove the label acme' }).click();
  await sees(page, /^2 sessions$/);
  await page.getByLabel('Last active to').fill('2020-01-01');
  await sees(page, 'No session matches');
  await page.getByLabel('Last active to').fill('2200-01-01');
  await sees(page, /^2 sessions$/);
  await page.getByLabel('Last active from').fill('2199-01-01');
  await sees(page, 'No session matches');
});

test('a taken or blank id is refused, a phone shows a failure, and a fork waits for no message', async () => {
  await world.addWorker(obedient());
  const source = await waiting('pay {"to":"a"}');
  await source.send('And this.');
  const fork = await source.fork(`${source.id}-fork`);
  const { url, urlOf } = await mount();
  const page = await open(urlOf(fork), PHONE);
  await sees(page, 'never read');
  expect(await page.getByText('not read yet').count()).toBe(0);

  await world.deploy(obedient({ script: [] }));
  await fork.ask('Fail.');
  await page.goto(`${url}#/sessions`);
  await eventually(async () => /failed/.test(await page.getByRole('row', { name: fork.id }).innerText()));
  await press(page, 'New session');
  const dialog = page.getByRole('dialog');
  // A look that fails does not show that the id is free.
  const failure = { status: 500, json: { error: { code: 'internal', message: 'The look failed.' } } };
  await page.route('**/details', (route) => route.fulfill(failure), { times: 1 });
  for (const [id, error] of [
    [source.id, 'The look failed.'],
    [source.id, 'exists already'],
    [' ', 'give the id of a session'],
  ] as const) {
    await dialog.getByLabel('Session id').fill(id);
    await page.keyboard.press('Enter');
    await sees(dialog.getByRole('alert'), error);
  }
  expect(await (await fetch(url.replace('console', 'sessions//details'))).text()).not.toContain('/ops');
  expect(await pendingOf(source)).toHaveLength(1);
});

test('memory is listed and searched, says who wrote each value, and is deleted only by one who may', async () => {
  const pay = {
    approval: false,
    run: ({ to }: any, { memory }: any) => memory.update(`paid/${to}`, () => '<b>40 euros</b>'),
  };
  await world.addWorker(obedient({ pay, memory: { scope: () => 'acme & co' } }), withStore(world).options);
  const session = world.session();
  await session.ask('pay {"to":"a"}');
  const memory = world.sessions.memory('acme & co', { actor: 'sam' });
  await memory.update('terms', () => ({ days: 30 }));
  const url = await behindSignIn();
  const reader = await open(`${url}/as/reader`, PHONE);
  await reader.getByRole('link', { name: 'Memory' }).click();
  await reader.getByLabel('Scope').fill('acme & co');
  const asked = reader.waitForResponse('**/memory/allowed?*');
  await press(reader, 'Look up');
  await sees(reader.getByRole('article', { name: 'terms' }), 'Written by sam');
  await sees(reader.getByRole('article', { name: 'paid/a' }), `Written by pay in ${session.id}`);
  await sees(reader, '<b>40 euros</b>');
  await asked;
  await expectAccessible(reader);
  expect(await reader.getByRole('button').allInnerTexts()).toEqual(['Look up']);

  const page = await open(`${url}/as/manager`);
  await page.goto(reader.url());
  await sees(page, 'Written by sam');
  await page.getByLabel('Words').fill('euros');
  await press(page, 'Look up');
  await page.getByText('Written by sam').waitFor({ state: 'detached' });
  await press(page, 'Delete…');
  await press(page.getByRole('dialog'), 'Delete for good');
  await sees(page, 'Nothing matches');
  expect((await memory.list()).map(({ key }) => key)).toEqual(['terms']);
});
