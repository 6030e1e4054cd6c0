import { createHash } from 'node:crypto';
import type { Session } from '../client/session.js';

/** Describes each path of a session's workspace, for comparing runs. Git's own files differ every time, and are left out. */
export async function filesOf(session: Session): Promise<Record<string, string>> {
  const tree = await session.workspace();
  const described: [string, string][] = [];
  for (const { path, type, mode, target } of await tree.list()) {
    if (/(?:^|\/)\.git(?:\/|$)/.test(path)) continue;
    const content =
      type === 'file'
        ? createHash('sha256')
            .update(await tree.read(path))
            .digest('hex')
            .slice(0, 16)
        : target;
    described.push([path, [type, mode.toString(8), content].join(' ').trim()]);
  }
  return Object.fromEntries(described);
}
