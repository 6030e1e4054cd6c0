import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { z } from 'zod';

export const DEFAULT_DIRECTORY = '.longloop';

/** The files in the embedded server's directory. While no command runs, only the database and the store matter. */
export const FILES = {
  database: 'temporal.db',
  /** The directory of the file store. */
  store: 'files',
  /** The path of the latest keeper's socket. */
  keeper: 'keeper.json',
  /** The running server's pid and port. */
  server: 'server.json',
};

export async function prepareDirectory(directory: string): Promise<void> {
  await mkdir(directory, { recursive: true, mode: 0o700 });
  // An existing .gitignore is the user's own.
  await writeFile(join(directory, '.gitignore'), '*\n', { flag: 'wx' }).catch(() => undefined);
}

/** A record that is missing, or was torn by a crash, reads as undefined. */
export async function readRecord<T>(file: string, schema: z.ZodType<T>): Promise<T | undefined> {
  try {
    return schema.parse(JSON.parse(await readFile(file, 'utf8')));
  } catch {
    return undefined;
  }
}
