import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { runInProcess } from '../cli/in-process.js';
import { useWorld } from '../support/world.js';
import { setUp } from './scene.js';
import { newDirectory, pdfOf } from './support.js';

const world = useWorld();

test('the CLI attaches, lists, saves and erases a file, with the store that a flag or a variable names', async () => {
  const { session, directory } = await setUp(world);
  const run = (args: string[], env: NodeJS.ProcessEnv = { LONGLOOP_FILES: directory }) =>
    runInProcess([...args, '--address', world.address, '--task-queue', world.taskQueue], env);
  const [given, saved] = ['Invoice 7.pdf', 'copy.pdf'].map((name) => join(newDirectory(), name)) as [string, string];
  const send = ['send', session.id, 'File this', '--loop', 'agent', '--attach', given];
  expect(await run(send)).toMatchObject({ code: 2, stderr: expect.stringContaining('Cannot attach') });
  writeFileSync(given, pdfOf(1));
  expect(await run(send)).toMatchObject({ code: 0, stdout: 'Noted.\n' });

  const [, id] = /^(\w+) +Invoice 7.pdf +application\/pdf +\d+ bytes\n$/.exec(
    (await run(['attachments', session.id])).stdout,
  )!;
  expect((await run(['show', session.id])).stdout).toContain(`Attachment ${id}: "Invoice 7.pdf"`);
  const save = ['save', session.id, id!, saved];
  expect(await run(save, {})).toMatchObject({ code: 2, stderr: expect.stringContaining('--files') });
  expect((await run([...save, '--files', 'gs://bucket'])).code).toBe(2);
  for (const path of [newDirectory(), join(saved, 'below')])
    expect(await run(save.with(3, path))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`write ${path} (`),
    });
  expect(existsSync(saved)).toBe(false);
  expect((await run([...save, '--files', directory], {})).code).toBe(0);
  expect(readFileSync(saved)).toEqual(readFileSync(given));

  expect((await run(['erase', session.id, '--attachment', id!])).code).toBe(0);
  expect((await run(save)).code).toBe(6);
  expect(JSON.parse((await run(['sweep', '--json'])).stdout)).toEqual({ sessions: 0, objects: 0, skipped: 0 });
});
