import { expect, test } from '@jest/globals';
import type { Locator, Page } from 'playwright-core';
import { z } from 'zod';
import { INTERNAL } from '../../src/session/protocol/names.js';
import { callsThenEchoes, entriesOf, eventually, gate, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';
import { expectAccessible, press, sees, usePages } from './pages.js';
import { cardOf, obedient, sceneIn } from './scene.js';

const open = usePages();
const world = useWorld();
const { mount, waiting } = sceneIn(world);

const REFUSED = 'That click did nothing';
const buttonOf = (within: Page | Locator, name: string) => within.getByRole('button', { name, exact: true });
const hasFocus = (element: Locator) => eventually(() => element.evaluate((one) => one.matches(':focus')));

test('a click lands on what was read: an ended card keeps its room, and a button that slides under the pointer refuses', async () => {
  await world.addWorker(obedient());
  const [first, second] = [await waiting('pay {"to":"a-480"}'), await waiting('pay {"to":"b"}')];
  const page = await open((await mount()).url);
  const [edited, unread] = [cardOf(page, first), cardOf(page, second)];
  await press(edited, 'Edit…');
  await edited.getByLabel('Arguments').fill('{"to":"a-48"}');
  const place = await unread.boundingBox();
  await press(edited, 'Approve with edits');
  await sees(edited, 'The call ran, and succeeded.');
  expect(await unread.boundingBox()).toEqual(place);
  expect(await edited.locator('.code').innerText()).toMatch(/a-48$/);

  // Clearing the first card moves the second one up, to where the pointer rests.
  const [top, button] = [(await edited.boundingBox())!, (await buttonOf(unread, 'Approve').boundingBox())!];
  await page.mouse.move(button.x + 10, button.y + 10 - (place!.y - top.y));
  await buttonOf(page, 'Clear handled').press('Enter');
  await edited.waitFor({ state: 'detached' });
  await eventually(() => buttonOf(unread, 'Approve').isEnabled());
  await page.mouse.down();
  await page.mouse.up();
  await sees(page, REFUSED);
  expect(await entriesOf(second, 'decision')).toEqual([]);
  await press(unread, 'Approve');
  await sees(unread, /^Approved by olga$/);
});

test("on a session's page, no run of clicks reaches the request that takes the place of the one that was meant", async () => {
  const calls = ['a', 'b'].map((to) => ({ name: 'pay', arguments: { to } }));
  await world.addWorker(obedient({ script: callsThenEchoes(...calls) }));
  const session = world.session();
  await session.send('Pay both.');
  await pendingOf(session, 2);
  const page = await open((await mount()).urlOf(session), { viewport: { width: 1280, height: 360 } });
  const cards = page.getByRole('article');
  await eventually(async () => (await cards.count()) === 2);
  await eventually(() => buttonOf(cards.last(), 'Approve').isEnabled());
  // The page clicks by itself, so that a busy machine does not stretch the gaps.
  const { x, y } = (await buttonOf(cards.last(), 'Approve').boundingBox())!;
  const click = `document.elementFromPoint(${x + 10}, ${y + 10}).dispatchEvent(new MouseEvent('click', { bubbles: true, detail: 1 }))`;
  await page.evaluate(`window.clicking = setInterval(() => ${click}, 100)`);
  await sees(page, REFUSED);
  await sees(page.locator('.call').last(), /^ok$/);
  await page.evaluate('clearInterval(window.clicking)');
  expect(await entriesOf(session, 'decision')).toHaveLength(1);
});

test('a click into a half-written message does not send it when Steer has appeared under the pointer', async () => {
  await world.addWorker(obedient());
  const session = world.session();
  await session.ask('Hello.');
  const page = await open((await mount()).urlOf(session));
  const field = page.getByLabel('Message');
  await field.fill('Pay them al');
  const { x, y, width, height } = (await field.boundingBox())!;
  await page.mouse.move(x + width - 25, y + height - 10);
  await session.send('pay {"to":"a"}');
  await eventually(() => buttonOf(page, 'Steer').isEnabled());
  await page.mouse.down();
  await page.mouse.up();
  await sees(page, REFUSED);
  expect(await entriesOf(session, 'message')).toHaveLength(2);
  expect(await field.inputValue()).toBe('Pay them al');
});

test("the focus and the drafts stay the user's", async () => {
  await world.addWorker(obedient());
  const [slow, other] = [await waiting('pay {"to":"a"}'), await waiting('pay {"to":"b"}')];
  const { url, urlOf } = await mount();
  const page = await open(url);
  const [card, held] = [cardOf(page, other), gate()];
  await press(card, 'Edit…');
  await page.keyboard.press('Escape');
  await hasFocus(buttonOf(card, 'Edit…'));

  await page.route('**/decide', (route) => held.opened.then(() => route.continue()));
  await press(cardOf(page, slow), 'Approve');
  await press(card, 'Deny…');
  await page.keyboard.type('Wron');
  held.open();
  await sees(page, 'The call ran');
  await page.keyboard.type('g sum');
  expect(await card.getByLabel('Reason').inputValue()).toBe('Wrong sum');

  await page.goto(urlOf(other));
  await page.getByLabel('Message').fill('Half a thou');
  await page.getByRole('link', { name: 'Timeline' }).click();
  await page.getByRole('link', { name: 'Conversation' }).click();
  expect(await page.getByLabel('Message').inputValue()).toBe('Half a thou');
  expect(await card.getByLabel('Reason').inputValue()).toBe('Wrong sum');

  // Someone else decides, and so takes the field away in the middle of a word.
  await card.getByLabel('Reason').pressSequentially('!');
  await other.decide({ id: (await pendingOf(other))[0]!.id, approved: false });
  await hasFocus(page.getByRole('region', { name: 'Conversation' }));
  await page.keyboard.type('things');
  expect(page.url()).toBe(urlOf(other));
});

test('a card says why a call is held, and how it ended: settled, expired, interrupted or closed', async () => {
  await world.addWorker(obedient(), { testClock: true });
  const sessions = await Promise.all(['wire {}', 'hurry {}', 'pay {"to":"a"}', 'pay {"to":"b"}'].map(waiting));
  const page = await open((await mount()).url);
  const [held, expired, interrupted, closed] = sessions.map((session) => cardOf(page, session));
  for (const session of sessions) await cardOf(page, session).waitFor();
  await sees(held!, /Why it is held: .*Timed out\./);

  await world.handle(sessions[1]!).executeUpdate(INTERNAL.advance, { args: [{ ms: 7_200_000 }] });
  await sessions[2]!.interrupt({ actor: 'sam' });
  await sessions[3]!.close({ actor: 'eve', reason: 'Fraud' });
  await press(held!, 'It failed…');
  await held!.getByLabel('What happened').fill('The bank has no such wire.');
  await press(held!, 'Record that it failed');
  await sees(held!, /^Settled as failed by olga$/);
  await sees(held!, 'Its result: The bank has no such wire.');
  expect(await held!.innerText()).not.toMatch(/Find out|is held/);
  await sees(expired!, /^Expired: nobody decided in time/);
  await sees(interrupted!, /^Interrupted by sam$/);
  await sees(closed!, /^Session closed by eve: Fraud$/);
  await sees(closed!, 'Not run');
  await expectAccessible(page);
});

test("a delegate's card shows the input as edited, and what came of it", async () => {
  const tools = [toolOf('pay', () => Promise.reject(new Error('No funds.')), { approval: true })];
  const helper = loopOf({ name: 'helper', description: 'Pays.', tools, script: callsThenEchoes({ name: 'pay' }) });
  await world.addWorker(
    loopOf({ delegates: [helper], script: callsThenEchoes({ name: 'helper', arguments: { task: 'Pay.' } }) }),
  );
  const root = await waiting('Go.');
  const card = cardOf(await open((await mount()).url), root);
  await card.waitFor();
  await root.decide({ id: (await pendingOf(root))[0]!.id, approved: true, arguments: { cents: 7 }, actor: 'sam' });
  await sees(card, 'Already handled. Approved with edits by sam');
  await sees(card, 'The call failed. Error: No funds.');
  expect(await card.locator('.code').innerText()).toMatch(/cents\s+7/);
});

test('under drift, an approval says that nothing runs, an adoption says whose it was, and the new request is no second payment', async () => {
  const release = (fee: number) =>
    obedient({ pay: { input: z.object({ to: z.string(), fee: z.number().default(fee) }) } });
  await world.addWorker(release(1));
  const [session] = await Promise.all([waiting('pay {"to":"a"}'), world.session().ask('Hello.')]);
  await world.deploy(release(2));
  const inbox = await open((await mount()).url);
  const cards = cardOf(inbox, session);
  await press(cards, 'Approve');
  await sees(cards, 'nothing will run until its change is adopted');

  /** Once it has the card, this page learns of no change. */
  const stale = await open(`${(await mount(world.sessions, 'sam')).url}#/drift`);
  await sees(stale, /1 other session of agent will block.*“longloop plan” prints/);
  const { fingerprint } = (await session.status()).drift!;
  await stale.route(/\/sessions\?|\/details/, () => undefined);
  await stale.getByLabel('Reason').fill('Mine');
  await world.deploy(release(3));
  await press(stale, 'Adopt for 1 session');
  await sees(stale.getByRole('alert'), 'No worker offers the fingerprint');
  await expectAccessible(stale);

  await world.deploy(release(2));
  await session.adopt({ fingerprint, actor: 'olga', reason: 'Reviewed' });
  await press(stale, 'Adopt for 1 session');
  await sees(stale, 'your reason is not in the log. It was adopted by olga: Reviewed');

  await sees(cards.first(), 'This request no longer counts.');
  await sees(cards.nth(1), 'the same call as an earlier request, and not a second one');
});
