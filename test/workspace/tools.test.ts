import { execFileSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { unconfined, virtualShell, workspaceTools, type Workspace } from '../../src/workspace/index.js';
import { bash } from '../../src/workspace/tools/bash.js';
import { editFile } from '../../src/workspace/tools/edit-file.js';
import { readFile } from '../../src/workspace/tools/read-file.js';
import { searchFiles } from '../../src/workspace/tools/search-files.js';
import { NEVER, put, scratch, sessionFiles } from './support.js';

test('no path or link leads a file tool out of the folder', async () => {
  const outside = scratch();
  put(outside, { secret: 'hidden' });
  const links = { out: outside, file: join(outside, 'secret'), fresh: join(outside, 'new'), up: '..', loop: 'loop' };
  const files = await sessionFiles(
    (dir) => {
      put(dir, { 'src/a': 'inside' });
      for (const [name, to] of Object.entries({ ...links, near: 'src', rooted: '/workspace/src/a' }))
        symlinkSync(to, join(dir, name));
    },
    { sandbox: virtualShell() },
  );
  await files.write(async (workspace) => {
    for (const path of [
      'out/secret',
      'file',
      'fresh',
      'up/x',
      '../x',
      'src/../../x',
      join(outside, 'secret'),
      '/workspace2/x',
    ]) {
      await expect(workspace.read(path)).rejects.toThrow('outside the workspace');
      await expect(workspace.write(path, 'x')).rejects.toThrow('outside the workspace');
    }
    await expect(workspace.list('out')).rejects.toThrow('outside the workspace');
    await expect(workspace.read('loop')).rejects.toThrow('circle');
    expect(await searchFiles({ pattern: 'hidden' }, workspace)).toBe('No line matches.');
    for (const path of ['near/a', 'rooted', '/workspace/src/a'])
      expect(String(await workspace.read(path))).toBe('inside');

    execFileSync('mkfifo', [join(workspace.dir, 'pipe')]);
    await expect(workspace.read('pipe')).rejects.toThrow('pipe is not a regular file.');
    await expect(workspace.write('pipe', 'x')).rejects.toThrow('pipe is not a regular file.');
  });
  expect([readdirSync(outside), readFileSync(join(outside, 'secret'), 'utf8')]).toEqual([['secret'], 'hidden']);
});

test('a workspace cannot be used after its call, and what it left running is killed', async () => {
  const files = await sessionFiles(() => undefined);
  const { value } = await files.write((workspace) => ({
    workspace,
    running: workspace.exec(['sleep', '600']).catch(String),
  }));
  expect(await value.running).toMatch('The call has ended');
  await expect(value.workspace.write('a', '')).rejects.toThrow('The call has ended');
});

test('read_file numbers lines, pages, lists folders and shows images', async () => {
  const png = readFileSync('docs/images/web-ui.png');
  const long = Array.from({ length: 2_500 }, (_, n) => `l${n + 1}`).join('\n');
  const files = await sessionFiles((dir) =>
    put(dir, { 'd/a': '\uFEFFone\r\ntwo\r\n', long, shot: png, bin: new Uint8Array(9), wide: 'x'.repeat(9_000) }),
  );
  await files.read(async (workspace) => {
    const read = (path: string, more = {}) => readFile({ path, ...more }, workspace);
    expect(await read('d/a')).toBe('1\tone\n2\ttwo');
    expect(await read('long', { offset: 9, limit: 2 })).toBe(
      '9\tl9\n10\tl10\n[Lines 9 to 10 of 2500. Read on with offset 11.]',
    );
    expect(await read('long')).toMatch(/Read on with offset 2001\.\]$/);
    expect(await read('wide')).toMatch(/x \[… 7000 more characters\]$/);
    expect(await read('.')).toBe('bin\nd/\nlong\nshot\nwide');
    expect(await read('shot')).toMatchObject({ parts: [{}, { mimeType: 'image/png', data: png.toString('base64') }] });
    await expect(read('bin')).rejects.toThrow('binary file of 9 bytes');
    await expect(read('d/b')).rejects.toThrow('d/b does not exist.');
    await expect(read('d/a', { offset: 3 })).rejects.toThrow('only 2 lines');
  });
});

test.each([
  ['a\r\nb\r\nc\r\n', { old: 'a\nb', new: 'x\ny\nz' }, 'x\r\ny\r\nz\r\nc\r\n'],
  ['a\r\nb\nc', { old: 'b', new: '$&\r\n$1' }, 'a\r\n$&\n$1\nc'],
  ['a\r\nb\r\n', { old: '\nb', new: '' }, 'a\r\n'],
  ['\xef\xbb\xbfa \xe9 a', { old: 'a', new: 'é', all: true }, '\xef\xbb\xbf\xc3\xa9 \xe9 \xc3\xa9'],
  ['a\nb\na\n', { old: 'a', new: 'x' }, /2 times, at lines 1, 3, so nothing was changed/],
  ['aaa', { old: 'aa', new: 'x' }, /2 times/],
  ['\tif (a)\n', { old: '  if (a)', new: 'x' }, /not in f.*other spaces/],
])('edit_file on %j with %j', async (before, edit, after) => {
  const files = await sessionFiles((dir) => put(dir, { f: Buffer.from(before, 'latin1') }));
  const { value } = await files.write((workspace) => editFile({ path: 'f', ...edit }, workspace).catch(String));
  if (typeof after !== 'string') expect(value).toMatch(after);
  expect((await (await files.tree()).read('f')).toString('latin1')).toBe(typeof after === 'string' ? after : before);
});

test('search_files finds lines, keeps to its limits, and stops a pattern that would never end', async () => {
  const files = await sessionFiles((dir) =>
    put(dir, {
      'src/a.ts': 'x\r\nFind 1\r\n',
      'b.md': 'find 2',
      'node_modules/c': 'find 3',
      many: 'm\n'.repeat(500),
      slow: `${'a'.repeat(60)}!`,
    }),
  );
  await files.read(async (workspace) => {
    const search = (pattern: string, more = {}) => searchFiles({ pattern, ...more }, workspace);
    expect(await search('find \\d$', { ignoreCase: true })).toBe('b.md:1:find 2\nsrc/a.ts:2:Find 1');
    expect(await search('ind', { glob: '*.ts' })).toBe('src/a.ts:2:Find 1');
    expect(await search('ind', { path: 'node_modules' })).toBe('node_modules/c:1:find 3');
    expect(await search('m', { path: 'many' })).toMatch(/many:200:m\n\[There are more/);
    await expect(search('(')).rejects.toThrow('Invalid regular expression');
    await expect(search('^(a+)+$')).rejects.toThrow('takes too long');
  });
});

test('search_files owns up to a closed folder, and edit_file refuses a file that would fill the memory', async () => {
  const files = await sessionFiles((dir) => {
    put(dir, { 'shut/a.ts': 'find', large: ','.repeat(9 * 1024 ** 2) });
    chmodSync(join(dir, 'shut'), 0);
  });
  await files.write(async (workspace) => {
    expect(await searchFiles({ pattern: 'find', glob: '*.ts' }, workspace)).toMatch('Not searched: 1 path');
    await expect(editFile({ path: 'large', old: ',', new: ';', all: true }, workspace)).rejects.toThrow('such as sed');
  });
});

test('bash says when it killed a command', async () => {
  const files = await sessionFiles(() => undefined);
  const { value } = await files.write((workspace) => bash({ command: 'sleep 600', timeout: 0.05 }, workspace, 600_000));
  expect(value).toMatch(/killed after 0.05 s.*up to 540 s/);
});

test('attachments can be read beside the workspace, under safe names, for as long as they are listed', async () => {
  const files = await sessionFiles(() => undefined, { sandbox: virtualShell() });
  const attached = (id: string, name: string) => ({ id, name, size: 2, read: async () => Buffer.from(id) });
  const using = <T>(listed: ReturnType<typeof attached>[], work: (workspace: Workspace) => Promise<T>) => {
    const attachments = { session: 's', list: async () => listed };
    const claim = { ...files.owner, snapshot: files.snapshot, access: 'write', signal: NEVER, attachments } as const;
    return files.home.use(claim, ({ workspace }) => work(workspace));
  };
  await using([attached('a1', '../my sales.csv'), attached('a2', '')], async (workspace) => {
    const { stdout } = await workspace.exec(['cat', '/attachments/a1/_._my_sales.csv', '/attachments/a2/file']);
    expect(String(stdout)).toBe('a1a2');
    await expect(workspace.write('/attachments/a2/file', '')).rejects.toThrow('can only be read');
  });
  const left = await using([attached('a2', '')], (workspace) => workspace.list('/attachments'));
  expect(left.map(({ path }) => path)).toEqual(['/attachments/a2', '/attachments/a2/file']);
});

test('the tools that can read attachments tell the model where they are', () => {
  const telling = (sandbox: any) =>
    workspaceTools()
      .inSandbox(sandbox)
      .runnables.flatMap(({ name, description }) => (description.includes('/attachments/<id>') ? name : []));
  expect([telling(virtualShell()), telling(unconfined())]).toEqual([['bash', 'read_file'], ['read_file']]);
});
