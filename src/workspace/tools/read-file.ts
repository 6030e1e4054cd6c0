import { filetypemime } from 'magic-bytes.js';
import { z } from 'zod';
import type { Workspace } from '../../definition/loop/workspace.js';
import { toolContent, type ToolContent } from '../../definition/tools/tool-content.js';
import { byteLength } from '../../messages/text.js';
import { printable } from '../names.js';
import { counted, encodingNote, isBinary, linesOf, RESULT_BYTES, shortened } from './text.js';

const LINES = 2_000;
const LINE_BYTES = 2_000;
const TEXT_BYTES = 64 * 1024 * 1024;
/** The types that every provider takes, and the size that the strictest does. */
const IMAGE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp'];
const IMAGE_BYTES = 3_750_000;

export const readInput = z.object({
  path: z.string().describe('Relative to the workspace.'),
  offset: z.int().positive().optional().describe('The first line to read. Default: 1.'),
  limit: z.int().positive().optional().describe(`How many lines to read. Default: ${LINES}.`),
});

export const READ_FILE =
  'Read a text file, see an image, or list a folder. Each line of text comes after its number and a tab, which are not part of the file.';

function page(lines: readonly string[], offset: number, limit: number, isNumbered: boolean): string {
  if (offset > lines.length) throw new Error(`There are only ${counted(lines.length, 'line')}. Give a smaller offset.`);
  const shown: string[] = [];
  let room = RESULT_BYTES;
  for (const line of lines.slice(offset - 1, offset - 1 + limit)) {
    const text = (isNumbered ? `${offset + shown.length}\t` : '') + shortened(line, LINE_BYTES);
    if ((room -= byteLength(text) + 1) < 0) break;
    shown.push(text);
  }
  const last = offset + shown.length - 1;
  if (last < lines.length)
    shown.push(`[Lines ${offset} to ${last} of ${lines.length}. Read on with offset ${last + 1}.]`);
  return shown.join('\n');
}

export async function readFile(
  { path, offset = 1, limit = LINES }: z.output<typeof readInput>,
  workspace: Workspace,
): Promise<string | ToolContent> {
  const inside = await workspace.list(path, { recursive: false }).catch(() => undefined);
  if (inside) {
    const names = inside.map(
      ({ path: name, type, target }) =>
        printable(name) + (type === 'directory' ? '/' : '') + (target === undefined ? '' : ` -> ${printable(target)}`),
    );
    return names.length > 0 ? page(names, offset, limit, false) : '[The folder is empty.]';
  }

  const bytes = await workspace.read(path);
  const size = counted(bytes.length, 'byte');
  const mimeType = isBinary(bytes) && filetypemime(bytes.subarray(0, 100)).find((type) => IMAGE_TYPES.includes(type));
  if (mimeType) {
    if (bytes.length > IMAGE_BYTES)
      throw new Error(`The image has ${size}, and the limit is ${IMAGE_BYTES}. Make a smaller copy.`);
    const text = `${printable(path)} is an image of ${size}.`;
    return toolContent([
      { type: 'text', text },
      { type: 'inlineImage', mimeType, data: bytes.toString('base64') },
    ]);
  }
  if (isBinary(bytes))
    throw new Error(`${printable(path)} is a binary file of ${size}. Look at it with a command, such as od.`);
  if (bytes.length > TEXT_BYTES)
    throw new Error(`${printable(path)} has ${size}. Read a part with a command, such as head or sed.`);
  const lines = linesOf(bytes);
  return lines.length > 0
    ? [page(lines, offset, limit, true), ...encodingNote(bytes)].join('\n')
    : '[The file is empty.]';
}
