import { errorText } from '../../messages/text.js';
import { toJson } from '../../messages/to-json.js';
import type { Content } from '../../messages/values.js';
import { isToolContent } from './tool-content.js';

/** What the log keeps, and the model reads, of a value that a tool returned. */
export interface ToolOutput {
  readonly status: 'ok' | 'failed';
  readonly text: string;
  /** The images and files. */
  readonly attachments: readonly Content[];
}

/** Tells the model that a tool returned, so it may have had its effect, but that its result is lost. */
export function unkeptOutput(reason: unknown): ToolOutput {
  const text = `The tool ran to its end, but its result could not be kept. ${errorText(reason)}`;
  return { status: 'failed', text, attachments: [] };
}

/** Never throws: a value that cannot be kept gives a failed output that says why. */
export function toolOutput(value: unknown): ToolOutput {
  if (value === undefined) return { status: 'ok', text: 'Done.', attachments: [] };
  if (typeof value === 'string') return { status: 'ok', text: value, attachments: [] };
  try {
    if (isToolContent(value)) {
      const text = value.parts.flatMap((part) => (part.type === 'text' ? [part.text] : [])).join('\n');
      return { status: 'ok', text, attachments: value.parts.filter(({ type }) => type !== 'text') };
    }
    return { status: 'ok', text: JSON.stringify(toJson(value, { markGaps: true })), attachments: [] };
  } catch (error) {
    return unkeptOutput(error);
  }
}
