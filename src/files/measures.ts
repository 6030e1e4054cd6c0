import type { Measures } from '../context/fit.js';
import { plainType, textOf } from '../messages/attachments.js';
import type { AttachmentPart } from '../messages/values.js';

async function pagesOf(bytes: Buffer): Promise<number> {
  const { PDFDocument } = await import('@cantoo/pdf-lib');
  const loading = PDFDocument.load(new Uint8Array(bytes), { ignoreEncryption: true, updateMetadata: false });
  return loading.then((document) => document.getPageCount()).catch(() => 1);
}

async function pixelsOf(bytes: Buffer): Promise<number> {
  const { imageMeta } = await import('image-meta');
  try {
    const { width, height } = imageMeta(bytes);
    return Math.max(width, height);
  } catch {
    return 0;
  }
}

/** Measures what providers limit. A file that cannot be parsed counts as small, and the provider is left to judge it. */
export async function measure(part: AttachmentPart, data: string): Promise<Measures> {
  const type = plainType(part.mimeType);
  if (type === 'application/pdf') return { pages: await pagesOf(Buffer.from(data, 'base64')) };
  if (type.startsWith('image/')) return { pixels: await pixelsOf(Buffer.from(data, 'base64')) };
  return { isText: textOf({ ...part, data }) !== undefined };
}
