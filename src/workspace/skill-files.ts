import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Mount } from '../definition/loop/workspace.js';
import type { Skill } from '../definition/tools/tool-set.js';

/** A worker's copies of its loops' skills, as they were when they were pinned. A sandbox shows them at `/skills`. */
export class SkillFiles {
  readonly #parent: string;
  readonly #mounts = new Map<readonly Skill[], Promise<Mount>>();

  constructor(parent: string) {
    this.#parent = parent;
  }

  mount(skills: readonly Skill[]): Promise<Mount> {
    const mount =
      this.#mounts.get(skills) ??
      this.#write(skills).catch((error: unknown) => {
        this.#mounts.delete(skills);
        throw error;
      });
    this.#mounts.set(skills, mount);
    return mount;
  }

  async #write(skills: readonly Skill[]): Promise<Mount> {
    const source = await mkdtemp(join(this.#parent, 'skills-'));
    for (const { name, files } of skills) {
      for (const [path, { bytes, executable }] of files) {
        await mkdir(dirname(join(source, name, path)), { recursive: true });
        await writeFile(join(source, name, path), bytes, { mode: executable ? 0o555 : 0o444 });
      }
    }
    return { source, target: '/skills' };
  }
}
