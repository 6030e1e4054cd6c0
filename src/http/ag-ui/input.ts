import { z } from 'zod';
import { parseInput } from '../../session/errors.js';
import { identifier } from '../../session/protocol/inputs.js';
import { saidOf, unparsedList, type Said } from '../chat/request.js';
import { bounded } from '../visit.js';

/** A message of the protocol. Those that a client sends may have more fields, which we hand back as they came. */
export interface Message {
  readonly id: string;
  readonly role: string;
  readonly content?: unknown;
  readonly toolCalls?: unknown;
  readonly toolCallId?: string;
  readonly error?: string;
}

const resumeEntry = z.object({
  interruptId: identifier,
  status: z.enum(['resolved', 'cancelled']),
  payload: z.unknown().optional(),
});
export type ResumeEntry = z.infer<typeof resumeEntry>;

const isMessage = (value: unknown): boolean => {
  const { id, role } = (value ?? {}) as Partial<Message>;
  return typeof id === 'string' && typeof role === 'string';
};

/** A client's `tools`, `context`, `state` and `forwardedProps` are not read: the loop and `authorize` decide those. */
export const runInput = z.object({
  threadId: identifier,
  runId: identifier,
  messages: unparsedList
    .refine((list) => list.every(isMessage), 'each must have an id and a role')
    .transform((list) => list as Message[])
    .default([]),
  resume: bounded(z.array(resumeEntry)).nullish(),
});
export type RunInput = z.infer<typeof runInput>;

const mediaPart = z
  .object({
    type: z.enum(['image', 'audio', 'video', 'document']),
    source: z.object({ type: z.enum(['data', 'url']), value: z.string(), mimeType: z.string().optional() }),
    metadata: z.object({ filename: z.string().optional() }).optional().catch(undefined),
  })
  .transform(({ type, source, metadata }) => {
    const mediaType = source.mimeType ?? `${type}/*`;
    const url = source.type === 'data' ? `data:;base64,${source.value}` : source.value;
    return { type: 'file', mediaType, url, filename: metadata?.filename };
  });

const textPart = z.object({ type: z.literal('text'), text: z.string() });

const userMessage = z.object({
  id: identifier,
  content: z.preprocess(
    (content) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content),
    bounded(z.array(z.discriminatedUnion('type', [textPart, mediaPart]))),
  ),
});

/** The last message, if it is the user's. The others are not sent on, since the log is the history. */
export function saidIn({ messages }: RunInput): Said | undefined {
  const last = messages.at(-1);
  if (last?.role !== 'user') return undefined;
  const { id, content } = parseInput('newest of the messages', userMessage, last);
  return saidOf(id, content, false);
}
