import { existsSync } from 'node:fs';
import { chmod, mkdir, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Mount } from '../definition/loop/workspace.js';
import type { Skill } from '../definition/tools/tool-set.js';

/** A copy is made whole again after this long, in case something like a cleaner of /tmp has been at it. */
const TRUSTED_MS = 60_000;

interface Copy {
  readonly source: string;
  checkedAt: number;
  written: Promise<void>;
}

/** A file gets its name once it is whole, so a write that fails leaves nothing that would pass for it. */
async function writeMissing(source: string, skills: readonly Skill[]): Promise<void> {
  const part = `${source}.part`;
  for (const { name, files } of skills) {
    for (const [path, { bytes, executable }] of files) {
      const file = join(source, name, path);
      if (existsSync(file)) continue;
      await mkdir(dirname(file), { recursive: true });
      await writeFile(part, bytes);
      await chmod(part, executable ? 0o755 : 0o644);
      await rename(part, file);
    }
  }
}

/** A worker's copies of its loops' skills, as they were when they were pinned. A sandbox shows them at `/skills`. */
export class SkillFiles {
  readonly #parent: string;
  readonly #copies = new Map<readonly Skill[], Copy>();

  constructor(parent: string) {
    this.#parent = parent;
  }

  async mount(skills: readonly Skill[]): Promise<Mount> {
    const source = join(this.#parent, `skills-${this.#copies.size}`);
    const copy = this.#copies.get(skills) ?? { source, checkedAt: 0, written: Promise.resolve() };
    this.#copies.set(skills, copy);
    const write = (): Promise<void> => writeMissing(copy.source, skills);
    if (Date.now() - copy.checkedAt < TRUSTED_MS) copy.written = copy.written.catch(write);
    else [copy.written, copy.checkedAt] = [copy.written.then(write, write), Date.now()];
    await copy.written;
    return { source: copy.source, target: '/skills' };
  }
}
