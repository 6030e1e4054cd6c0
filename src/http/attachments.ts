import { create as disposition } from 'content-disposition';
import { plainType } from '../messages/attachments.js';
import type { Attachment } from '../messages/values.js';
import type { Route, Visit } from './visit.js';

/** A browser shows these, and no script can be in one. */
const RASTER = /^image\/(?:png|jpeg|gif|webp|avif)$/;
/** Any other type is served as bytes. As a script or a style sheet, a page could load it from its own origin. */
const INERT =
  /^(?:text\/(?:plain|csv)|application\/(?:pdf|json|zip|vnd\.openxmlformats-[\w.]+)|(?:audio|video)\/[\w.-]+|image\/(?:heic|heif|tiff|bmp))$/;

/** A name is its sender's text. A browser must not take a path or a hidden character from it. */
function safeName(name: string): string {
  return name
    .toWellFormed()
    .replace(/[\p{Cc}\p{Cf}/\\]/gu, '_')
    .slice(-200)
    .toWellFormed();
}

async function served({ name, mimeType, size, stream }: Attachment, visit: Visit): Promise<Response> {
  const type = plainType(mimeType);
  const headers = {
    'content-type': RASTER.test(type) || INERT.test(type) ? type : 'application/octet-stream',
    'content-length': String(size),
    'content-disposition': disposition(safeName(name), { type: RASTER.test(type) ? 'inline' : 'attachment' }),
    'content-security-policy': "sandbox; default-src 'none'",
    'cache-control': 'private, no-store',
    ...(visit.settings.origins.length === 0 && { 'cross-origin-resource-policy': 'same-origin' }),
  };
  // The first piece is read before we answer, so that a file which is lost or out of reach gets an error's status.
  const pieces = stream()[Symbol.asyncIterator]();
  let first: IteratorResult<Uint8Array> | undefined = await pieces.next();
  const close = async (): Promise<void> => {
    await pieces.return?.();
  };
  if (visit.request.method === 'HEAD' || visit.request.signal.aborted)
    return close().then(() => new Response(null, { headers }));
  const body = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = first ?? (await pieces.next());
      first = undefined;
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: close,
  });
  return new Response(body, { headers });
}

export const ATTACHMENT_ROUTES: readonly Route[] = [
  {
    method: 'GET',
    path: '/sessions/:id/attachments',
    async serve(visit) {
      const { session } = await visit.admit('read');
      const links = visit.linksOf(session);
      const found = await session.attachments();
      return {
        attachments: found.map(({ id, name, mimeType, size }) => ({ id, name, mimeType, size, url: links + id })),
      };
    },
  },
  {
    method: 'GET',
    path: '/sessions/:id/attachments/:attachmentId',
    async serve(visit) {
      const { session } = await visit.admit('read');
      return served(await session.attachment(visit.param('attachmentId')), visit);
    },
  },
];
