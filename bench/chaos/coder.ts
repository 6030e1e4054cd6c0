import { createHash, randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineTool, type Tool } from '../../src/index.js';
import { unconfined, type WorkspaceTree } from '../../src/workspace/index.js';
import { draw } from '../harness/random.js';
import { callInput, record } from './ledger.js';

// A coder's tools edit a workspace. Each attempt at an edit has a stamp of its own, which goes into the files and into
// its result, so the results alone say what the files must be.

const LONGEST_PAUSE_MS = 400;
const FAILURE_SHARE = 0.15;

/** The text of each file, by its path. */
export type Files = Readonly<Record<string, string>>;

export const FIRST_FILES: Files = { journal: '' };

export const coderWorkspace = {
  sandbox: unconfined(),
  setup: ({ dir }: { dir: string }): Promise<void> => writeFile(join(dir, 'journal'), ''),
};

/** An edit appends to one file, rewrites one at the same size, and makes or removes a third. */
const SECOND_HALF = 'printf %s "$1" > latest; if [ -e toggle ]; then rm toggle; else printf %s "$1" > toggle; fi';

export function afterEdit({ journal = '', toggle }: Files, stamp: string): Files {
  return { journal: `${journal}${stamp}\n`, latest: stamp, ...(toggle === undefined && { toggle: stamp }) };
}

export async function readFiles(tree: Pick<WorkspaceTree, 'list' | 'read'>): Promise<Files> {
  const files: Record<string, string> = {};
  for (const { path } of await tree.list()) files[path] = String(await tree.read(path));
  return files;
}

export function digestOf(files: Files): string {
  return createHash('sha256')
    .update(JSON.stringify(Object.entries(files).sort()))
    .digest('hex');
}

/** What a result says: the digest of the files that its call found, and the stamp of the edit that it made. */
export function claimsOf(text: string): { found?: string; stamp?: string } {
  return { found: /Found (\w{64})/.exec(text)?.[1], stamp: /Stamped ([\w-]{36})/.exec(text)?.[1] };
}

/** The ledger gets a line for each attempt that has begun to change the files. */
export function coderTools(ledger: string, heartbeatTimeout: number): Tool[] {
  const common = { input: callInput, heartbeatTimeout };
  const editor = (name: string, handling: { idempotent?: true }): Tool =>
    defineTool({
      ...common,
      ...handling,
      name,
      description: 'Edit the files.',
      workspace: 'write',
      async run({ task: ref }, { workspace, loopId: session }) {
        const [found, stamp] = [await readFiles(workspace), randomUUID()];
        await workspace.write('journal', `${found.journal ?? ''}${stamp}\n`);
        record(ledger, { what: 'edit', ref, key: stamp, session });
        // A fault here leaves half an edit on the worker's disk.
        await sleep(draw(`during ${ref}`) * LONGEST_PAUSE_MS);
        await workspace.exec(['sh', '-c', SECOND_HALF, 'sh', stamp]);
        const text = `Found ${digestOf(found)}. Stamped ${stamp}.`;
        if (draw(`fail ${ref}`) < FAILURE_SHARE) throw new Error(text);
        return text;
      },
    });
  const look = defineTool({
    ...common,
    name: 'look',
    description: 'Read the files.',
    workspace: 'read',
    run: async (_, { workspace }) => `Found ${digestOf(await readFiles(workspace))}.`,
  });
  return [editor('edit', {}), editor('amend', { idempotent: true }), look];
}
