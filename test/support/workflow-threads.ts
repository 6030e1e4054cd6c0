import { afterAll } from '@jest/globals';
import { Worker } from '@temporalio/worker';

/** How many threads one test file leaves to the next. */
const KEPT = 2;

/**
 * Lets a worker take over the workflow thread of one that has stopped, in this test file or an earlier one. Starting and
 * warming a thread costs a second of CPU, which is more than most tests do. Nothing of a session carries over, since a
 * worker evicts all workflows as it stops. The SDK has no option for this, so we wrap its protected factory. Worker
 * processes always have a new thread.
 */
export function reuseWorkflowThreads(bundlePath: string) {
  const idle: any[] = (globalThis as any).idleWorkflowThreads;
  const factory = Worker as any;
  const create = factory.createWorkflowCreator.bind(Worker);
  /** An idle thread must not keep the process alive. */
  const hold = (creator: any, isHeld: boolean) => {
    for (const { workerThread } of creator.workerThreadClients) workerThread[isHeld ? 'ref' : 'unref']();
    return creator;
  };

  factory.createWorkflowCreator = async (bundle: any, options: any, logger: unknown) => {
    // These are fixed when a thread starts.
    const isUsual =
      bundle.filename === bundlePath &&
      options.reuseV8Context &&
      !options.debugMode &&
      !options.patchActivationCallback;
    if (!isUsual) return create(bundle, options, logger);

    const creator = hold(idle.pop() ?? (await create(bundle, options, logger)), true);
    return {
      createWorkflow: (workflow: unknown) => creator.createWorkflow(workflow),
      destroy: async () => void idle.push(hold(creator, false)),
    };
  };
  afterAll(() => Promise.all(idle.splice(KEPT).map((creator) => hold(creator, true).destroy())));
}
