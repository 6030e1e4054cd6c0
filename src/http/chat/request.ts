import { z } from 'zod';
import type { Content } from '../../messages/values.js';
import { parseInput } from '../../session/errors.js';
import { identifier } from '../../session/protocol/inputs.js';
import { HttpError } from '../errors.js';
import { bounded } from '../visit.js';

export interface Approval {
  readonly id: string;
  readonly approved: boolean;
  readonly reason?: string;
}

/** A user's message as a page posts it. The session may already have it, or an earlier wording under the same id. */
export interface Said {
  readonly id: string;
  readonly parts: readonly Content[];
  /** True if it also had our links for files, as a message does that the page loaded from the history. */
  readonly hasLinks: boolean;
  /** True if the user asks for another answer to it. */
  readonly isRetry: boolean;
}

/** The one new thing in a post from `useChat`. The rest of its messages are ignored, since the log is the history. */
export type ChatRequest =
  ({ readonly action: 'send' } & Said) | { readonly action: 'decide'; readonly approvals: readonly Approval[] };

/** A history, or a long answer, has any number of items. We parse only the few that we use. */
export const unparsedList = z.custom<unknown[]>(Array.isArray, 'must be an array');

/** `message` is for a transport that sends only the newest message. An application may add fields of its own. */
export const chatBody = z.object({
  id: identifier,
  messages: unparsedList.default([]),
  message: z.unknown().optional(),
  trigger: z.string().optional(),
  messageId: z.string().optional(),
});

const uiMessage = z.object({
  id: identifier,
  role: z.enum(['user', 'assistant']),
  parts: unparsedList,
});

const DATA_URL = /^data:[^,]*;base64,/;

const OWN_LINK = /^\/.*\/attachments\/att_\w+$/;

const filePart = z
  .object({ type: z.literal('file'), mediaType: z.string(), url: z.string(), filename: z.string().optional() })
  .transform(({ mediaType, url, filename }, context): Content => {
    const isImage = mediaType.startsWith('image/');
    const data = DATA_URL.test(url) ? z.base64().safeParse(url.replace(DATA_URL, '')).data : undefined;
    const mimeType = mediaType || 'application/octet-stream';
    if (data !== undefined) {
      return isImage && !filename
        ? { type: 'inlineImage', mimeType, data }
        : { type: 'inlineFile', mimeType, fileName: filename ?? 'file', data };
    }
    if (isImage && /^https?:\/\//i.test(url)) return { type: 'imageUrl', url };
    context.addIssue({
      code: 'custom',
      path: ['url'],
      message: "must be a base64 data URL, or an image's web address",
    });
    return z.NEVER;
  });

const userMessage = z.object({
  parts: bounded(
    z.array(z.discriminatedUnion('type', [z.object({ type: z.literal('text'), text: z.string() }), filePart])),
  ),
});

const respondedPart = z.object({
  approval: z.object({ id: identifier, approved: z.boolean(), reason: z.string().optional() }),
});

export function chatRequestOf({ messages, message, trigger, messageId }: z.infer<typeof chatBody>): ChatRequest {
  const isRetry = trigger === 'regenerate-message';
  // An approval names its message, which need not be the last one.
  const named = isRetry
    ? undefined
    : messages.findLast((other) => (other as { id?: unknown } | null)?.id === messageId);
  const { id, role, parts } = parseInput('newest of the messages', uiMessage, message ?? named ?? messages.at(-1));

  if (role === 'assistant') {
    const responded = parts.filter((part) => (part as { state?: unknown } | null)?.state === 'approval-responded');
    const approvals = parseInput('approvals', bounded(z.array(respondedPart)), responded).map((part) => part.approval);
    const distinct = [...new Map(approvals.map((approval) => [approval.id, approval])).values()];
    if (distinct.length > 0) return { action: 'decide', approvals: distinct };
    throw new HttpError(
      400,
      'invalid_input',
      'Invalid messages: the newest is neither a user message nor an approval.',
    );
  }

  return { action: 'send', ...saidOf(id, parts, isRetry) };
}

/** Takes the parts of a user's message, in the form of the AI SDK. */
export function saidOf(id: string, given: readonly unknown[], isRetry: boolean): Said {
  const own = given.filter((part) => !OWN_LINK.test(String((part as { url?: unknown } | null)?.url).slice(0, 4_000)));
  const parts = parseInput('message', userMessage, { parts: own }).parts.filter(
    (part) => !('text' in part) || part.text,
  );
  const hasLinks = own.length < given.length;
  if (parts.length > 0 || hasLinks) return { id, parts, hasLinks, isRetry };
  throw new HttpError(400, 'invalid_input', 'Invalid message: parts: it has neither text nor a file.');
}
