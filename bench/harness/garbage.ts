import { once } from 'node:events';
import { Session } from 'node:inspector/promises';
import { setTimeout as sleep } from 'node:timers/promises';

const COLLECT = 'HeapProfiler.collectGarbage';
/** V8 hands freed pages back to the system in the background. */
const RELEASE_MS = 500;

/** Collects in every thread. Workflows have a thread and a heap of their own, which `gc()` does not reach. */
export async function collectGarbage(): Promise<void> {
  const inspector = new Session();
  const threads: string[] = [];
  inspector.connect();
  inspector.on('NodeWorker.attachedToWorker', ({ params }) => threads.push(params.sessionId));
  await inspector.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  await inspector.post(COLLECT);
  for (const sessionId of threads) {
    await Promise.all([
      once(inspector, 'NodeWorker.receivedMessageFromWorker'),
      inspector.post('NodeWorker.sendMessageToWorker', {
        sessionId,
        message: JSON.stringify({ id: 1, method: COLLECT }),
      }),
    ]);
  }
  await sleep(RELEASE_MS);
  inspector.disconnect();
}
