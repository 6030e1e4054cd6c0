import type { Citation, InferenceRequest, Model } from '../../messages/inference.js';
import type { Content } from '../../messages/values.js';
import type { WireCall } from './calls.js';
import type { Fields } from './json.js';
import type { TurnNote } from './turn-note.js';

export type ModelRequest = InferenceRequest & { readonly model: Model };

/** A part that has all of its content. */
export type WirePart = Exclude<Content, { type: 'attachment' }>;

export type Media = Exclude<WirePart, { type: 'text' }>;

export interface TurnItem extends TurnNote {
  readonly type: 'turn';
  readonly text: string;
  readonly calls: readonly WireCall[];
  /** The turn's replay data. It is empty unless the turn is `own`. */
  readonly blocks: readonly Fields[];
  readonly citations: readonly Citation[];
  /** True if the provider that is being called also produced this turn. */
  readonly own: boolean;
  /** True if no model is on record for the turn, as when it was imported from another store. */
  readonly imported: boolean;
}

export interface WireResult {
  readonly call: WireCall;
  readonly text: string;
  readonly isError: boolean;
  readonly attachments: readonly WirePart[];
}

export type PromptItem =
  | { readonly type: 'user'; readonly parts: readonly WirePart[] }
  | TurnItem
  | { readonly type: 'results'; readonly results: WireResult[] };

/**
 * A request in a shape that every provider accepts. It starts with a user's message. A turn is followed by its results
 * or by a user's message, unless it is paused. No user's message is blank, call ids are unique, and every image or file
 * is of a type that the provider takes.
 */
export interface Prompt extends Omit<ModelRequest, 'messages'> {
  readonly items: readonly PromptItem[];
}

export const textPart = (text: string): WirePart => ({ type: 'text', text });

export const isBlank = (text: unknown): boolean => typeof text === 'string' && text.trim() === '';

export function dataUrl({ mimeType, data }: { readonly mimeType: string; readonly data: string }): string {
  return `data:${mimeType};base64,${data}`;
}

/** Some protocols allow only text in a tool result. This gives the attachments as the parts of a user message. */
export function attachmentParts(results: readonly WireResult[]): WirePart[] {
  return results.flatMap(({ call, attachments }, index) =>
    attachments.length > 0 ? [textPart(`Attached to tool result ${index + 1} (${call.name}):`), ...attachments] : [],
  );
}
