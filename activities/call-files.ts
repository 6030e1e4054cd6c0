import type { Workspace } from '../src/definition/loop/workspace.js';
import type { ToolOutput } from '../src/definition/tools/tool-output.js';
import { LongloopError } from '../src/session/errors.js';
import { WORKSPACE_TEXT } from '../src/session/frozen/texts.js';
import type { Lease } from '../src/workspace/folders.js';

const NAMED = 20;

/** The files of one attempt at a call. They are committed once its tool has ended, and before its result is made. */
export class CallFiles {
  readonly workspace: Workspace;
  /** The snapshot that the call has made, if it changed anything. */
  snapshot?: string;
  /** The call passed a limit, so none of its changes count. */
  isRolledBack = false;
  readonly #lease: Lease;
  readonly #before: string;
  #note?: Promise<string | undefined>;

  constructor(lease: Lease, snapshot: string) {
    this.workspace = lease.workspace;
    this.#lease = lease;
    this.#before = snapshot;
  }

  /** Commits, once. It gives what the model must be told of that, if anything. */
  commit(): Promise<string | undefined> {
    return (this.#note ??= this.#commit());
  }

  /** Commits, and adds to the tool's output what the model must be told. */
  async amended(output: ToolOutput): Promise<ToolOutput> {
    const { prepareError } = this.#lease;
    const notes = [await this.commit(), prepareError && WORKSPACE_TEXT.unprepared(prepareError)].filter(Boolean);
    if (notes.length === 0) return output;
    return {
      ...output,
      status: this.isRolledBack ? 'failed' : output.status,
      text: [output.text, ...notes].join('\n').trimStart(),
    };
  }

  async #commit(): Promise<string | undefined> {
    try {
      const { snapshot, unkept } = await this.#lease.commit();
      if (snapshot !== this.#before) this.snapshot = snapshot;
      return unkept.length > 0 ? WORKSPACE_TEXT.unkept(someOf(unkept).join(', ')) : undefined;
    } catch (error) {
      if (!(error instanceof LongloopError) || error.code !== 'too_large') throw error;
      this.isRolledBack = true;
      return WORKSPACE_TEXT.overLimit(error.message);
    }
  }
}

export function someOf(paths: readonly string[]): string[] {
  return [...paths.slice(0, NAMED), ...(paths.length > NAMED ? [`and ${paths.length - NAMED} more`] : [])];
}
