import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { plainType, sizeText } from '../../messages/attachments.js';
import type { AttachmentPart } from '../../messages/values.js';
import { escapeHidden } from './exact.js';

const SHOWN_IMAGES = /^image\/(png|jpeg|gif|webp|avif)$/;

/** A link that saves an attachment, and the picture if it is one. The server refuses one that a check has not passed. */
export function AttachmentView({ part }: { part: AttachmentPart }): JSX.Element {
  const [hasFailed, setFailed] = useState(false);
  const { id, name, size, url = '' } = part;
  const type = plainType(part.mimeType);
  // The address is taken relative to the page, so that it holds behind any proxy.
  const href = url.split('/').slice(-4).join('/');
  return (
    <>
      {SHOWN_IMAGES.test(type) && !hasFailed && (
        <img
          class="attachment"
          alt="An attached image"
          loading="lazy"
          src={href}
          onError={setFailed.bind(null, true)}
        />
      )}
      <p class="file">
        <a href={href} download>
          {escapeHidden(name.slice(0, 200))}
        </a>
        {` · ${type} · ${sizeText(size)} · ${id ?? ''}`}
      </p>
    </>
  );
}
