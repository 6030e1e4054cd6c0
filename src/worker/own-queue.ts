import { Worker, type WorkerOptions } from '@temporalio/worker';
import type { OwnQueue } from '../../activities/home.js';

/** Makes the worker that polls this one's own task queue. It runs only activities, and no deployment version lists its queue. */
export function createOwnWorker(options: WorkerOptions, home: OwnQueue): Promise<Worker> {
  const { workflowsPath, workflowBundle, bundlerOptions, workerDeploymentOptions, interceptors, ...others } = options;
  return Worker.create({ ...others, interceptors: { activity: interceptors?.activity }, taskQueue: home.name });
}

/** Makes two workers run and stop as one. When they begin to stop, their sessions are told to go elsewhere. */
export function joinWorkers(main: Worker, own: Worker, home: OwnQueue): void {
  const [run, shutdown] = [main.run.bind(main), main.shutdown.bind(main)];
  let handedOver: Promise<void> | undefined;
  const stop = (): void => {
    handedOver ??= home.handOver();
    if (own.getState() === 'RUNNING') own.shutdown();
    if (main.getState() === 'RUNNING') shutdown();
  };
  main.shutdown = () => {
    shutdown();
    stop();
  };
  main.run = async () => {
    const ended = await Promise.allSettled([run().finally(stop), own.run().finally(stop)]);
    await handedOver;
    for (const one of ended) if (one.status === 'rejected') throw one.reason;
  };
}
