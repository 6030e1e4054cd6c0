import { CancellationScope, getExternalWorkflowHandle, startChild, workflowInfo } from '@temporalio/workflow';
import { afterChildCheck, childrenOf, type Child } from '../src/session/calls/children.js';
import { callAt, isEnding } from '../src/session/calls/table.js';
import { workId } from '../src/session/frozen/ids.js';
import type { Entry } from '../src/session/log/entries.js';
import { isWork } from '../src/session/log/wait-entries.js';
import { WORK_WORKFLOW } from '../src/session/protocol/names.js';
import { CHECK, outcomeOfFailure } from './activities.js';
import type { WorkInput } from './loop-work.js';
import type { RunCore } from './run-core.js';

/**
 * Supervises the workflows that work for a call: delegates, and the `loopWork` of a wait. A new run hears nothing from an
 * old run's children. So each is started once under an id made from its call, is abandoned, and reports by signal. The
 * session checks on one that has ended without a report, and on a timer on those that it cannot hear end.
 */
export class Children {
  readonly #run: RunCore;
  /** The children whose end this run will hear of, each with the promise of its start. */
  readonly #heard = new Map<string, Promise<void>>();
  #mayHaveEnded = false;

  constructor(run: RunCore) {
    this.#run = run;
  }

  /** The children that only a check can find ended. */
  get unheard(): Child[] {
    return childrenOf(this.#run.state).filter(({ workflowId }) => !this.#heard.has(workflowId));
  }

  /** True if there is reason to check them at once. */
  get mayHaveEnded(): boolean {
    return this.#mayHaveEnded;
  }

  start(type: string, workflowId: string, input: unknown, summary: string): void {
    const ended = (): void => {
      this.#suspect(workflowId);
    };
    const starting = CancellationScope.nonCancellable(async () => {
      const child = await startChild(type, {
        workflowId,
        args: [input],
        parentClosePolicy: 'ABANDON',
        cancellationType: 'ABANDON',
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        workflowTaskTimeout: workflowInfo().taskTimeoutMs,
        staticSummary: summary,
      });
      child.result().then(ended, ended);
      // After a reset of the session the start fails, and the check finds the child of the first time.
    }).catch(ended);
    this.#heard.set(workflowId, starting);
    this.#run.errand(starting);
  }

  /** Sends a signal, or with no name, cancels the child. The server would drop either if it came before the start. */
  async tell(workflowId: string, signal?: string, input?: unknown): Promise<void> {
    const telling = CancellationScope.nonCancellable(async () => {
      await this.#heard.get(workflowId);
      const child = getExternalWorkflowHandle(workflowId);
      await (signal === undefined ? child.cancel() : child.signal(signal, input));
    }).catch(() => {
      this.#suspect(workflowId);
    });
    this.#run.errand(telling);
    await telling;
  }

  /** Starts or stops the team's workflow or activity if this entry, which is about to be logged, begins or cuts short its wait. */
  follow(entry: Entry): void {
    const { state } = this.#run;
    if (entry.type === 'waiting' && isWork(entry.wait) && !isEnding(state, { ref: entry.call })) {
      const { id, tool, wait } = entry;
      const input: WorkInput = {
        v: 1,
        session: workflowInfo().workflowId,
        id,
        workflow: wait.workflow,
        activity: wait.activity,
      };
      this.start(WORK_WORKFLOW, workId(state.origin.nonce, id), input, tool);
    }
    const call =
      entry.type === 'wait_ended' && ['cancelled', 'timeout'].includes(entry.cause) && callAt(state, entry.call);
    if (call && call.phase === 'waiting' && isWork(call.wait)) void this.tell(workId(state.origin.nonce, call.wait.id));
  }

  /** Finds the children that have ended with no result in a report: one that was terminated, or had too much to say. */
  async check(): Promise<void> {
    const run = this.#run;
    this.#mayHaveEnded = false;
    const checkOne = async ({ workflowId, call }: Child): Promise<void> => {
      const input = { session: workflowId, nonce: run.state.origin.nonce, callId: call.id };
      const found = await run.activity('checkChild', input, CHECK).catch(outcomeOfFailure);
      if (found.kind !== 'failed' && found.kind !== 'aborted') run.log(afterChildCheck(run.state, workflowId, found));
    };
    await Promise.all(this.unheard.map(checkOne));
  }

  #suspect(workflowId: string): void {
    this.#heard.delete(workflowId);
    this.#mayHaveEnded ||= this.unheard.some((child) => child.workflowId === workflowId);
    this.#run.changes += 1;
  }
}
