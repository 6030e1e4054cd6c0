import type { Content } from './values.js';

/** These are for the provider to read, even when all their bytes happen to be text. No provider takes SVG as a picture. */
const MEDIA_TYPE = /^(image(?!\/svg)|audio|video)\/|^application\/(pdf|zip|msword|vnd\.openxml)/i;
const TEXT_TYPE = /^(text\/|image\/svg)|[/+-](nd)?(json|xml|yaml|csv)\b/i;
// eslint-disable-next-line no-control-regex -- these characters are what tells a binary file from text
const BINARY = /[\0-\x08\x0e-\x1a]/;

function decoded(bytes: Uint8Array, encoding: string): string | undefined {
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}

export function mayBeText(mimeType: string): boolean {
  return !MEDIA_TYPE.test(mimeType);
}

export function isPicture(mimeType: string): boolean {
  return /^image\//i.test(mimeType) && !mayBeText(mimeType);
}

/**
 * The text of an attached file, or undefined if the part is no text file. Browsers and servers give text many types, such
 * as `application/vnd.ms-excel` for CSV, so the bytes decide unless the type says text.
 */
export function fileText(part: Content): string | undefined {
  if ((part.type !== 'inlineFile' && part.type !== 'inlineImage') || !mayBeText(part.mimeType)) return undefined;
  const bytes = Buffer.from(part.data, 'base64');
  const marked = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  const stated = /;\s*charset="?([\w-]+)/i.exec(part.mimeType)?.[1];
  // UTF-16 with no mark shows by the zero in each pair of bytes of its Latin letters.
  const unmarked = /^(?:(?!00)..00){4}/.test(bytes.toString('hex', 0, 8)) ? 'utf-16le' : undefined;
  const text =
    decoded(bytes, marked ?? stated ?? unmarked ?? 'utf-8') ??
    decoded(bytes, 'utf-8') ??
    decoded(bytes, 'windows-1252');
  return text !== undefined && (TEXT_TYPE.test(part.mimeType) || !BINARY.test(text)) ? text : undefined;
}

/** A text file as a model reads it, or undefined for any other part. The file cannot end its own tag. */
export function quotedFile(part: Content): string | undefined {
  const text = fileText(part);
  if (text === undefined) return undefined;
  const name = part.type === 'inlineFile' ? part.fileName : 'image.svg';
  const inner = `name=${JSON.stringify(name)}>\n${text}`.replace(/<(?=\s*(\/\s*)?attached_file)/gi, '&lt;');
  return `<attached_file ${inner}\n</attached_file>`;
}
