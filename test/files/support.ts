import { createCipheriv, createDecipheriv, createHash, randomBytes } from 'node:crypto';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from '@jest/globals';
import type { PayloadCodec } from '@temporalio/common';

const scratch = mkdtempSync(join(tmpdir(), 'longloop-files-'));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

export const newDirectory = () => mkdtempSync(join(scratch, 'store-'));

/** The paths of all files below a directory. */
export function filesIn(directory: string): string[] {
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
}

/** Encrypts with a key of each workflow's own, and pads by a random length. */
export function sealingCodec(secret: string): PayloadCodec {
  const keyFor = (context: any) => createHash('sha256').update(`${secret}/${context?.workflowId}`).digest();
  return {
    encode: async (payloads, context) =>
      payloads.map(({ metadata, data }) => {
        const iv = randomBytes(12);
        const cipher = createCipheriv('aes-256-gcm', keyFor(context), iv);
        const sealed = Buffer.concat([cipher.update(data!), cipher.final()]);
        const extra = { inner: metadata!.encoding!, iv, tag: cipher.getAuthTag(), pad: randomBytes(iv[0]!) };
        return { metadata: { encoding: Buffer.from('binary/sealed'), ...extra }, data: sealed };
      }),
    decode: async (payloads, context) =>
      payloads.map(({ metadata, data }) => {
        const decipher = createDecipheriv('aes-256-gcm', keyFor(context), metadata!.iv!).setAuthTag(metadata!.tag!);
        return {
          metadata: { encoding: metadata!.inner! },
          data: Buffer.concat([decipher.update(data!), decipher.final()]),
        };
      }),
  };
}
