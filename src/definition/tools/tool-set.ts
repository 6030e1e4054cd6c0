import type { Sandbox } from '../loop/workspace.js';
import type { Marked } from '../mark.js';
import type { Needs, RunnableTool } from './tool.js';

/** Several tools that are listed as one entry, and whose handling depends on the loop's sandbox. */
export interface ToolSet<Context = unknown, State = unknown> extends Marked<'toolSet'>, Needs<Context, State> {
  /** @internal */
  readonly runnables: readonly RunnableTool[];
  /** @internal */
  readonly inSandbox: (sandbox: Sandbox) => ToolSet<Context, State>;
}
