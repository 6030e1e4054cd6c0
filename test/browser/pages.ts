import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import axe from 'axe-core';
import type { Browser, BrowserContextOptions, Locator, Page } from 'playwright-core';
import { launchChromium } from '../../bench/harness/browser.js';
import { launchFirefox } from './firefox.js';

export const PHONE = { viewport: { width: 375, height: 700 }, hasTouch: true };

/** Opens pages in one browser. A test fails if its page throws, breaks its security policy or asks another origin for anything. */
export function usePages() {
  let browser: Browser;
  const faults: string[] = [];
  beforeAll(
    async () => void (browser = await (process.env.TEST_BROWSER === 'firefox' ? launchFirefox() : launchChromium())),
  );
  afterEach(async () => {
    await Promise.all(browser.contexts().map((context) => context.close()));
    expect(faults.splice(0)).toEqual([]);
  });
  afterAll(() => browser.close());

  return async function open(url: string, options: BrowserContextOptions = {}): Promise<Page> {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(45_000);
    page.on('pageerror', (error) => faults.push(String(error)));
    page.on('console', (message) => /Content Security|Trusted/i.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => request.url().startsWith(new URL(url).origin) || faults.push(request.url()));
    await page.addInitScript("addEventListener('click', (event) => (window.wasRefused = event.defaultPrevented))");
    await page.goto(url);
    return page;
  };
}

export function sees(within: Page | Locator, text: string | RegExp): Promise<void> {
  return within.getByText(text).first().waitFor();
}

/** Clicks again if the console refused the click, as it does when the page has just changed. */
export async function press(within: Page | Locator, name: string): Promise<void> {
  const button = within.getByRole('button', { name, exact: true });
  do await button.click();
  while (
    await button
      .page()
      .evaluate('window.wasRefused')
      .catch(() => false)
  );
}

export async function expectAccessible(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>('axe.run({ resultTypes: ["violations"] })');
  const found = violations.flatMap(({ id, nodes }) =>
    nodes.map(({ html }) => `${page.url().split('#')[1]} ${id}: ${html}`),
  );
  expect(found).toEqual([]);
  expect(await page.evaluate('document.documentElement.scrollWidth <= innerWidth')).toBe(true);
}
