import { once } from 'node:events';
import { expect, test } from '@jest/globals';
import type { Page } from 'playwright-core';
import { z } from 'zod';
import { InferenceError, SessionClient, type Session } from '../../src/index.js';
import { listen } from '../http/serve.js';
import { callsThenEchoes, entriesOf, eventually, gate, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';
import { expectAccessible, PHONE, press, sees, usePages } from './pages.js';
import { cardOf, obedient, sceneIn } from './scene.js';

const open = usePages();
const world = useWorld();
const { mount, waiting } = sceneIn(world);

async function say(page: Page, text: string, button = 'Send') {
  await page.getByLabel('Message').fill(text);
  await press(page, button);
  await eventually(async () => (await page.getByLabel('Message').inputValue()) === '');
}

test('on a phone, the inbox approves, edits, answers and settles, oldest first', async () => {
  await world.addWorker(obedient());
  const page = await open((await mount()).url, PHONE);
  await sees(page, 'Nothing is waiting');
  const sessions: Session[] = [];
  for (const text of ['pay {"to":"a\u202eb"}', 'pay {"to":"c"}', 'ask {"choices":["red"]}', 'ask {}', 'wire {}']) {
    sessions.push(await waiting(text));
  }
  const [plain, edited, chosen, typed, held] = sessions.map((session) => cardOf(page, session));
  for (const session of sessions) await cardOf(page, session).waitFor();
  expect(await page.locator('.origin a').allInnerTexts()).toEqual(sessions.map(({ id }) => id));

  expect(await plain!.locator('.code').innerText()).toContain('aU+202Eb');
  await press(plain!, 'Approve');
  await sees(plain!, /^Approved by olga$/);

  await press(edited!, 'Edit…');
  await edited!.getByLabel('Arguments').fill('{"to":5}');
  await press(edited!, 'Approve with edits');
  await sees(edited!.getByRole('alert'), /to\b.*string/);
  await expectAccessible(page);
  await edited!.getByLabel('Arguments').fill('{"to":"d"}');
  await press(edited!, 'Approve with edits');

  await press(chosen!, 'red');
  await typed!.getByLabel('Your answer').fill('green');
  await press(typed!, 'Answer');
  await press(held!, 'It succeeded…');
  await held!.getByLabel('What happened').fill('wired');
  await press(held!, 'Record that it succeeded');

  const replies = await Promise.all(sessions.map((session) => session.reply('m')));
  const ending = (text: string) => expect.stringMatching(new RegExp(`${text}$`));
  expect(replies.map(({ text }) => text)).toEqual([
    'paid a\u202eb',
    expect.stringContaining('paid d'),
    ...['red', 'green', 'wired'].map(ending),
  ]);
});

test('a stale card approves nothing: it shows the message that came, or who decided first', async () => {
  await world.addWorker(obedient());
  const { url } = await mount();
  /** The page's listings hang once the card shows, so the card stays as it is. */
  async function staleCard(session: Session) {
    const [page, frozen] = [await open(url), gate()];
    await cardOf(page, session).waitFor();
    await page.route(/\/sessions\?/, () => frozen.open());
    await frozen.opened;
    return cardOf(page, session);
  }
  const [disputed, taken] = [await waiting('pay {"to":"a"}'), await waiting('pay {"to":"b"}')];
  const [disputedCard, takenCard] = await Promise.all([staleCard(disputed), staleCard(taken)]);

  await taken.decide({ id: (await pendingOf(taken))[0]!.id, approved: false, actor: 'sam', reason: 'No' });
  await press(takenCard, 'Approve');
  await sees(takenCard, 'Already handled. Denied by sam: No');

  await disputed.send('Stop, it is fraud.');
  await press(disputedCard, 'Approve');
  await sees(disputedCard, 'Stop, it is fraud.');
  await sees(disputedCard, 'Nothing was done');
  expect(await entriesOf(disputed, 'decision')).toEqual([]);
});

test("on a delegate's own page, a message to the root session stops an approval", async () => {
  const tools = [toolOf('pay', () => 'paid', { approval: true })];
  const helper = loopOf({ name: 'helper', description: 'Pays.', tools, script: callsThenEchoes({ name: 'pay' }) });
  const script = callsThenEchoes({ name: 'helper', arguments: { task: 'Pay.' } });
  await world.addWorker(loopOf({ delegates: [helper], script }));
  const root = await waiting('Go.');
  const delegate = world.sessions.session((await pendingOf(root))[0]!.delegate!);
  const page = await open((await mount()).urlOf(delegate));
  await page.getByRole('complementary').getByRole('link', { name: root.id }).waitFor();
  await root.send('Is it safe?');
  await page.reload();
  await sees(cardOf(page, delegate), 'Is it safe?');

  await root.send('Stop, it is fraud.');
  await press(cardOf(page, delegate), 'Approve');
  await sees(page, 'Nothing was done');
  await sees(page, 'Stop, it is fraud.');
  expect(await entriesOf(delegate, 'decision')).toEqual([]);
  await press(cardOf(page, delegate), 'Approve');
  await eventually(async () => (await entriesOf(delegate, 'decision')).length === 1);
});

test('a session is started, streams, and is steered, interrupted, resumed, forked and closed', async () => {
  let isBroken = true;
  const client = {
    async infer({ messages }: any, { onProgress, signal }: any) {
      const { text } = messages.at(-1).message;
      if (text === 'Break.' && isBroken) throw new InferenceError('permanent', 'Bad key.');
      if (text === 'Talk.') {
        onProgress({ type: 'text', blockId: '0', text: 'On and **on**' });
        await once(signal, 'abort');
        throw signal.reason;
      }
      return { turn: { text: `Heard ${text}`, calls: [] }, stop: 'answer' };
    },
  };
  await world.addWorker(loopOf({ client, context: z.object({ customer: z.string() }) }));
  const page = await open(`${(await mount()).url}#/sessions`);
  await sees(page, 'No sessions yet');
  await page.getByLabel('Open a session by its id').fill('absent');
  await page.keyboard.press('Enter');
  await sees(page, 'There is no such session');
  await page.goBack();
  await press(page, 'New session');
  const dialog = page.getByRole('dialog');
  const session = world.sessions.session(`${world.taskQueue} /?#%&é`);
  await dialog.getByLabel(/^Loop/).fill('agent');
  await dialog.getByLabel('Session id').fill(session.id);
  await press(dialog, 'Start');
  await sees(dialog.getByRole('alert'), /context/);
  await expectAccessible(page);
  await dialog.getByLabel('Context').fill('{"customer":"c-7"}');
  await press(dialog, 'Start');
  await sees(page.getByRole('complementary'), 'c-7');

  await say(page, 'Talk.');
  await page.locator('[aria-busy] strong', { hasText: /^on$/ }).waitFor();
  await page.reload();
  await page.locator('[aria-busy] strong', { hasText: /^on$/ }).waitFor();
  await say(page, 'Be brief.', 'Steer');
  await sees(page, 'not read yet');
  await press(page, 'Interrupt');
  await sees(page, 'Interrupted by olga');
  await sees(page, 'Heard Be brief.');

  await say(page, 'Break.');
  await sees(page, /Failed: .*Bad key/);
  isBroken = false;
  await press(page, 'Resume');
  await sees(page, 'Heard Break.');

  await press(page, 'Fork…');
  await press(dialog, 'Fork');
  await sees(page, `Forked from ${session.id}`);
  await press(page, 'Close…');
  await press(dialog, 'Close for good');
  await sees(page, 'This session is closed.');
  expect((await session.status()).state).toBe('idle');
});

test('text from users, models and tools stays text', async () => {
  await world.addWorker(obedient());
  const fetched: unknown[] = [];
  const other = await listen((request, response) => response.end(String(fetched.push(request.url))));
  world.defer(other.close);
  const html = `<img src='${other.url}/a.png'><script>document.title='ran'</script>`;
  const session = world.session({ labels: ['<b>label</b>'] });
  await session.ask(`${html}\n\n![b](${other.url}/b.png) [run](javascript:void(0)) [web](${other.url}/c) `);
  await session.send(`pay {"to":"${html}"}`);
  const { urlOf, url } = await mount();
  const page = await open(urlOf(session));
  await sees(page.getByRole('article'), html);
  await sees(page.locator('.turn'), html);

  expect(await page.locator('main :is(img, script, b)').count()).toBe(0);
  const links = await page.locator('.turn a').evaluateAll((all) => all.map((link) => link.getAttribute('href')));
  expect(links).toEqual([`${other.url}/b.png`, `${other.url}/c`]);
  expect(fetched).toEqual([]);
  expect((await fetch(url)).headers.get('content-security-policy')).toMatch(/^default-src 'none'; script-src 'self';/);
});

test('a long session opens at its end, and scrolls back to its start without a jump', async () => {
  await world.addWorker(obedient());
  const messages = Array.from({ length: 700 }, (_, index) => ({ role: 'user' as const, text: `Line ${index}.` }));
  const session = world.session();
  await session.start({ messages });
  const page = await open((await mount()).urlOf(session));
  const isInView = async (text: string) => {
    const { y } = (await page.getByText(text, { exact: true }).boundingBox())!;
    return y > 0 && y < page.viewportSize()!.height;
  };
  await page.getByLabel('Message').waitFor();
  expect(await isInView('Line 699.')).toBe(true);
  expect(await page.getByText('Line 0.').count()).toBe(0);

  const earlier = page.getByRole('button', { name: /^Load earlier/ });
  while ((await earlier.count()) > 0) {
    const top = await page.locator('.message .prose').first().innerText();
    const shown = page.getByText(await earlier.innerText(), { exact: true });
    await page.evaluate("document.querySelector('.scroller').scrollTop = -1e9");
    await shown.waitFor({ state: 'detached' });
    expect(await isInView(top)).toBe(true);
  }
  expect(await page.locator('.message .prose').allInnerTexts()).toEqual(messages.map(({ text }) => text));
});

test('a page heals by itself after no worker, a lost connection and an erasure', async () => {
  await world.addWorker(obedient());
  const session = world.session();
  await session.ask('My card is 4242-1111, and my pin 1234-5678.');
  await world.stopWorkers();
  const { server, close, url, urlOf } = await mount(
    new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 2_000 }),
  );
  const page = await open(urlOf(session));
  await sees(page, '4242-1111');
  await world.client.workflow.getHandle(session.id).signal('notify', { event: 'ping' });
  await sees(page, "No worker has taken this session's work");
  await world.addWorker(obedient());
  await page.getByText('No worker has taken').waitFor({ state: 'detached' });

  await session.erase({ text: '4242-1111', actor: 'dpo' });
  await sees(page, /A text was erased in \d+ places by dpo/);
  expect(await page.content()).not.toContain('4242-1111');

  close();
  await sees(page, 'Connection lost.');
  await expectAccessible(page);
  await session.erase({ text: '1234-5678', actor: 'sam' });
  await session.ask('Still there?');
  server.listen(Number(new URL(url).port), '127.0.0.1');
  await sees(page.locator('.turn'), 'Still there?');
  expect(await page.content()).not.toMatch(/1234-5678|Connection lost/);
  expect(await page.locator('.turn').count()).toBe(2);
});

test("another site's form cannot act", async () => {
  await world.addWorker(obedient());
  const session = await waiting('pay {"to":"a"}');
  const action = (await mount()).url.replace('console', `sessions/${session.id}/close`);
  const other = await listen((_, response) => {
    response.setHeader('content-type', 'text/html').end(`<form method="post" action="${action}"><button>Go</button>`);
  });
  world.defer(other.close);
  const page = await open(other.url);
  page.removeAllListeners('request');
  await press(page, 'Go');
  await sees(page, 'cross_site');
  expect((await session.status()).state).toBe('waiting');
});
