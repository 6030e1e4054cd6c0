import { expect, test } from '@jest/globals';
import { serve } from '../http/serve.js';
import { gate, pendingOf, toolOf, useWorld } from '../support/world.js';
import { ask, bash, call, coder, send, withStore } from '../workspace/agent.js';
import { expectAccessible, press, sees, usePages } from './pages.js';
import { cardOf } from './scene.js';

const open = usePages();
const world = useWorld();

const NAME = '<img src=x onerror="localStorage.ran=1">.html';
const CONTENT = '<script>localStorage.ran = 1</script>';

test("the console shows a request's diff, what each call changed and the files, all as text", async () => {
  const push = toolOf('push', () => 'Pushed.', { workspace: 'read', approval: true });
  await world.addWorker(coder({ tools: [push] }), withStore(world).options);
  const session = world.session();
  const write = call('write_file', { path: `site/${NAME}`, content: `${CONTENT}\n\tadmin\u202e\n` });
  await ask(session, write, bash(String.raw`printf '\0' > $'logo\xff'`));
  await send(session, call('push'));
  await pendingOf(session);
  let [loaded, mayLoad] = [gate(), false];
  const authorize = async ({ url }: Request) =>
    url.includes('/requests/') ? (await loaded.opened, mayLoad && {}) : {};
  const { url } = await serve(world, { console: true, authorize });

  const page = await open(`${url}/console`);
  const approve = page.getByRole('button', { name: 'Approve', exact: true });
  async function expectStillUntil(text: string) {
    await sees(page, 'Loading the diff…');
    const place = await approve.boundingBox();
    expect(await approve.getAttribute('disabled')).toBe('');
    loaded.open();
    await sees(page, text);
    expect(await approve.boundingBox()).toEqual(place);
    await expectAccessible(page);
    expect(await approve.getAttribute('disabled')).toBe(mayLoad ? null : '');
  }
  await expectStillUntil('The diff could not be loaded');
  [loaded, mayLoad] = [gate(), true];
  await page.getByRole('link', { name: session.id }).click();
  await sees(page, 'Conversation');
  await expectStillUntil('Incomplete: 1 of 3 changes not shown');
  for (const text of [NAME, `+${CONTENT}`, 'U+202E', 'binary, so']) await sees(page.locator('.request .diff'), text);

  const written = page.locator('.call').first();
  await written.getByText('Changed files').click();
  await sees(written, '2 changes');
  await sees(written, `+${CONTENT}`);
  await press(page, 'Approve');
  await sees(page, 'Pushed.');

  await page.getByRole('link', { name: 'Files' }).click();
  await page.getByRole('link', { name: 'logo' }).waitFor();
  await expectAccessible(page);
  await page.getByRole('link', { name: 'logo' }).click();
  await sees(page, 'This file is not text.');
  await page.goBack();
  await page.getByRole('link', { name: 'site/' }).click();
  await page.getByRole('link', { name: NAME }).click();
  await page.reload();
  await sees(page, CONTENT);
  const link = page.getByRole('link', { name: 'Download' });
  // Without this attribute the browser goes to the address, as it does from a link in any other page.
  await link.evaluate((element) => element.removeAttribute('download'));
  await Promise.all([page.waitForEvent('download'), link.click()]);
  await ask(session, call('write_file', { path: `site/${NAME}`, content: 'Rewritten.' }));
  await sees(page, 'Rewritten.');
  expect(await page.evaluate('[localStorage.ran, document.images.length]')).toEqual([undefined, 0]);
});

test("after a commit, a diff counts git's own data apart, and still shows a hook or says that it cannot", async () => {
  const push = toolOf('push', () => 'Pushed.', { workspace: 'read', approval: true });
  await world.addWorker(coder({ tools: [push] }), withStore(world).options);
  const commit =
    'git init -q --template= && echo 1 > a && git add a && git -c user.name=n -c user.email=e commit -qm One';
  const sessions = [world.session(), world.session()];
  for (const [index, hook] of ['echo hooked', String.raw`\0`].entries()) {
    await send(
      sessions[index]!,
      bash(`${commit} && mkdir .git/hooks && printf '${hook}' > .git/hooks/pre-push`),
      call('push'),
    );
  }
  const page = await open(`${(await serve(world, { console: true })).url}/console`);
  const [plain, binary] = sessions.map((session) => cardOf(page, session));
  for (const text of [/^1 change, and \d+ in \.git$/, 'a commit may hold other content', '+echo hooked'])
    await sees(plain!, text);
  await sees(binary!, /^Incomplete: 1 of/);
});
