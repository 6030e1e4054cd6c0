import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { setUp } from '../files/scene.js';
import { pdfPart, pngOf } from '../files/support.js';
import { serve } from '../http/serve.js';
import { eventually, useWorld } from '../support/world.js';
import { expectAccessible, usePages } from './pages.js';

const open = usePages();
const world = useWorld();

test('the console shows a picture, and saves a page or a drawing without running it', async () => {
  const { session, sessions } = await setUp(world);
  const script = '<script>localStorage.ran = 1</script>';
  const typed = (name: string, mimeType: string, bytes: Buffer) => ({ ...pdfPart(name, bytes), mimeType });
  const drawing = `<svg xmlns="http://www.w3.org/2000/svg">${script}</svg>`;
  await session.ask([
    typed('photo.png', 'image/png', pngOf()),
    typed('page.html', 'text/html', Buffer.from(script)),
    typed('logo.svg', 'image/svg+xml', Buffer.from(drawing)),
  ]);
  const { url } = await serve(world, { sessions, console: true, basePath: '/ops' });
  const page = await open(`${url}/ops/console#/session?id=${session.id}`);
  await eventually(() => page.evaluate('document.querySelector("img.attachment")?.naturalWidth === 1'));
  expect(await page.locator('img.attachment').count()).toBe(1);
  await expectAccessible(page);

  for (const [name, text] of [['page.html', script] as const, ['logo.svg', drawing] as const]) {
    const link = page.getByRole('link', { name });
    // Without this attribute the browser goes to the address, as it does from a link in any other page.
    await link.evaluate((element) => element.removeAttribute('download'));
    const [download] = await Promise.all([page.waitForEvent('download'), link.click()]);
    expect([download.suggestedFilename(), readFileSync(await download.path(), 'utf8')]).toEqual([name, text]);
  }
  expect(await page.evaluate('localStorage.ran')).toBeUndefined();
});
