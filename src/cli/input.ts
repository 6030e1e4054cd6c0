import { constants } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { errorText } from '../messages/text.js';
import { badInput } from './exit.js';

/** The text of a UTF-8 file, or of stdin for `-`. */
export async function readText(file: string): Promise<string> {
  const name = file === '-' ? 'the standard input' : file;
  const bytes = await (file === '-' ? buffer(process.stdin) : readFile(file)).catch((error: unknown) => {
    throw badInput(`Cannot read ${name}: ${errorText(error)}`);
  });
  if (bytes.length > constants.MAX_STRING_LENGTH)
    throw badInput(`Cannot read ${name}: the limit is 512 MB. To copy a larger session, fork it.`);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw badInput(`Cannot read ${name}: it is not UTF-8 text. Save it as UTF-8.`);
  }
}

/** A message as the command line gives it: the text itself, or `-` for stdin. */
export async function readMessage(argument: string): Promise<string> {
  const text = argument === '-' ? await readText(argument) : argument;
  if (text.trim() === '') throw badInput('The message is empty.');
  return text;
}
