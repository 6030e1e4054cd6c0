import { parseEnv } from 'node:util';
import { readText } from '../input.js';

/** Adds the files' variables to this process. A variable that is already set stays, and a later file beats an earlier one. */
export async function loadEnvFiles(files: readonly string[]): Promise<void> {
  for (const file of files.toReversed()) {
    for (const [name, value] of Object.entries(parseEnv(await readText(file)))) process.env[name] ??= value as string;
  }
}
