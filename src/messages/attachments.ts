import { fileText, mayBeText } from './text-file.js';
import type { AttachmentPart, Content, Message } from './values.js';

export type InlinePart = Extract<Content, { type: 'inlineImage' | 'inlineFile' }>;
export type Identified = AttachmentPart & { readonly id: string };

const BASE64_IMAGE_URL = /^data:(image\/[\w.+-]+);base64,/;
const PLAIN_TYPE = /^[a-z\d][\w.+-]{0,30}\/[a-z\d][\w.+-]{0,100}$/;

/** Gives a part that has its bytes as an `attachment`, with them in `data`. Any other part is given back as it is. */
export function asAttachment(part: Content): Exclude<Content, InlinePart> {
  if (part.type === 'imageUrl') {
    const [start, mimeType = ''] = BASE64_IMAGE_URL.exec(part.url) ?? [];
    return start ? asAttachment({ type: 'inlineImage', mimeType, data: part.url.slice(start.length) }) : part;
  }
  if (part.type !== 'inlineImage' && part.type !== 'inlineFile') return part;
  const { mimeType, data } = part;
  const size = Math.floor((data.length * 3) / 4) - (/=*$/.exec(data.slice(-2))?.[0].length ?? 0);
  return { type: 'attachment', name: part.type === 'inlineFile' ? part.fileName : '', mimeType, size, data };
}

/** The part that was sent, given the attachment's bytes in base64. */
export function inlinePart({ name, mimeType }: AttachmentPart, data: string): InlinePart {
  return name === '' && mimeType.startsWith('image/')
    ? { type: 'inlineImage', mimeType, data }
    : { type: 'inlineFile', mimeType, fileName: name, data };
}

/** A type without its parameters, and safe to put in a header or a note. The sender chose it, so it may be anything. */
export function plainType(mimeType: string): string {
  const type = mimeType.replace(/;.*/s, '').trim().toLowerCase();
  return PLAIN_TYPE.test(type) ? type : 'application/octet-stream';
}

/** An inline image has no name, so it is called after its type. */
export function nameOf({ name, mimeType }: Pick<AttachmentPart, 'name' | 'mimeType'>): string {
  const [kind, subtype = ''] = plainType(mimeType).split('/');
  return name || (kind === 'image' ? `image.${subtype.replace(/\+.*/, '')}` : 'file');
}

export function sizeText(bytes: number): string {
  if (bytes < 1024) return `${bytes} bytes`;
  return bytes < 1024 ** 2 ? `${Math.round(bytes / 1024)} KB` : `${(bytes / 1024 ** 2).toFixed(1)} MB`;
}

/** How a model or a person is told of an attachment. */
export function labelOf(part: AttachmentPart): string {
  const name = JSON.stringify(nameOf(part).slice(0, 200).toWellFormed());
  return `Attachment${part.id ? ` ${part.id}` : ''}: ${name}, ${plainType(part.mimeType)}, ${sizeText(part.size)}`;
}

/** The text of an attachment that has its bytes, or undefined if it is no text file. */
export function textOf(part: AttachmentPart): string | undefined {
  return part.data === undefined || !mayBeText(part.mimeType) ? undefined : fileText(inlinePart(part, part.data));
}

/** A message, a result or an event: whatever has parts in its `message` or in its `attachments`. */
export interface WithParts {
  readonly message?: Message;
  readonly attachments?: readonly Content[];
}

export function partsIn({ message, attachments = [] }: WithParts): readonly Content[] {
  return message && 'parts' in message ? message.parts : attachments;
}

/** Puts `parts` where `partsIn` finds them. */
export function withParts<Holder extends WithParts>(holder: Holder, parts: readonly Content[]): Holder {
  const { message, attachments } = holder;
  if (message && 'parts' in message) return { ...holder, message: { ...message, parts } };
  return attachments ? { ...holder, attachments: parts.length > 0 ? parts : undefined } : holder;
}

export function isIdentified(part: Content): part is Identified {
  return part.type === 'attachment' && part.id !== undefined;
}

export function withoutData(part: Content): Content {
  return part.type === 'attachment' ? { ...part, data: undefined } : part;
}

/** Leaves out the bytes that attachments have at hand. */
export function withoutBytes<Holder extends WithParts>(holder: Holder): Holder {
  return withParts(holder, partsIn(holder).map(withoutData));
}
