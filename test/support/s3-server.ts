import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CreateBucketCommand, PutObjectCommand, S3Client, type S3ClientConfig } from '@aws-sdk/client-s3';
import getPort from 'get-port';

process.env.AWS_EC2_METADATA_DISABLED = 'true';

const credentials = { accessKeyId: 'test-key', secretAccessKey: 'test-secret' };
const PORTS = ['master', 'volume', 'filer', 's3'].flatMap((part) => [`${part}.port`, `${part}.port.grpc`]);

/** Starts SeaweedFS on loopback, with one bucket. Its program is `WEED_PATH`, or `weed` on the PATH. */
export async function startS3() {
  const directory = mkdtempSync(join(tmpdir(), 'longloop-s3-'));
  const ports: Record<string, number> = {};
  for (const name of PORTS) ports[name] = await getPort({ host: '127.0.0.1' });
  const flags = [
    ...[`-dir=${directory}`, '-ip=127.0.0.1', '-ip.bind=127.0.0.1', '-s3', '-s3.port.iceberg=0'],
    ...['-master.telemetry=false', '-master.volumeSizeLimitMB=256', '-volume.max=32', '-volume.minFreeSpace=0'],
    ...Object.entries(ports).map(([name, port]) => `-${name}=${port}`),
  ];
  const keys = { AWS_ACCESS_KEY_ID: credentials.accessKeyId, AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey };
  const server = spawn(process.env.WEED_PATH ?? 'weed', ['server', ...flags], {
    cwd: directory,
    env: { PATH: process.env.PATH, ...keys },
    stdio: 'ignore',
  });
  await once(server, 'spawn').catch((cause) => {
    throw new Error("These tests need conda-forge's `seaweedfs`. Put `weed` on the PATH, or set WEED_PATH.", { cause });
  });
  const exited = once(server, 'exit');

  const endpoint = `http://127.0.0.1:${ports['s3.port']}`;
  const connect = (config: S3ClientConfig = {}) =>
    new S3Client({ endpoint, region: 'us-east-1', forcePathStyle: true, credentials, ...config });
  const bucket = 'longloop';
  const client = connect();
  const stop = async () => {
    client.destroy();
    server.kill('SIGKILL');
    await exited;
    rmSync(directory, { recursive: true, force: true });
  };
  for (const deadline = Date.now() + 90_000; ; await sleep(250)) {
    await client.send(new CreateBucketCommand({ Bucket: bucket })).catch(() => undefined);
    const failure = await client
      .send(new PutObjectCommand({ Bucket: bucket, Key: 'ready', Body: 'x'.repeat(9_999) }))
      .then(
        () => undefined,
        (error) => error,
      );
    if (!failure) break;
    if (Date.now() > deadline || server.exitCode !== null) throw await stop().then(() => failure);
  }
  const env = { ...keys, AWS_REGION: 'us-east-1', AWS_ENDPOINT_URL_S3: endpoint, AWS_EC2_METADATA_DISABLED: 'true' };
  return { bucket, client, connect, env, stop };
}
