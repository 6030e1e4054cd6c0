import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { SnapshotStore } from '../../src/workspace/snapshots/store.js';
import { until } from '../server/probes.js';
import { NEVER, openFolders, picture, put, scratch, sessionFiles } from './support.js';

const sh = (cwd: string, script: string) => execFileSync('sh', ['-c', script], { cwd });
const sizeOf = (stored: Map<string, Uint8Array>) => [...stored.values()].reduce((sum, { length }) => sum + length, 0);

function oddTree(dir: string): void {
  put(dir, {
    'nested/.git/HEAD': 'ref: refs/heads/main\n',
    'two\nlines': 'a',
    Case: 'upper',
    case: 'lower',
    'é/日本語 😀': 'b',
    '__proto__/x': 'c',
    empty: '',
    large: randomBytes(5_500_000),
    'shut/in/file': 'd',
    'read-only/file': 'e',
  });
  fs.writeFileSync(Buffer.concat([Buffer.from(`${dir}/bytes-`), Buffer.from([0xff, 0xc3])]), 'f');
  sh(dir, 'mkdir -p no/files; ln -s nowhere dangling; ln -s /no/such/place absolute; ln -s .. no/parent');
  sh(dir, 'echo g > secret; chmod 600 secret; echo h > run; chmod 755 run; echo i > unreadable; chmod 0 unreadable');
  sh(dir, 'chmod 555 read-only; chmod 0 shut');
}

test('an odd tree is restored exactly on another worker, and by a checkout', async () => {
  let original = {};
  const files = await sessionFiles((dir) => {
    oddTree(dir);
    original = picture(dir);
  });
  expect(await files.picture()).toEqual(original);
  expect(await files.picture(await openFolders())).toEqual(original);

  const tree = await files.tree();
  const out = join(scratch(), 'out');
  expect(await tree.checkout(out)).toEqual({ skipped: [] });
  expect(picture(out)).toEqual(original);
  await expect(tree.checkout(out)).rejects.toThrow('is not empty');
  sh(out, 'chmod -R u+rwx .');

  const { path } = (await tree.list()).find((one) => one.path.startsWith('bytes-'))!;
  const texts = await Promise.all(
    [path, 'é/日本語 😀', 'unreadable', 'shut/in/file'].map(async (one) => String(await tree.read(one))),
  );
  expect(texts).toEqual(['f', 'b', 'i\n', 'd']);
  await expect(tree.read('absolute')).rejects.toThrow('is a link to /no/such/place');
  await expect(tree.read('../x')).rejects.toMatchObject({ code: 'not_found' });
});

test('a listing never leaves out what is in a closed folder', async () => {
  const files = await sessionFiles((dir) => (put(dir, { 'shut/file': '' }), sh(dir, 'chmod 0 shut')));
  await expect(files.read((workspace) => workspace.list())).rejects.toThrow('shut is a folder whose mode forbids');
  expect(await files.read((workspace) => workspace.list('.', { recursive: false }))).toHaveLength(1);
});

test('a pipe is named as not kept, and is gone on this worker too', async () => {
  const files = await sessionFiles(() => undefined);
  expect((await files.write(({ dir }) => sh(dir, 'mkfifo "a pipe"'))).unkept).toEqual(['a pipe']);
  expect(await files.picture()).toEqual({});
});

test('a hard link to a file outside becomes a copy', async () => {
  const outside = join(scratch(), 'original');
  fs.writeFileSync(outside, 'as it was');
  const files = await sessionFiles((dir) => fs.linkSync(outside, join(dir, 'linked')));
  await files.write((workspace) => workspace.write('linked', 'changed'));
  expect(fs.readFileSync(outside, 'utf8')).toBe('as it was');
});

test('a rewrite with the same size and time is seen, however soon it comes', async () => {
  const files = await sessionFiles(() => undefined);
  for (let round = 100; round < 160; round += 1) {
    await files.write(({ dir }) => {
      put(dir, { a: String(round) });
      fs.utimesSync(join(dir, 'a'), 1_000, 1_000);
    });
    expect(String(await (await files.tree()).read('a'))).toBe(String(round));
  }
});

test('a small edit is one small object, a move stores no content, and no change stores nothing', async () => {
  const many = Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`lib/${n}`, randomBytes(10_000)]));
  const files = await sessionFiles((dir) => put(dir, many));
  const [count, bytes] = [files.stored.size, sizeOf(files.stored)];
  expect((await files.write(({ dir }) => dir)).snapshot).toBe(files.first.snapshot);
  await files.write((workspace) => workspace.write('a', 'one line\n'));
  expect(files.stored.size).toBe(count + 1);
  expect(sizeOf(files.stored) - bytes).toBeLessThan(500);
  await files.write(({ dir }) => sh(dir, 'mv lib moved'));
  expect(sizeOf(files.stored) - bytes).toBeLessThan(30_000);
});

test('a restore after 300 commits reads few objects', async () => {
  const files = await sessionFiles(() => undefined);
  for (let n = 0; n < 300; n += 1) await files.write((workspace) => workspace.write(`${n % 7}/${n}`, `text ${n}`));
  files.gets.length = 0;
  expect(await files.picture(await openFolders())).toEqual(await files.picture());
  expect(files.gets.length).toBeLessThan(20);
});

test('whatever calls do, commit or lose, each worker has the files of the last commit', async () => {
  const path = fc.constantFrom('a', 'b', 'a/x', 'a/y', 'b/x', 'a/x/z');
  const step = fc.oneof(
    fc.tuple(path, fc.nat(3)).map(([to, n]) => `echo ${n} > ${to}`),
    path.map((to) => `mkdir -p ${to}`),
    path.map((to) => `rm -rf ${to}`),
    fc.tuple(path, path).map(([from, to]) => `mv ${from} ${to}`),
    fc
      .tuple(path, fc.constantFrom('ln -s x', 'ln b', 'chmod 700', 'chmod 555'))
      .map(([to, command]) => `${command} ${to}`),
  );
  const call = fc.record({ steps: fc.array(step, { maxLength: 5 }), worker: fc.nat(1), isLost: fc.boolean() });
  const workers = [await openFolders(), await openFolders()];
  const run = fc.asyncProperty(fc.array(call, { minLength: 20, maxLength: 40 }), async (calls) => {
    const files = await sessionFiles(() => undefined, {}, workers[0]);
    let expected = {};
    for (const { steps, worker, isLost } of calls) {
      const before = files.snapshot;
      const { value } = await files.write(({ dir }) => {
        expect(picture(dir)).toEqual(expected);
        sh(dir, `exec 2>/dev/null; ${steps.join('\n')}\ntrue`);
        return picture(dir);
      }, workers[worker]);
      if (isLost) files.snapshot = before;
      else expected = value;
    }
  });
  await fc.assert(run, { numRuns: 8 });
});

test('a call that is cut off is rolled back, and nothing is written through a link that it left', async () => {
  const outside = scratch();
  const files = await sessionFiles((dir) => put(dir, { 'src/a': 'kept', b: 'kept' }));
  const before = await files.picture();
  await files.abandon(({ dir }) =>
    sh(dir, `rm -r src b; ln -s ${outside} src; ln -s ${outside}/b b; mkdir -p new/er; chmod 0 new .`),
  );
  expect(await files.picture()).toEqual(before);
  expect(fs.readdirSync(outside)).toEqual([]);
});

test('a reader that writes leaves no trace', async () => {
  const files = await sessionFiles(() => undefined);
  await expect(files.read((workspace) => workspace.write('a', ''))).rejects.toThrow("without workspace: 'write'");
  await files.read((workspace) => workspace.exec(['touch', 'a']));
  expect(await files.picture()).toEqual({});
});

test('a call that goes on after it was given up cannot disturb its successor', async () => {
  const files = await sessionFiles(() => undefined);
  let [started, wake] = [(_: string) => {}, () => {}];
  const inFolder = new Promise<string>((resolve) => (started = resolve));
  const stale = files.abandon(async ({ dir }) => {
    await new Promise<void>((resolve) => ((wake = resolve), started(dir)));
    put(dir, { stale: '' });
  });
  const staleDir = await inFolder;
  await files.write(async (workspace) => {
    wake();
    await stale;
    await workspace.write('fresh', '');
  });
  expect(Object.keys(await files.picture())).toEqual(['/fresh']);
  await until(() => !fs.existsSync(staleDir));
});

test.each([
  [
    'mkdir out; head -c 30000 /dev/zero > out/big',
    /limit is 20000 bytes\. The largest part is out\/big, with 30000 bytes/,
  ],
  ['mkdir many; cd many; touch $(seq 200)', /limit of 100 files and folders\. At least \d+ are in many/],
  [
    `n=${'d'.repeat(200)}; mkdir $n; for i in $(seq 25); do mkdir t; mv $n t; mv t $n; done`,
    /path is longer than the limit/,
  ],
])('a call that passes a limit is rolled back: %#', async (script, message) => {
  const files = await sessionFiles((dir) => put(dir, { a: 'kept' }), { limits: { bytes: 20_000, files: 100 } });
  const before = await files.picture();
  await expect(files.write(({ dir }) => sh(dir, `echo more >> a; ${script}`))).rejects.toThrow(message);
  expect(await files.picture()).toEqual(before);
});

test('ignored folders are left out, and rebuilt after a restore or a rollback only', async () => {
  let prepared = 0;
  const files = await sessionFiles((dir) => put(dir, { lock: 'v1', 'deps/from-setup': '' }), {
    ignore: ['deps/'],
    prepare: ({ exec }) => exec(['sh', '-c', `mkdir deps; echo ${(prepared += 1)} > deps/built; echo spoiled > lock`]),
  });
  const seen = (on = files.home) => files.read(({ dir }) => String(sh(dir, 'ls deps; cat deps/built lock')), on);
  expect(await seen()).toBe('built\n1\nv1');
  await files.write((workspace) => workspace.write('deps/built', 'edited\n'));
  expect(await seen()).toBe('built\nedited\nv1');
  await files.abandon((workspace) => workspace.write('deps/half', ''));
  expect(await seen()).toBe('built\n2\nv1');
  expect(await seen(await openFolders())).toBe('built\n3\nv1');
  expect((await (await files.tree()).list()).map(({ path }) => path)).toEqual(['lock']);
});

test('a worker that is not root saves and rolls back closed folders, with ignored files in them', () => {
  const script = `const { Folders } = await import('./dist/src/workspace/folders.js');
    const { workspaceFields } = await import('./dist/src/definition/loop/workspace.js');
    const { unconfined } = await import('./dist/src/workspace/sandboxes/unconfined.js');
    const fs = await import('node:fs');
    if (process.getuid() === 0) process.setuid(65534);
    const stored = [];
    const objects = { put: async (bytes) => String(stored.push(bytes) - 1), get: async (name) => stored[name] };
    const owner = { key: 'k', objects, definition: workspaceFields.parse({ sandbox: unconfined(), ignore: ['*.log'] }) };
    const directory = fs.mkdtempSync('/tmp/longloop-test-');
    const [folders, { signal }] = [await Folders.open({ directory }), new AbortController()];
    let { snapshot } = await folders.setUp(owner, signal, () => undefined);
    const call = (command, isKept) =>
      folders.use({ ...owner, snapshot, access: 'write', signal }, async ({ workspace, commit }) => {
        process.stdout.write((await workspace.exec(['sh', '-c', command])).stdout);
        if (isKept) ({ snapshot } = await commit());
      });
    await call('mkdir d; echo kept > d/a; touch d/a.log; chmod 0 d/a d', true);
    await call('touch lost', false);
    await call('ls; ls -ld d | cut -c 1-10; chmod -R 700 d; ls d; cat d/a', false);
    await folders.close();
    fs.rmdirSync(directory);`;
  const output = execFileSync(process.execPath, ['--input-type=module', '-e', script]);
  expect(String(output)).toBe('d\nd---------\na\nkept\n');
});

test('a failed setup leaves nothing, and the cache keeps to its size', async () => {
  const directory = scratch();
  const folders = await openFolders({ directory, cacheBytes: 250_000 });
  const kept = () => fs.readdirSync(join(directory, fs.readdirSync(directory)[0])).filter((name) => name !== 'alive');
  const failing = (dir: string) => (put(dir, { half: '' }), Promise.reject(new Error('no such repository')));
  await expect(sessionFiles(failing, {}, folders)).rejects.toThrow('no such repository');
  await until(() => kept().length === 0);

  const sessions = [];
  for (let n = 0; n < 5; n += 1)
    sessions.push(await sessionFiles((dir) => put(dir, { a: randomBytes(80_000) }), {}, folders));
  await until(() => kept().length === 2);
  expect(await sessions[0].read((workspace) => workspace.read('a'))).toHaveLength(80_000);
});

test('what calls leave in ignored folders counts for the cache, and what passes a limit goes at once', async () => {
  const folders = await openFolders({ cacheBytes: 250_000 });
  const fill = async (name: string) => {
    const files = await sessionFiles(() => undefined, { ignore: ['deps'], limits: { bytes: 1_000 } }, folders);
    const dir = await files.read((workspace) => workspace.dir);
    await files.write((workspace) => workspace.write(name, randomBytes(150_000))).catch(() => undefined);
    return dir;
  };
  const [older, newer, tooLarge] = [await fill('deps/a'), await fill('deps/a'), await fill('a')];
  await until(() => !fs.existsSync(older) && !fs.existsSync(tooLarge));
  expect(fs.existsSync(newer)).toBe(true);
});

test("a worker removes a dead worker's folders when it starts, and no live one's", async () => {
  const directory = scratch();
  const files = await sessionFiles((dir) => put(dir, { a: '' }), {}, await openFolders({ directory }));
  const dead = `const { Folders } = await import('./dist/src/workspace/folders.js');
    await Folders.open({ directory: process.argv[1] }); process.kill(process.pid, 'SIGKILL');`;
  expect(() => execFileSync(process.execPath, ['--input-type=module', '-e', dead, directory])).toThrow();
  expect(fs.readdirSync(directory)).toHaveLength(2);
  await (await openFolders({ directory })).close();
  expect(fs.readdirSync(directory)).toHaveLength(1);
  expect(await files.read((workspace) => workspace.list())).toHaveLength(1);
});

test.each(['workspace/../up', 'workspace/link/through', '/top'])(
  'a snapshot with the path %s is refused',
  async (path) => {
    const { owner, home } = await sessionFiles(() => undefined);
    const folder = { type: 'directory', mode: 0o755 } as const;
    const nodes = [
      ['workspace', folder],
      ['workspace/link', { type: 'link', target: scratch() }],
      [path, folder],
    ] as const;
    const snapshot = await new SnapshotStore(owner.objects).putLayer(0, [], nodes, []);
    await expect(home.use({ ...owner, snapshot, access: 'read', signal: NEVER }, async () => 0)).rejects.toThrow(
      'damaged',
    );
  },
);

test('a diff has patches for text, and lists all else', async () => {
  const files = await sessionFiles((dir) =>
    put(dir, { a: 'one\ntwo\n', gone: 'x', run: '', same: 's', '.git/HEAD': 'a\n' }),
  );
  await files.write(({ dir }) => {
    put(dir, { a: 'one\n2\n', image: new Uint8Array(3), '.git/HEAD': 'b\n', same: 's' });
    sh(dir, 'rm gone; chmod 755 run; ln -s a link');
  });
  const tree = await files.tree();
  expect(await tree.diff()).toMatchObject([
    { path: 'a', change: 'modified', patch: '--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n' },
    {
      path: 'gone',
      change: 'deleted',
      patch: '--- a/gone\n+++ /dev/null\n@@ -1,1 +0,0 @@\n-x\n\\ No newline at end of file\n',
    },
    { path: 'image', change: 'added', omitted: 'binary' },
    { path: 'link', after: { target: 'a' } },
    { path: 'run', after: { mode: 0o755 } },
    { path: '.git/HEAD' },
  ]);
  expect((await tree.diff({ patchBytes: 60 })).filter(({ patch }) => patch).map(({ path }) => path)).toEqual(['a']);
});
