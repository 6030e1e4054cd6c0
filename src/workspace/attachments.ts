import { mkdir, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LostObjectError } from '../files/errors.js';
import { head } from '../messages/text.js';

/** Where a sandbox shows a session's attachments. */
export const ATTACHMENTS_PATH = '/attachments';
const NAME_BYTES = 200;
const UNFINISHED = '.unfinished';

export interface Attached {
  readonly id: string;
  readonly name: string;
  readonly size: number;
  read(): Promise<Uint8Array>;
}

/** One name of a path that needs no quotes in a shell. Its end is kept, since that has the extension. */
export function safeName(name: string): string {
  const reversed = (text: string): string => Array.from(text).reverse().join('');
  const short = reversed(head(reversed(name.replace(/[^\p{L}\p{N}._-]/gu, '_')), NAME_BYTES));
  return short.replace(/^[.-]/, '_') || 'file';
}

/** Makes a folder hold exactly these attachments, each as `<id>/<safe name>`. One that is lost is left out. */
export async function layOut(dir: string, attachments: readonly Attached[]): Promise<void> {
  await mkdir(dir, { recursive: true });
  const missing = new Map(attachments.map((one) => [safeName(one.id), one]));
  for (const id of await readdir(dir)) if (!missing.delete(id)) await rm(join(dir, id), { recursive: true });
  for (const [id, attachment] of missing) {
    const bytes = await attachment.read().catch((error: unknown) => {
      if (!(error instanceof LostObjectError)) throw error;
    });
    if (!bytes) continue;
    await mkdir(join(dir, UNFINISHED));
    await writeFile(join(dir, UNFINISHED, safeName(attachment.name)), bytes, { mode: 0o444 });
    await rename(join(dir, UNFINISHED), join(dir, id));
  }
}
