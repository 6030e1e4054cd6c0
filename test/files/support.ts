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

export const pdfPart = (fileName: string, bytes: Uint8Array = pdfOf(1)) =>
  ({ type: 'inlineFile', mimeType: 'application/pdf', fileName, data: Buffer.from(bytes).toString('base64') }) as const;

export const textPart = (text: string) => ({ type: 'text', text }) as const;

export const csvPart = (fileName: string, text: string) => ({
  ...pdfPart(fileName, Buffer.from(text)),
  mimeType: 'text/csv',
});

/** A valid PDF of blank pages, with about `padding` random bytes in a comment. */
export function pdfOf(pages: number, padding = 16): Buffer {
  const kids = Array.from({ length: pages }, (_, index) => `${index + 3} 0 R`);
  const objects = [
    '<</Type/Catalog/Pages 2 0 R>>',
    `<</Type/Pages/Kids[${kids.join(' ')}]/Count ${pages}>>`,
    ...kids.map(() => '<</Type/Page/Parent 2 0 R/MediaBox[0 0 9 9]>>'),
  ];
  let text = `%PDF-1.4\n%${randomBytes(Math.ceil(padding * 0.75)).toString('base64')}\n`;
  const rows = objects.map((object, index) => {
    const row = `${String(text.length).padStart(10, '0')} 00000 n \n`;
    text += `${index + 1} 0 obj\n${object}\nendobj\n`;
    return row;
  });
  const table = `xref\n0 ${rows.length + 1}\n0000000000 65535 f \n${rows.join('')}`;
  return Buffer.from(
    `${text}${table}trailer\n<</Size ${rows.length + 1}/Root 1 0 R>>\nstartxref\n${text.length}\n%%EOF\n`,
  );
}

/** A PNG of one pixel, whose header claims this width. */
export function pngOf(width = 1): Buffer {
  const png = Buffer.from(
    'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==',
    'base64',
  );
  png.writeUInt32BE(width, 16);
  return png;
}

/** The paths of the objects that hold attachments. */
export const objectsIn = (directory: string) =>
  filesIn(directory).filter((path) => /\/sessions\//.test(path) && !/\/(owner|swept\/\d+)$/.test(path));
