import { workspaceObjects } from '../../client/read/workspace.js';
import { filesAt, type Address } from '../../client/transport/address.js';
import type { Eraser } from '../../session/log/erasure.js';
import type { SessionState } from '../../session/state/state.js';
import { byName } from '../../workspace/snapshots/objects.js';
import { rewrite, type Rewritten } from '../../workspace/snapshots/rewrite.js';
import { SnapshotStore } from '../../workspace/snapshots/store.js';

/** Copies a session's newest snapshot, without the text, to the incarnation that an erasure makes. */
export type WorkspaceErasure = (state: SessionState) => Promise<Rewritten | undefined>;

export function workspaceErasure(address: Address, nonce: string, eraser: Eraser): WorkspaceErasure {
  return async (state) => {
    if (!state.workspace) return undefined;
    const from = workspaceObjects(address, state);
    const to = new SnapshotStore(byName(filesAt(address, nonce).in(from.store)));
    return rewrite(new SnapshotStore(byName(from)), state.workspace.snapshot, to, (text) => eraser.fromText(text));
  };
}
