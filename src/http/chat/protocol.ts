// The part of the AI SDK's UI message protocol that we speak. The tests check it against the SDK's own client.

import type { AttachmentPart, Content } from '../../messages/values.js';
import type { Reply } from '../../session/log/entries.js';

export type Prose = 'text' | 'reasoning';

export interface FilePart {
  readonly type: 'file';
  readonly mediaType: string;
  readonly url: string;
  readonly filename?: string;
}

/** These are the same as a chunk of a stream and as a part of a message. */
type WholePart =
  | FilePart
  | { readonly type: 'source-url'; readonly sourceId: string; readonly url: string; readonly title?: string }
  | { readonly type: 'data-request'; readonly id: string; readonly data: object };

export type Chunk =
  | WholePart
  | { readonly type: 'start'; readonly messageId: string }
  | { readonly type: 'start-step' | 'finish-step' | 'reset-step' }
  | { readonly type: `${Prose}-start`; readonly id: string }
  | { readonly type: `${Prose}-delta`; readonly id: string; readonly delta: string }
  | { readonly type: `${Prose}-end`; readonly id: string; readonly providerMetadata?: object }
  | {
      readonly type: 'tool-input-available';
      readonly toolCallId: string;
      readonly toolName: string;
      readonly input: unknown;
      /** Tells the browser that it is not the one to run the call. */
      readonly providerExecuted: true;
    }
  | { readonly type: 'tool-approval-request'; readonly toolCallId: string; readonly approvalId: string }
  | { readonly type: 'tool-output-available'; readonly toolCallId: string; readonly output: unknown }
  | { readonly type: 'tool-output-error'; readonly toolCallId: string; readonly errorText: string }
  | { readonly type: 'tool-output-denied'; readonly toolCallId: string }
  | { readonly type: 'message-metadata'; readonly messageMetadata: Ending }
  | { readonly type: 'finish'; readonly finishReason: 'stop' | 'length' | 'content-filter' | 'tool-calls' }
  | { readonly type: 'error'; readonly errorText: string };

export interface ToolPart {
  readonly type: `tool-${string}`;
  readonly toolCallId: string;
  readonly providerExecuted: true;
  readonly state: 'input-available' | 'approval-requested' | 'output-available' | 'output-error' | 'output-denied';
  readonly input: unknown;
  readonly output?: unknown;
  readonly errorText?: string;
  readonly approval?: { readonly id: string; readonly approved?: boolean };
}

export type Part =
  | WholePart
  | ToolPart
  | { readonly type: 'step-start' }
  | { readonly type: Prose; readonly text: string; readonly state?: 'streaming' };

/** How an exchange ended. */
export interface Ending extends Pick<Reply, 'outcome' | 'limit' | 'output'> {
  /** Why it failed, in words for the user. */
  readonly error?: string;
}

export interface UiMessage {
  readonly id: string;
  readonly role: 'user' | 'assistant';
  readonly parts: readonly Part[];
  /** Of an assistant's message, once its exchange has ended. */
  readonly metadata?: Ending;
}

/** Takes a part of a public event, where each image and file is a link. */
export function uiPartOf(content: Content): FilePart | { type: 'text'; text: string } {
  if (content.type === 'text') return { type: 'text', text: content.text };
  if (content.type === 'imageUrl') return { type: 'file', mediaType: 'image/*', url: content.url };
  const { mimeType, url = '', name } = content as AttachmentPart;
  return { type: 'file', mediaType: mimeType, url, filename: name };
}
