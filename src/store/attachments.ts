import { buffer } from 'node:stream/consumers';
import { bytesOf } from '../files/attachments.js';
import type { SessionFiles } from '../files/temporal.js';
import { nameOf, type Identified } from '../messages/attachments.js';
import type { Attachment } from '../messages/values.js';
import { LongloopError } from '../session/errors.js';
import type { Past } from './past.js';

export function noAttachment(id: string): LongloopError {
  const why = 'The session has none with that id, or a check has refused it or has yet to see it.';
  return new LongloopError('not_found', `There is no attachment ${JSON.stringify(id.slice(0, 64))}. ${why}`);
}

/** Gives an attachment as tools and clients get it. `patiently` wraps each reading of all its bytes. */
export function attachmentOf(
  part: Identified,
  past: Past,
  files: SessionFiles,
  patiently: <T>(read: () => Promise<T>) => Promise<T> = (read) => read(),
): Attachment {
  const { id, mimeType, size } = part;
  async function* stream(): AsyncGenerator<Buffer> {
    const found = part.file || part.data !== undefined ? part : await past.withBytes(id);
    if (!found) throw noAttachment(id);
    yield* bytesOf(found, files);
  }
  const attachment = { id, name: nameOf(part), mimeType, size, stream, read: () => patiently(() => buffer(stream())) };
  return Object.defineProperty(attachment, 'stream', { enumerable: false });
}
