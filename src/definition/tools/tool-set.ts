import type { SkillText } from '../../context/loaded.js';
import type { Sandbox } from '../loop/workspace.js';
import { KIND, type Marked } from '../mark.js';
import type { Needs, RunnableTool } from './tool.js';

/** What a pin's text says of a skill. */
export interface PinnedSkill extends SkillText {
  readonly name: string;
  readonly description: string;
  /** The description, the instructions and a digest of each file, as a person reviews them. */
  readonly pinned: string;
}

export interface Skill extends PinnedSkill {
  readonly files: ReadonlyMap<string, { readonly bytes: Uint8Array; readonly executable: boolean }>;
}

/** Several tools that are listed as one entry, and whose handling may depend on the loop's sandbox. */
export interface ToolSet<Context = unknown, State = unknown> extends Marked<'toolSet'>, Needs<Context, State> {
  /** @internal */
  readonly runnables: readonly RunnableTool[];
  /** @internal */
  readonly inSandbox: (sandbox: Sandbox) => ToolSet<Context, State>;
  /** Sorted by name. @internal */
  readonly skills?: readonly Skill[];
  /** @internal */
  readonly needsMemory?: true;
}

/** Makes a set that is the same in every sandbox. @internal */
export function toolSet(parts: Pick<ToolSet, 'runnables' | 'skills' | 'needsMemory'>): ToolSet {
  const set: ToolSet = Object.freeze({ [KIND]: 'toolSet' as const, ...parts, inSandbox: () => set });
  return set;
}
