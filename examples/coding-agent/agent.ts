/**
 * A coding agent. It works on a clone in a sandbox with no network, and pushes a branch once a person has approved the diff.
 * It needs git and bubblewrap. `main.ts` runs it with a scripted model; give `codingAgent` a real client and model instead.
 */
import { execFile } from 'node:child_process';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { defineLoop, defineTool, type InferenceClient, type Loop, type Model } from 'longloop';
import { bubblewrap, workspaceTools, type Workspace, type WorkspaceOptions } from 'longloop/workspace';
import { z } from 'zod';

export const context = z.object({
  /** A path or a URL. The worker's git has the credentials for it, and the workspace has none. */
  repository: z.string(),
  /** The commit to start from, and the branch to push. */
  base: z.hex().length(40),
  branch: z.string().regex(/^agent\/[\w-]+$/),
});
export type Context = z.infer<typeof context>;

async function git(cwd: string, args: string[], signal: AbortSignal, input?: Buffer): Promise<string> {
  const running = promisify(execFile)('git', args, { cwd, signal, maxBuffer: Infinity });
  running.child.stdin?.on('error', () => undefined).end(input);
  return (await running).stdout;
}

/**
 * Describes a commit of the workspace's files, for `git fast-import`. The workspace's own `.git` plays no part in it.
 * `tree` lists the base, whose submodules are empty folders in the workspace, and stay as long as those do.
 */
async function commitOf(workspace: Workspace, base: string, tree: string, message: string): Promise<Buffer> {
  const submodules = new Map(
    Array.from(tree.matchAll(/(?:^|\0)160000 commit (\w+)\t([^\0]+)/g), ([, commit, path]) => [path, commit]),
  );
  const data = (bytes: Buffer): Buffer[] => [Buffer.from(`data ${bytes.length}\n`), bytes, Buffer.from('\n')];
  const escaped = (path: string): string =>
    Array.from(Buffer.from(path), (byte) => `\\${byte.toString(8).padStart(3, '0')}`).join('');
  const parts = [
    Buffer.from(`commit refs/heads/new\ncommitter Agent <agent@example.com> ${Math.floor(Date.now() / 1_000)} +0000\n`),
    ...data(Buffer.from(message)),
    Buffer.from(`from ${base}\ndeleteall\n`),
  ];
  for (const { path, type, mode, target } of await workspace.list()) {
    if (/(?:^|\/)\.git(?:\/|$)/i.test(path)) continue;
    if (/\p{Surrogate}/u.test(path + (target ?? '')))
      throw new Error(`Rename ${JSON.stringify(path)}: it is not UTF-8.`);
    if (type === 'directory') {
      const commit = submodules.get(path);
      if (commit) parts.push(Buffer.from(`M 160000 ${commit} "${escaped(path)}"\n`));
      continue;
    }
    const kind = type === 'link' ? '120000' : mode & 0o100 ? '100755' : '100644';
    parts.push(Buffer.from(`M ${kind} inline "${escaped(path)}"\n`));
    parts.push(...data(target === undefined ? await workspace.read(path) : Buffer.from(target)));
  }
  return Buffer.concat(parts);
}

/**
 * The approver sees the files, so the files are what is pushed, and not a commit that the model made. Git runs on the worker
 * only in a fresh repository, since the hooks and the configuration in the workspace are the model's.
 */
export const push = defineTool({
  name: 'push',
  description: 'Push all files of the workspace as one commit, once a person has approved them.',
  input: z.object({ message: z.string().min(1) }),
  approval: true,
  workspace: 'read',
  async run({ message }, { workspace, context, signal }) {
    const { repository, base, branch } = context as Context;
    const fresh = await mkdtemp(join(tmpdir(), 'push-'));
    try {
      await git(fresh, ['init', '--bare'], signal);
      await git(fresh, ['fetch', '--', repository, base], signal);
      const tree = await git(fresh, ['ls-tree', '-rz', base], signal);
      await git(fresh, ['fast-import'], signal, await commitOf(workspace, base, tree, message));
      await git(fresh, ['push', '--force', '--', repository, `new:refs/heads/${branch}`], signal);
      return `Pushed ${branch}.`;
    } finally {
      await rm(fresh, { recursive: true, force: true });
    }
  },
});

export const workspace: WorkspaceOptions<Context> = {
  sandbox: bubblewrap(),
  async setup({ dir, context: { repository, base }, signal }) {
    // A clone would keep the URL, which may hold a token.
    await git(dir, ['init'], signal);
    await git(dir, ['fetch', '--no-write-fetch-head', '--', repository, base], signal);
    // The files are pushed as they are, so the checkout must not convert them.
    await mkdir(join(dir, '.git/info'), { recursive: true });
    await writeFile(join(dir, '.git/info/attributes'), '* -text -ident -filter -working-tree-encoding\n');
    await git(dir, ['checkout', '-b', 'work', base], signal);
  },
};

export function codingAgent(client: InferenceClient, model: Model): Loop<Context> {
  return defineLoop({
    name: 'coder',
    client,
    model,
    system: 'You fix bugs in the repository in your workspace. Run its tests first, and push when they pass.',
    context,
    workspace,
    tools: [workspaceTools(), push],
  });
}
