import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { workspaceFields } from '../../src/definition/loop/workspace.js';
import { directoryStore } from '../../src/files/index.js';
import { SessionObjects } from '../../src/files/objects.js';
import { Folders } from '../../src/workspace/folders.js';
import { unconfined } from '../../src/workspace/index.js';
import { byName, type Objects } from '../../src/workspace/snapshots/objects.js';
import { at, median, range, sum } from './lists.js';
import { copyTree } from './trees.js';

export interface SnapshotFigures {
  readonly commitMs: number;
  readonly gitMs: number;
  /** For one commit, on average over all of them, so with the layers that are merged. */
  readonly bytes: number;
  readonly puts: number;
  /** After one commit, and after all. */
  readonly restores: readonly { readonly ms: number; readonly tarMs: number }[];
}

const signal = new AbortController().signal;

async function timed(work: () => unknown): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Commits one-line edits of a tree and restores it, taking turns with git and tar. It changes the tree. */
export async function measureSnapshots(
  tree: string,
  scratch: string,
  commits: number,
  rounds: number,
): Promise<SnapshotFigures> {
  const store = directoryStore(join(scratch, 'store'));
  const stored = byName(
    new SessionObjects(store, { session: 's', nonce: 'n'.repeat(24), store: await store.id(), namespace: 'n' }),
  );
  const puts: number[] = [];
  const objects: Objects = {
    get: (name) => stored.get(name),
    put: (bytes) => (puts.push(bytes.length), stored.put(bytes)),
  };
  const owner = { key: 'k', definition: workspaceFields.parse({ sandbox: unconfined() }), objects };
  const open = (): Promise<Folders> => Folders.open({ directory: scratch }, console.error);
  const env = { PATH: process.env.PATH, GIT_DIR: join(scratch, 'git'), GIT_WORK_TREE: tree };
  const run = (program: string, ...args: string[]): unknown =>
    execFileSync(program, args, { cwd: tree, env, stdio: 'ignore' });
  const gitSnapshot = (): unknown => [run('git', 'add', '-A', '--force'), run('git', 'write-tree')];

  const warm = await open();
  let { snapshot } = await warm.setUp(owner, signal, copyTree.bind(null, tree));
  const archive = join(scratch, 'tree.tar.gz');
  run('tar', 'czf', archive, '.');
  run('git', 'init');
  // Git reads a file again if it is no older than the index, to the second.
  await sleep(1_000);
  gitSnapshot();

  const restore = async (): Promise<SnapshotFigures['restores'][number]> => {
    const [own, tar]: [number[], number[]] = [[], []];
    for (const round of range(rounds)) {
      const [cold, out] = [await open(), join(scratch, `out-${round}`)];
      mkdirSync(out);
      own.push(await timed(() => cold.use({ ...owner, snapshot, access: 'read', signal }, () => Promise.resolve())));
      tar.push(await timed(() => run('tar', 'xzf', archive, '-C', out)));
      await cold.close();
      rmSync(out, { recursive: true });
    }
    return { ms: median(own), tarMs: median(tar) };
  };

  const sources = readdirSync(join(tree, 'src'), { recursive: true, encoding: 'utf8' }).filter((path) =>
    path.endsWith('.ts'),
  );
  const [commitTimes, gitTimes]: [number[], number[]] = [[], []];
  const restores = [];
  puts.length = 0;
  for (const number of range(commits)) {
    const edit = (dir: string): void => {
      appendFileSync(join(dir, 'src', at(sources, number % sources.length)), `// Edit ${number}.\n`);
    };
    await warm.use({ ...owner, snapshot, access: 'write', signal }, async (lease) => {
      // Writing through `dir`, as a command would, leaves the commit to find the change.
      edit(lease.workspace.dir);
      const ms = await timed(async () => ({ snapshot } = await lease.commit()));
      if (number >= 10 * rounds) return;
      edit(tree);
      commitTimes.push(ms);
      gitTimes.push(await timed(gitSnapshot));
    });
    if (number === 0 || number === commits - 1) restores.push(await restore());
  }
  await warm.close();
  return {
    commitMs: median(commitTimes),
    gitMs: median(gitTimes),
    bytes: sum(puts) / commits,
    puts: puts.length / commits,
    restores,
  };
}
