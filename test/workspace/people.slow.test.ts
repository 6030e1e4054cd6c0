import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { runInProcess } from '../cli/in-process.js';
import { serve } from '../http/serve.js';
import { entriesOf, pendingOf, toolOf, useWorld } from '../support/world.js';
import { ask, bash, call, coder, scratch, send, withStore } from './agent.js';

const world = useWorld();

/** A session that has made two changes and asks to push. No worker is left. */
async function waiting(command: string) {
  const { path, options } = withStore(world);
  const setup = ({ dir }: any) => {
    mkdirSync(join(dir, 'src'));
    writeFileSync(join(dir, 'src/a'), 'one\n');
  };
  const push = toolOf('push', () => 'Pushed.', { workspace: 'read', approval: true });
  await world.addWorker(coder({ workspace: { setup }, tools: [push] }), options);
  const session = world.session();
  await ask(session, bash('echo two > src/a'), bash(command));
  await send(session, call('push'));
  const [request] = await pendingOf(session);
  const first = (await entriesOf(session, 'result'))[0]!.offset;
  await world.stopWorkers();
  return { session, store: path, request: request!.id, first };
}

test('the command line shows a diff that a terminal cannot act on, and checks the files out', async () => {
  const { session, store, request, first } = await waiting(
    String.raw`printf '\tx\033[2K\r\n' > $'b\n\033[2J'; printf '\0' > bin; chmod 755 src/a; ln -s $'/x\033c' link`,
  );
  const run = (...args: string[]) =>
    runInProcess([...args, '--address', world.address, '--task-queue', world.taskQueue], { LONGLOOP_FILES: store });
  expect((await run('status', session.id)).stdout).toContain(`longloop diff ${session.id} --request ${request}`);

  const whole = await run('diff', session.id, '--request', request);
  expect(whole.stdout.split('\n')).toEqual(
    expect.arrayContaining([
      String.raw`added "b\n\u001b[2J"`,
      '+\tx\\u001b[2K\\r',
      '(binary, so its content is not shown)',
      String.raw`(link to "/x\u001bc")`,
      '(file with mode 644, now file with mode 755)',
      '+two',
    ]),
  );
  expect(whole.stderr).toContain('1 file is not shown');
  const one = await run('diff', session.id, '--since', `${first}`, '--at', `${first + 1}`);
  expect(one.stdout).toBe('modified src/a\n--- a/src/a\n+++ b/src/a\n@@ -1,1 +1,1 @@\n-one\n+two\n');
  expect(await run('diff', session.id, '--at', `${first}`)).toMatchObject({ code: 0, stderr: 'No changes.\n' });
  expect(JSON.parse((await run('diff', session.id, '--json')).stdout)[0].patch).toContain('+\tx\x1b[2K\r\n');
  expect((await run('diff', session.id, '--request', 'other')).code).toBe(6);
  expect((await run('diff', session.id, '--at', '9999')).code).toBe(2);

  const dir = join(scratch(), 'out');
  expect((await run('checkout', session.id, dir, '--at', `${first}`)).code).toBe(0);
  expect(await run('checkout', session.id, dir)).toMatchObject({ code: 2, stderr: expect.stringMatching(/not empty/) });
  expect(readFileSync(join(dir, 'src/a'), 'utf8')).toBe('one\n');
});

test('HTTP serves files as bytes to save, and bounds every answer', async () => {
  const { session, request, first } = await waiting(
    String.raw`echo '<script>' > $'\xff".html'; truncate -s 33M big; mkdir z; cd z; touch $(seq 1001); seq 300000 > 1`,
  );
  const { url, get } = await serve(world);
  const base = `/sessions/${session.id}`;
  expect((await get(base)).body.pending).toMatchObject([{ hasDiff: true }]);
  const { items } = (await get(`${base}/files`)).body;
  expect(items.map(({ path }: any) => path)).toEqual(['big', 'src', 'z', '\udcff".html']);
  expect((await get(`${base}/files?path=z`)).body).toMatchObject({ total: 1001, next: 1000 });
  expect((await get(`${base}/files?path=z&from=1000`)).body).toEqual({ total: 1001, items: [expect.anything()] });

  const page = await fetch(`${url}${base}/files/content?path=${encodeURIComponent(JSON.stringify(items[3].path))}`);
  expect(await page.text()).toBe('<script>\n');
  expect(Object.fromEntries(page.headers)).toMatchObject({
    'content-type': 'application/octet-stream',
    'content-disposition': 'attachment; filename="__.html"',
    'content-security-policy': "sandbox; default-src 'none'",
    'x-content-type-options': 'nosniff',
  });
  expect(await (await fetch(`${url}${base}/files/content?path=src/a&at=${first}`)).text()).toBe('one\n');
  const refused = ['big', 'src', '../a', '"a'].map((path) => get(`${base}/files/content?path=${path}`));
  expect((await Promise.all(refused)).map(({ status }) => status)).toEqual([413, 400, 404, 400]);

  expect((await get(`${base}/diff?since=${first}&at=${first + 1}`)).body).toMatchObject({
    items: [{ path: 'src/a', patch: expect.stringContaining('-one\n+two') }],
  });
  const { body } = await get(`${base}/requests/${request}/diff`);
  expect(body).toMatchObject({ total: 1005, next: 1000 });
  expect(body.items.find(({ path }: any) => path === 'z/1')).toMatchObject({ omitted: 'too_large' });
  expect((await get(`${base}/requests/${request}/diff?since=0`)).status).toBe(400);
});
