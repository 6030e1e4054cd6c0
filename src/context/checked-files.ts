import { fileText } from '../messages/text-file.js';
import type { Content } from '../messages/values.js';
import type { FileChange } from '../session/log/entries.js';
import { textOf } from '../messages/attachments.js';

/** An image or a file, as a check sees it. */
export interface CheckedAttachment {
  /** A file's name, or the address of an image on the web. An inline image has none, so it is empty. */
  readonly name: string;
  readonly mimeType: string;
  /** In bytes. It is 0 for an image on the web, which only the provider fetches. */
  readonly size: number;
  /** Absent unless the file is text. */
  readonly text?: string;
}

type Attachment = Exclude<Content, { type: 'text' }>;

const DATA_URL = /^data:([^,;]*)[^,]*?(;base64)?,/i;

export function attachmentsIn(parts: readonly Content[]): Attachment[] {
  return parts.filter((part) => part.type !== 'text');
}

/** The one way in which a check gets at an attachment. */
export function checkedAttachment(part: Attachment): CheckedAttachment {
  if (part.type === 'imageUrl') {
    const [start, mimeType = '', base64] = DATA_URL.exec(part.url) ?? [];
    if (start === undefined) return { name: part.url, mimeType: 'image/*', size: 0 };
    const rest = part.url
      .slice(start.length)
      .replace(/(%[\da-f]{2})+/gi, (escapes) => Buffer.from(escapes.replaceAll('%', ''), 'hex').toString());
    const data = base64 ? rest : Buffer.from(rest).toString('base64');
    return checkedAttachment({ type: 'inlineImage', mimeType, data });
  }
  if (part.type === 'attachment') {
    const [{ name, mimeType, size }, text] = [part, textOf(part)];
    return { name, mimeType, size, ...(text !== undefined && { text }) };
  }
  const { mimeType, data } = part;
  const name = part.type === 'inlineFile' ? part.fileName : '';
  const text = fileText(part);
  return { name, mimeType, size: Buffer.byteLength(data, 'base64'), ...(text !== undefined && { text }) };
}

/** Gives the attachments as the checks have left them. An image whose address they changed is left out. */
export function withChanges(attachments: readonly Attachment[], changes: readonly FileChange[] = []): Attachment[] {
  return attachments.flatMap((part, index) => {
    const { fileName, text } = changes.find((change) => change.index === index) ?? {};
    if ((fileName ?? text) === undefined) return part;
    if (part.type === 'imageUrl') return [];
    // A changed text is no longer the one in the store.
    const place = part.type === 'attachment' && {
      name: fileName ?? part.name,
      ...(text !== undefined && { file: undefined, size: Buffer.byteLength(text) }),
    };
    return {
      ...part,
      ...(place || (fileName !== undefined && { fileName })),
      // The new text is UTF-8, whatever character set the type named.
      ...(text !== undefined && {
        mimeType: part.mimeType.replace(/;.*/s, ''),
        data: Buffer.from(text).toString('base64'),
      }),
    };
  });
}
