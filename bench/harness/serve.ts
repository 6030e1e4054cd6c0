import { z } from 'zod';
import { collectGarbage } from './garbage.js';

// The worker's side of a `WorkerProcess`. The peer uses it too, so it must not import Temporal's SDK: two versions of
// that cannot share a process.

const workerSettings = z.strictObject({
  address: z.string(),
  namespace: z.string().optional(),
  taskQueue: z.string(),
  bundle: z.string().optional(),
  providerUrl: z.string().optional(),
  progressPaceMs: z.number().optional(),
  searchAttributes: z.boolean().optional(),
  /** The directory of the worker's own copies of workspaces. */
  disk: z.string().optional(),
  ledger: z.string().optional(),
  /** The directory of a file store. */
  files: z.string().optional(),
});
export type WorkerSettings = z.infer<typeof workerSettings>;

export interface Report {
  readonly type: 'ready' | 'memory' | 'request' | 'hanging' | 'hanging-once';
  readonly bytes: number;
  /** Milliseconds since the epoch. */
  readonly time: number;
}

export function report(type: Report['type'], bytes = 0): void {
  process.send?.({ type, bytes, time: Date.now() } satisfies Report);
}

/** Runs a worker until SIGTERM, or until the parent process is gone. */
export async function serve(create: (settings: WorkerSettings) => Promise<{ run(): Promise<void> }>): Promise<void> {
  process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
  process.on('message', () => {
    void collectGarbage().then(() => {
      report('memory', process.memoryUsage.rss());
    });
  });
  const worker = await create(workerSettings.parse(JSON.parse(process.argv[2] ?? '')));
  const running = worker.run();
  report('ready');
  await running;
  process.exit();
}
