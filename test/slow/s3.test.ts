import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CreateMultipartUploadCommand, ListMultipartUploadsCommand } from '@aws-sdk/client-s3';
import { afterAll, expect, test } from '@jest/globals';
import { StoreError } from '../../src/files/errors.js';
import { s3Store } from '../../src/files/index.js';
import { SessionObjects } from '../../src/files/objects.js';
import { fileStoreSuite } from '../../src/testing/file-store-suite.js';
import { runInProcess } from '../cli/in-process.js';
import { newDirectory, sealingCodec } from '../files/support.js';
import { startS3 } from '../support/s3-server.js';
import { loopOf, useWorld } from '../support/world.js';

const { bucket, client, connect, env, stop } = await startS3();
afterAll(stop);
const world = useWorld();

for (const { name, run } of fileStoreSuite(() => s3Store({ client, bucket, prefix: 'Team A/agents' }))) test(name, run);

test('each prefix is a store of its own, however its slashes are written', async () => {
  const ids = await Promise.all(
    ['a', '/a/', 'ab', undefined].map((prefix) => s3Store({ client, bucket, prefix }).id()),
  );
  expect(ids.map((id) => ids.indexOf(id))).toEqual([0, 0, 2, 3]);
});

test('a writer whose answer was lost still knows that it won', async () => {
  const forgetful = connect();
  let puts = 0;
  const loseFirstAnswer =
    (next: any, { commandName }: any) =>
    async (args: any) => {
      const answer = await next(args);
      if (commandName !== 'PutObjectCommand' || (puts += 1) > 1) return answer;
      throw Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' });
    };
  forgetful.middlewareStack.add(loseFirstAnswer, { step: 'deserialize' });
  expect(await s3Store({ client: forgetful, bucket }).putIfAbsent('claim', Buffer.from('mine'))).toBe(true);
  expect(puts).toBeGreaterThan(0);
  expect(await s3Store({ client, bucket }).putIfAbsent('claim', Buffer.from('mine'))).toBe(false);
  forgetful.destroy();
});

test('deleting a folder ends the uploads that a killed writer left in it', async () => {
  await client.send(new CreateMultipartUploadCommand({ Bucket: bucket, Key: 'left/over' }));
  const uploads = async () =>
    (await client.send(new ListMultipartUploadsCommand({ Bucket: bucket, Prefix: 'left/' }))).Uploads ?? [];
  expect(await uploads()).toHaveLength(1);
  await s3Store({ client, bucket }).delete('left/');
  expect(await uploads()).toHaveLength(0);
});

test("a session's objects read back, and a wrong key or a missing bucket is no loss", async () => {
  const files = s3Store({ client, bucket });
  const owner = {
    session: 's',
    nonce: 'n',
    store: await files.id(),
    namespace: 'default',
    codecs: [sealingCodec('k')],
  };
  const bytes = randomBytes(9_000_000);
  const ref = await new SessionObjects(files, owner).write(bytes);
  const part = await new SessionObjects(files, owner).read(ref, 8_000_000, 8_600_000);
  expect(part.equals(bytes.subarray(8_000_000, 8_600_000))).toBe(true);

  const stranger = connect({ credentials: { accessKeyId: 'test-key', secretAccessKey: 'not-the-secret' } });
  for (const store of [s3Store({ client: stranger, bucket }), s3Store({ client, bucket: 'no-such-bucket' })]) {
    const error = await new SessionObjects(store, owner).read(ref).catch((failure) => failure);
    expect(error).toBeInstanceOf(StoreError);
    expect(error.message).not.toContain('not-the-secret');
  }
  stranger.destroy();
});

test('the command line shares a store on S3 with a worker', async () => {
  const files = s3Store({ client, bucket, prefix: 'cli/files' });
  await world.deploy(loopOf(), { files });
  const { id } = world.session();
  const run = (store: string, ...args: string[]) =>
    runInProcess([...args, '--files', store, '--address', world.address, '--task-queue', world.taskQueue], env);
  const store = `s3://${bucket}/cli/files/`;
  const [given, saved] = [join(newDirectory(), 'scans.zip'), join(newDirectory(), 'copy')];
  writeFileSync(given, randomBytes(9_000_000));

  expect(await run(store, 'send', id, 'File it', '--loop', 'agent', '--attach', given)).toMatchObject({ code: 0 });
  const [attachment] = JSON.parse((await run(store, 'attachments', id, '--json')).stdout);
  expect((await run(`s3://${bucket}/other`, 'save', id, attachment.id, saved)).stderr).toContain('has another');
  expect(await run(store, 'save', id, attachment.id, saved)).toMatchObject({ code: 0 });
  expect(readFileSync(saved).equals(readFileSync(given))).toBe(true);
});
