import { z } from 'zod';
import type { Content } from '../../messages/values.js';
import { parseInput } from '../../session/errors.js';
import { hasKind, KIND, type Marked } from '../mark.js';

export interface ToolContent extends Marked<'toolContent'> {
  readonly parts: readonly Content[];
}

const mimeType = z.string().min(1);
const data = z.base64();

const contentParts = z.array(
  z.discriminatedUnion('type', [
    z.strictObject({ type: z.literal('text'), text: z.string() }),
    z.strictObject({ type: z.literal('imageUrl'), url: z.string().min(1) }),
    z.strictObject({ type: z.literal('inlineImage'), mimeType, data }),
    z.strictObject({ type: z.literal('inlineFile'), mimeType, fileName: z.string(), data }),
  ]),
);

/** A tool result with images or files beside its text. */
export function toolContent(parts: readonly Content[]): ToolContent {
  return Object.freeze({ [KIND]: 'toolContent' as const, parts: parseInput('tool content', contentParts, parts) });
}

export function isToolContent(value: unknown): value is ToolContent {
  return hasKind(value, 'toolContent');
}
