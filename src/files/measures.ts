import { imageMeta } from 'image-meta';
import mime from 'mime';
import type { Measures } from '../context/fit.js';
import { plainType, textOf } from '../messages/attachments.js';
import { isPicture } from '../messages/text-file.js';
import type { AttachmentPart } from '../messages/values.js';

/** It takes a fifth of a second to load, so that waits for the first PDF. */
let pdfLibrary: typeof import('@cantoo/pdf-lib') | undefined;

async function pagesOf(bytes: Buffer): Promise<number> {
  const { PDFDocument } = (pdfLibrary ??= await import('@cantoo/pdf-lib'));
  const loading = PDFDocument.load(new Uint8Array(bytes), { ignoreEncryption: true, updateMetadata: false });
  return loading.then((document) => document.getPageCount()).catch(() => 1);
}

function ofPicture(bytes: Buffer): Measures {
  try {
    const { width, height, type = '' } = imageMeta(bytes);
    const mimeType = mime.getType(type) ?? '';
    return { pixels: Math.max(width, height), ...(isPicture(mimeType) && { mimeType }) };
  } catch {
    return {};
  }
}

/** Measures what providers limit. A file that cannot be parsed counts as small, and the provider is left to judge it. */
export async function measure(part: AttachmentPart, data: string): Promise<Measures> {
  const type = plainType(part.mimeType);
  if (type === 'application/pdf') return { pages: await pagesOf(Buffer.from(data, 'base64')) };
  if (isPicture(type)) return ofPicture(Buffer.from(data, 'base64'));
  return { isText: textOf({ ...part, data }) !== undefined };
}
