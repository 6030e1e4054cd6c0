import { z } from 'zod';
import type { Workspace } from '../../definition/loop/workspace.js';
import { refuseOver } from '../../session/errors.js';
import { printable } from '../names.js';
import { counted } from './text.js';

/** An edit holds every match in memory, and does not rest. */
const LARGEST_FILE_BYTES = 8 * 1024 * 1024;

const path = z.string().min(1).describe('Relative to the workspace.');

export const writeInput = z.object({ path, content: z.string() });

export const WRITE_FILE = 'Create a file, or replace all of its content. Missing folders are created.';

export async function writeFile({ path, content }: z.output<typeof writeInput>, workspace: Workspace): Promise<string> {
  await workspace.write(path, content);
  return `Wrote ${counted(Buffer.byteLength(content), 'byte')} to ${printable(path)}.`;
}

export const editInput = z.object({
  path,
  old: z.string().min(1).describe('The exact text to replace, with its indentation and without line numbers.'),
  new: z.string(),
  all: z.boolean().optional().describe('Replace every match. Default: there must be exactly one.'),
});

export const EDIT_FILE = "Replace a piece of text in a file. The file's line endings are kept.";

/** The file is edited with one character for each byte, so all that is not replaced stays as it was, in any encoding. */
function asBytes(text: string): string {
  return Buffer.from(text).toString('latin1');
}

interface Match {
  readonly start: number;
  readonly end: number;
}

/** Finds `wanted` whatever the line endings of either. Matches that overlap are all given. */
function matchesOf(text: string, wanted: string): Match[] {
  const plain = text.replaceAll('\r\n', '\n');
  const lookedFor = wanted.replaceAll('\r\n', '\n');
  /** Makes a function that turns rising positions in `plain` into positions in `text`. */
  const cursor = (): ((position: number) => number) => {
    let [inPlain, inText] = [0, 0];
    return (position) => {
      for (; inPlain < position; inPlain += 1) inText += text.startsWith('\r\n', inText) ? 2 : 1;
      return inText;
    };
  };
  const [startAt, endAt] = [cursor(), cursor()];
  const matches: Match[] = [];
  for (let at = plain.indexOf(lookedFor); at >= 0; at = plain.indexOf(lookedFor, at + 1))
    matches.push({ start: startAt(at), end: endAt(at + lookedFor.length) });
  return matches;
}

function lineAt(text: string, position: number): number {
  return text.slice(0, position).split('\n').length;
}

/** The ending of the line at this position, or for a last line that has none, of the one before. */
function endingAt(text: string, position: number): string {
  const next = text.indexOf('\n', position);
  return text[(next < 0 ? text.lastIndexOf('\n') : next) - 1] === '\r' ? '\r\n' : '\n';
}

export async function editFile(input: z.output<typeof editInput>, workspace: Workspace): Promise<string> {
  const name = printable(input.path);
  if (input.old === input.new) throw new Error('old and new are the same, so there is nothing to change.');
  const bytes = await workspace.read(input.path);
  refuseOver(LARGEST_FILE_BYTES, bytes.length, name, 'Edit it with a command, such as sed.');
  const text = bytes.toString('latin1');
  const matches = matchesOf(text, asBytes(input.old));
  const lines = matches.slice(0, 10).map(({ start }) => lineAt(text, start));
  const where = `line${lines.length > 1 ? 's' : ''} ${lines.join(', ')}${matches.length > lines.length ? ' and more' : ''}`;
  if (matches.length === 0) {
    const squeezed = (some: string): string => some.replace(/[ \t\r\n]+/g, '');
    const hint = squeezed(text).includes(squeezed(asBytes(input.old)))
      ? ' It is there with other spaces, tabs or line breaks.'
      : '';
    throw new Error(
      `The text of old is not in ${name}, so nothing was changed.${hint} Read the file, and copy the text exactly.`,
    );
  }
  if (matches.length > 1 && !input.all) {
    const wayOut = 'Add lines around it until it matches once, or set all to true.';
    throw new Error(
      `The text of old is in ${name} ${matches.length} times, at ${where}, so nothing was changed. ${wayOut}`,
    );
  }

  const replacement = asBytes(input.new).split(/\r?\n/);
  let [edited, done, count] = ['', 0, 0];
  for (const { start, end } of matches) {
    if (start < done) continue;
    edited += text.slice(done, start) + replacement.join(replacement.length > 1 ? endingAt(text, start) : '');
    [done, count] = [end, count + 1];
  }
  await workspace.write(input.path, Buffer.from(edited + text.slice(done), 'latin1'));
  return `Replaced ${count === 1 ? 'the text' : `${count} matches`} in ${name}, at ${where}.`;
}
