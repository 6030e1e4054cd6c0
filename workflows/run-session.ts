import { executeChild, type ChildWorkflowOptions } from '@temporalio/workflow';
import type { Reply } from '../src/session/log/entries.js';
import { DEFAULT_TASK_QUEUE, SESSION_WORKFLOW } from '../src/session/protocol/names.js';
import type { SessionInput } from '../src/session/protocol/start-input.js';

/** All that this helper needs of a loop's type. Import the loop with `import type`, which keeps it out of the sandbox. */
interface Typed {
  readonly '~types'?: { readonly context: unknown; readonly output: unknown };
}

export interface RunSessionInput<L extends Typed> extends Omit<SessionInput, 'message' | 'context' | 'once'> {
  readonly message: string;
  readonly context?: NonNullable<L['~types']>['context'];
}

/**
 * Runs one exchange of a loop as a child of the calling workflow, on the `longloop` task queue unless another is given.
 * It throws a `ChildWorkflowFailure` if the exchange failed. Closing the parent cancels the session.
 */
export function runSession<L extends Typed = Typed>(
  input: RunSessionInput<L>,
  options: ChildWorkflowOptions = {},
): Promise<Reply<NonNullable<L['~types']>['output']>> {
  return executeChild(SESSION_WORKFLOW, {
    taskQueue: DEFAULT_TASK_QUEUE,
    parentClosePolicy: 'REQUEST_CANCEL',
    ...options,
    args: [{ ...input, once: true }],
  });
}
