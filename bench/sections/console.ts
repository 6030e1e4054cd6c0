import type { Browser } from 'playwright-core';
import { launchChromium } from '../harness/browser.js';
import { withHttpServer } from '../harness/http-server.js';
import type { Lab } from '../harness/lab.js';
import { LATENCY_HEAD, latencyRow } from '../harness/latency.js';
import { range } from '../harness/lists.js';
import { figure, type Table } from '../harness/table.js';
import { ANSWER } from '../workers/reading.js';
import { longRun } from './long.js';

interface Visit {
  readonly openMs: number;
  readonly statusMs: number;
  /** For each earlier page, from scrolling to the top until it shows. */
  readonly backMs: number[];
}

async function visit(browser: Browser, url: string): Promise<Visit> {
  const page = await browser.newPage();
  const start = performance.now();
  await page.goto(`${url}/console#/session?id=long`);
  await page.getByText(ANSWER).last().waitFor();
  const openMs = performance.now() - start;
  await page.getByText('This session is closed.').waitFor();
  const statusMs = performance.now() - start;

  const backMs: number[] = [];
  const earlier = page.getByRole('button', { name: /^Load earlier/ });
  while (backMs.length < 10 && (await earlier.count()) > 0) {
    const shown = page.getByText(await earlier.innerText(), { exact: true });
    const scrolled = performance.now();
    await page.evaluate("document.querySelector('.scroller').scrollTop = -1e9");
    await shown.waitFor({ state: 'detached' });
    backMs.push(performance.now() - scrolled);
  }
  await page.close();
  return { openMs, statusMs, backMs };
}

export async function consoleSection(lab: Lab): Promise<Table> {
  const browser = await launchChromium();
  const visits: Visit[] = [];
  try {
    const { last } = await longRun(lab);
    await withHttpServer(lab, 'long', async (url) => {
      for (const run of range(lab.size(5, 1))) visits[run] = await visit(browser, url);
    });
    const opens = visits.map(({ openMs }) => openMs);
    const backs = visits.flatMap(({ backMs }) => backMs);
    return {
      title: 'A long session in the console',
      method: `The session of ${figure(last.steps)} steps, in a new Chromium page each time, from navigation until its end shows. No worker runs. The first run meets a new HTTP process.`,
      head: LATENCY_HEAD,
      rows: [
        latencyRow('Open at the end', opens, 2_000),
        latencyRow(
          'Show its status too',
          visits.map(({ statusMs }) => statusMs),
        ),
        ...(backs.length > 0 ? [latencyRow('Scroll back one page', backs)] : []),
      ],
    };
  } finally {
    await browser.close();
  }
}
