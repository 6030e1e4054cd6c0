import { refuseErased, workspaceObjects } from '../../client/read/workspace.js';
import { filesAt, type Address } from '../../client/transport/address.js';
import type { Entry, LogRecord } from '../../session/log/entries.js';
import { present } from '../../session/present.js';
import type { SessionState } from '../../session/state/state.js';
import { objectsOfSnapshots, snapshotsIn } from '../../workspace/snapshots/reach.js';

/** Gives a fork its own copy of each snapshot that its entries name. */
export class ForkedWorkspace {
  readonly #source: Address;
  readonly #state: SessionState;
  readonly #target: Address;
  readonly #names = new Set<string>();

  /** `state` is the source's. It throws if the files at the cut have been erased. */
  constructor(source: Address, state: SessionState, target: Address, at = state.length) {
    refuseErased(state, 'at', at);
    this.#source = source;
    this.#state = { ...state };
    this.#target = target;
  }

  note(record: LogRecord): void {
    if (record.offset < (this.#state.workspace?.keptFrom ?? 0)) return;
    for (const name of snapshotsIn(record)) this.#names.add(name);
  }

  async copyTo(fork: SessionState, names: readonly string[] = [...this.#names]): Promise<void> {
    if (names.length === 0) return;
    const objects = workspaceObjects(this.#source, this.#state);
    const copies = filesAt(this.#target, fork.origin.nonce).in(objects.store);
    await objects.copyTo(copies, await objectsOfSnapshots(objects, names));
  }

  /** For a fork of a log that has a gap, which takes the files that its source has now. */
  async salvage(fork: SessionState): Promise<Entry[]> {
    const { workspace, store } = this.#state;
    if (!workspace) return [];
    const entry = {
      type: 'workspace',
      snapshot: workspace.snapshot,
      first: workspace.first,
      store: present(store, 'store'),
    } as const;
    await this.copyTo(fork, snapshotsIn(entry));
    return [entry];
  }
}
