import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { expectAccessible, PHONE, press, sees, usePages } from './pages.js';

const open = usePages();
let url: string;
let stop: () => Promise<unknown>;

beforeAll(async () => {
  const args = ['--import', 'tsx', 'examples/demo/main.ts', '--console'];
  const demo = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const ended = once(demo, 'close');
  stop = () => (demo.kill('SIGINT'), ended);
  for await (const line of createInterface(demo.stdout)) {
    if (line.startsWith('Console')) return void (url = line.split(/ +/)[1]!);
  }
  throw new Error('The demo ended before it printed an address.');
});
afterAll(() => stop());

/** Each view's address, and something that shows once it has loaded. */
const VIEWS = {
  inbox: 'Stop, it is fraud.',
  sessions: 'failed: provider error',
  drift: 'Never waive a fee.',
  'session?id=ticket-101': 'not read yet',
  'session?id=ticket-107': 'Heating element',
  'session?id=ticket-105': 'For the event supplier-42',
  'session?id=ticket-101&tab=timeline': 'Please refund order 42.',
};

test.each([
  ['light', { colorScheme: 'light' }],
  ['dark', { colorScheme: 'dark' }],
  ['on a phone', PHONE],
] as const)('every view is accessible, %s', async (_, options) => {
  const page = await open(url, options);
  for (const [view, text] of Object.entries(VIEWS)) {
    await page.goto(`${url}#/${view}`);
    await page.getByText(text).first().waitFor({ state: 'attached' });
    await expectAccessible(page);
  }
});

test('the list has sessions in every state, and its filters survive a reload', async () => {
  const page = await open(`${url}#/sessions`);
  const ids = page.locator('tbody th');
  await sees(page, '12 sessions');
  const states = new Set(await page.locator('.badge.state').allInnerTexts());
  expect([...states].sort()).toEqual(['blocked', 'closed', 'idle', 'running', 'waiting']);
  expect(await page.getByRole('row', { name: /^ticket-108/ }).innerText()).toMatch(/\$0\.00\d\d/);

  await page.getByLabel('State').selectOption('waiting');
  await sees(page, '4 sessions');
  await page.getByRole('link', { name: 'vip' }).click();
  await page.reload();
  await sees(page, /^1 session$/);
  expect(await ids.allInnerTexts()).toEqual(['ticket-101']);

  await page.getByRole('link', { name: 'Clear' }).click();
  await sees(page, '12 sessions');
  await page.getByLabel('Last reply').selectOption('failed');
  await sees(page, /^1 session$/);
  expect(await ids.allInnerTexts()).toEqual(['ticket-106']);
  await page.getByLabel('Loop').fill('billing');
  await page.keyboard.press('Enter');
  await sees(page, 'No session matches');
});

test('a session shows its calls, checks, state, delegate and timeline', async () => {
  const page = await open(`${url}#/session?id=ticket-107`, { viewport: { width: 1280, height: 600 } });
  await sees(page, 'The check no_cards replaced the result');
  await sees(page.getByRole('complementary'), 'refunded');
  const call = page.locator('.call', { hasText: 'look_up_order' }).last();
  const summary = call.locator('summary');
  await summary.scrollIntoViewIfNeeded();
  const before = await summary.boundingBox();
  await summary.click();
  await sees(call, '•••• 4242');
  expect((await summary.boundingBox())!.y).toBeCloseTo(before!.y, -1);

  await page.getByRole('link', { name: 'Timeline' }).click();
  await page.reload();
  expect(await page.locator('.totals').innerText()).toMatch(/Model\s+[\d.]+ s \$0\.0\d+\s+Tools\s+≤ [\d.]+ m?s/);
  await page.getByRole('link', { name: 'Conversation' }).click();
  await page.getByRole('link', { name: "Open the delegate's session" }).click();
  await sees(page, 'Started on warranty');
});

test('the keyboard alone reaches a request and denies it', async () => {
  const page = await open(`${url}#/sessions`);
  await sees(page, '12 sessions');
  await page.keyboard.type('gi');
  await sees(page, 'Stop, it is fraud.');
  // The buttons come once the page knows what its user may do.
  await page.getByRole('article').first().getByRole('button', { name: 'Deny…' }).waitFor();
  for (const key of ['j', 'Tab', 'Tab', 'Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
  await page.getByLabel('Reason').waitFor();
  await page.keyboard.type('It is fraud\n');
  await sees(page, 'Denied by operator: It is fraud');
});

test('drift shows what changed, and one reason adopts it for the group', async () => {
  const page = await open(`${url}#/drift`);
  expect(await page.getByRole('row', { name: /model-a/ }).innerText()).toMatch(/model-a\s+model-b/);
  const expectWordDiff = async () => {
    await page.locator('del').waitFor();
    expect(await page.locator('del').allInnerTexts()).toEqual(['7']);
    expect((await page.locator('ins').allInnerTexts()).join('|')).toBe('30| Never waive a fee.');
  };
  await expectWordDiff();
  await page.getByLabel('Reason').fill('Reviewed');
  await press(page, 'Adopt for 3 sessions');
  await sees(page, '3 sessions of billing adopted the change.');
  await sees(page, 'No session is blocked');
  await page.goto(`${url}#/session?id=invoice-2`);
  await page.getByText('Change adopted by operator: Reviewed').click();
  await expectWordDiff();
});
