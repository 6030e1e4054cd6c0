import { z } from 'zod';
import type { SessionObjects } from '../../files/objects.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { present } from '../../session/present.js';
import type { Expectation } from '../../session/protocol/inputs.js';
import type { SessionState } from '../../session/state/state.js';
import { pendingOf } from '../../session/views/status.js';
import { readBackwards } from '../../store/log-reader.js';
import { isGap, lostError } from '../../store/losses.js';
import { NOTHING } from '../../workspace/snapshots/manifest.js';
import { byName } from '../../workspace/snapshots/objects.js';
import { SnapshotStore } from '../../workspace/snapshots/store.js';
import { treeOf, type WorkspaceTree } from '../../workspace/tree.js';
import { filesAt, type Address } from '../transport/address.js';
import { look, type Look } from './look.js';

export interface WorkspaceAt {
  /** The files after this many entries of the log, as a fork cut there would have them. Default: all entries. */
  readonly at?: number;
  /** The id of a pending request: the files that it is for. `diff()` then gives what its approver must see. */
  readonly request?: string;
}

const offset = z.int().nonnegative().optional();
const atFields = z
  .strictObject({ at: offset, request: z.string().optional() })
  .refine(({ at, request }) => at === undefined || request === undefined, 'give at or request, and not both');

export function refuseErased({ workspace }: SessionState, field: string, at: number): void {
  if (workspace?.keptFrom === undefined || at > workspace.keptFrom) return;
  throw new LongloopError(
    'not_found',
    `${field}: an erasure has removed the files as they were before offset ${workspace.keptFrom + 1}.`,
  );
}

/** The objects that hold the snapshots of a session that has a workspace. A delegate's may be another session's. */
export function workspaceObjects(address: Address, { workspace, origin, store }: SessionState): SessionObjects {
  const { session, nonce } = workspace?.owner ?? { session: address.id, nonce: origin.nonce };
  return filesAt({ ...address, id: session }, nonce).in(present(store, 'store'));
}

/** The snapshot after the first `at` entries. There is none before the workspace was set up. */
async function snapshotAt({ state, log }: Look, field: string, at: number): Promise<string | undefined> {
  if (at > state.length)
    throw new LongloopError('invalid_input', `${field}: the log has only ${state.length} entries.`);
  refuseErased(state, field, at);
  for await (const record of readBackwards(log, at)) {
    if (isGap(record)) throw lostError(record);
    if ('snapshot' in record && record.snapshot) return record.snapshot;
  }
  return undefined;
}

export async function readWorkspace(
  address: Address,
  expect: Expectation,
  options: WorkspaceAt,
): Promise<WorkspaceTree> {
  const { at, request } = parseInput('workspace options', atFields, options);
  const seen = await look(address, { expect });
  const { workspace } = seen.state;
  if (!workspace) {
    const cause = seen.state.pin?.manifest.workspace ? 'is set up at its first message' : 'needs a loop that has one';
    throw new LongloopError('not_found', `The session has no workspace. That ${cause}.`);
  }
  const shown = pendingOf(seen.state).find(({ id }) => id === request)?.workspace;
  if (request !== undefined && !shown)
    throw new LongloopError('not_found', `No request "${request}" about the workspace is pending.`);
  const name = shown?.snapshot ?? (at === undefined ? workspace.snapshot : await snapshotAt(seen, 'at', at));
  if (name === undefined)
    throw new LongloopError('not_found', `The workspace had not been set up at offset ${at ?? 0}.`);

  const store = new SnapshotStore(byName(workspaceObjects(address, seen.state)));
  return treeOf(store, await store.load(name), async (since) => {
    parseInput('diff options', z.object({ since: offset }), { since });
    const earlier = since === undefined ? (shown?.since ?? workspace.first) : await snapshotAt(seen, 'since', since);
    return earlier ? store.load(earlier) : NOTHING;
  });
}
