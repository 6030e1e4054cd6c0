import { mkdtemp, readFile, realpath, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { isToolContent } from '../../src/definition/tools/tool-content.js';
import { mcpServer } from '../../src/mcp/index.js';
import { binding, call, failure, loop, names } from '../definition/fixtures.js';
import { filesystemServer } from '../support/mcp.js';
import { afterwards, buildWith, run, start } from './fixtures.js';

const script = fileURLToPath(new URL('stdio-server.mjs', import.meta.url));
const scripted = (options = {}) => mcpServer({ name: 'own', command: process.execPath, args: [script], ...options });

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

test('the filesystem server reads, writes, returns images and reports errors', async () => {
  const folder = await realpath(await mkdtemp(join(tmpdir(), 'longloop-mcp-')));
  afterwards(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, 'dot.png'), 'PNG');
  const allow = ['write_file', 'read_text_file', 'read_media_file'];
  const offer = await start([mcpServer(filesystemServer(folder)).tools({ allow, prefix: 'fs_', trustHints: true })]);
  expect(offer.pin.foundTools).toMatchObject([
    { name: 'fs_read_media_file' },
    { name: 'fs_read_text_file', approval: 'never', retry: 'idempotent', modes: [null] },
    { name: 'fs_write_file', approval: 'always' },
  ]);

  const path = join(folder, 'note.txt');
  await run(offer, 'fs_write_file', { path, content: 'héllo' });
  expect(await readFile(path, 'utf8')).toBe('héllo');
  expect(await run(offer, 'fs_read_text_file', { path })).toBe('héllo');
  const image = await run(offer, 'fs_read_media_file', { path: join(folder, 'dot.png') });
  expect(isToolContent(image) && image.parts).toContainEqual({
    type: 'inlineImage',
    mimeType: 'image/png',
    data: 'UE5H',
  });
  expect(await failure(() => run(offer, 'fs_read_text_file', { path: join(folder, 'no') }))).toMatch(
    /^Error: .*ENOENT/,
  );
  expect(await failure(() => run(offer, 'fs_write_file', { path }))).toContain("required property 'content'");
});

test('a server gets only the environment that it was given', async () => {
  const offer = await start([scripted({ env: { TOKEN: 'given', UNSET: undefined } }).tools()]);
  const { env } = JSON.parse(await run(offer, 'about'));
  // macOS adds a variable of its own to every process.
  expect({ ...env, __CF_USER_TEXT_ENCODING: undefined }).toEqual({ TOKEN: 'given' });
});

test('one process serves every user of a server, and ends with the last', async () => {
  const server = scripted();
  const builds = [buildWith([server.tools()]), buildWith([server.tools({ allow: ['about'] })])];
  const offers = await Promise.all(builds.map((build) => build.start('support', undefined)));
  const bound = await loop({ tools: [server.tools()] }).bind(binding);
  const { pid } = JSON.parse((await bound.tool('about')!.run({}, call)) as string);
  expect(names(offers[1]!.resolve(null).tools)).toEqual(['about']);

  await Promise.all([bound.dispose(), builds[0]!.close(), builds[0]!.close()]);
  expect(JSON.parse(await run(offers[1]!, 'about')).pid).toBe(pid);
  await builds[1]!.close();
  expect(isRunning(pid)).toBe(false);
  expect(await failure(() => run(offers[1]!, 'about'))).toContain('the worker has shut down');
});

test('a crash during a call is an unknown outcome, and the next call gets a new process', async () => {
  const offer = await start([scripted().tools()]);
  const first = JSON.parse(await run(offer, 'about')).pid;
  expect(await failure(() => run(offer, 'crash'))).toMatch(/^UnknownOutcomeError: .*"own"/);
  expect(JSON.parse(await run(offer, 'about')).pid).not.toBe(first);
});

test.each([
  [{ command: join(tmpdir(), 'longloop-no-such-command'), args: ['--key=hunter22'] }, 'ENOENT'],
  [{ args: ['-e', 'process.exit(3)'] }, 'the connection closed'],
  [{ args: ['-e', 'process.stdin.resume()'], connectTimeout: 300 }, 'did not answer in time'],
])('a server that will not start gets a clear error (%#)', async (options, reason) => {
  const text = await failure(() => start([scripted(options).tools()]));
  expect(text).toMatch(/^tools_unavailable: The MCP server "own" is unavailable/);
  expect(text).toContain(reason);
  expect(text).not.toContain('hunter22');
});
