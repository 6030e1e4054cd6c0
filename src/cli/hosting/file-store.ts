import { directoryStore } from '../../files/directory.js';
import type { FileStore } from '../../files/store.js';
import { badInput } from '../exit.js';

function storeAt(location: string): Promise<FileStore> {
  if (location.includes('://')) throw badInput('--files and LONGLOOP_FILES take the path of a directory.');
  return Promise.resolve(directoryStore(location));
}

/** `--files` comes first, then the loop file's export, then the variable. With none, an embedded server brings its own. */
export async function chosenStore(flag: string | undefined, exported?: FileStore): Promise<FileStore | undefined> {
  if (flag !== undefined) return storeAt(flag);
  return exported ?? (process.env.LONGLOOP_FILES ? storeAt(process.env.LONGLOOP_FILES) : undefined);
}
