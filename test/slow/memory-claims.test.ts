import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { describe, expect } from '@jest/globals';
import { directoryStore, s3Store } from '../../src/files/index.js';
import { SessionClient } from '../../src/index.js';
import { newDirectory } from '../files/support.js';
import { startS3 } from '../support/s3-server.js';
import { concurrentTest, useWorld } from '../support/world.js';

useWorld();

const WORKER = fileURLToPath(new URL('../toolkit/claim-worker.js', import.meta.url));

describe('a hundred sessions claim one key on three workers, of which two are killed and replaced', () => {
  for (const kind of ['a directory', 'S3']) {
    concurrentTest(`one wins, and each is counted once, in ${kind}`, async (world) => {
      const { address, taskQueue } = world;
      const [directory, s3] = [newDirectory(), kind === 'S3' ? await startS3() : undefined];
      if (s3) world.defer(s3.stop);
      const start = (dieAt?: string) => {
        const settings = JSON.stringify({ address, taskQueue, directory, bucket: s3?.bucket, dieAt });
        const child = fork(WORKER, [settings], { execArgv: [], env: { ...process.env, ...s3?.env } });
        world.defer(() => child.kill('SIGKILL'));
        return { ready: once(child, 'message'), exited: once(child, 'exit') };
      };
      const [steady, ...doomed] = [start(), start('after 1'), start('before 6')];
      await Promise.all([steady, ...doomed].map(({ ready }) => ready));
      const signals: unknown[] = [];
      let isOver = false;
      world.defer(() => (isOver = true));
      for (const { exited } of doomed) void exited.then(([, signal]) => isOver || (signals.push(signal), start()));

      const files = s3 ? s3Store({ client: s3.client, bucket: s3.bucket }) : directoryStore(directory);
      const sessions = new SessionClient(world.client, { taskQueue, files, timeoutMs: 120_000 });
      const ids = Array.from({ length: 100 }, (_, index) => `${taskQueue}-${index}`);
      const replies = await Promise.all(ids.map((id) => sessions.session(id, { loop: 'agent' }).ask('Claim it')));
      const results = replies.map(({ text }) => JSON.parse(text));

      expect(signals).toEqual(['SIGKILL', 'SIGKILL']);
      const [claims, invoice] = await sessions.memory('acme').list();
      expect(ids.filter((id, index) => results[index].owner === id)).toEqual([invoice!.writtenBy.session]);
      expect(new Set(results.map(({ owner }) => owner))).toEqual(new Set([invoice!.value]));
      expect([claims!.value, new Set(results.map(({ place }) => place)).size]).toEqual([100, 100]);
    });
  }
});
