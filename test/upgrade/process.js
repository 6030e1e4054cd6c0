// One build's client and workers, in a process of their own. The test calls `methods` over IPC.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { ledgerIn } from './ledger.js';
import { loadBuild } from './load-build.js';
import { loopsOf, TEAM_QUEUE } from './loops.js';

/** A few exchanges' worth, so that rollovers happen all through the test. */
const ROLLOVER_EVENTS = 60;

const [checkout, address, bundle] = process.argv.slice(2);
const build = await loadBuild(checkout);
const { Client, Connection } = build.sdk.client;
const client = new Client({ connection: await Connection.connect({ address }) });
let worker, running;

async function collect(value) {
  if (!value?.[Symbol.asyncIterator]) return value;
  const items = [];
  for await (const item of value) items.push(item);
  return items;
}

/** The application's own activity. It runs until its task is released, and notes a cancellation in the ledger. */
async function print(directory, task) {
  const { record, isReleased } = ledgerIn(directory);
  const context = build.sdk.activity.Context.current();
  record(task);
  for (; !isReleased(task); await sleep(200)) {
    context.heartbeat();
    if (!context.cancellationSignal.aborted) continue;
    record(`${task}-cancelled`);
    return context.cancelled;
  }
  return 'printed';
}

const methods = {
  bundle: async () => (await build.bundle()).code,
  async serve({ taskQueue, ...loopOptions }) {
    worker = await build.createLoopWorker({
      loops: loopsOf(build, loopOptions),
      taskQueue,
      connection: await build.sdk.worker.NativeConnection.connect({ address }),
      workflowBundle: { codePath: bundle },
      housekeeping: { rolloverEvents: ROLLOVER_EVENTS },
    });
    running = worker.run();
  },
  async serveTeam() {
    const team = await build.sdk.worker.Worker.create({
      taskQueue: TEAM_QUEUE,
      connection: await build.sdk.worker.NativeConnection.connect({ address }),
      workflowsPath: fileURLToPath(new URL('team-workflows.js', import.meta.url)),
      activities: { print },
      maxHeartbeatThrottleInterval: '1 s',
    });
    void team.run();
  },
  shutdown: () => worker.shutdown(),
  stopped: () => running,
  sessions: (options, method, ...args) => collect(new build.SessionClient(client, options)[method](...args)),
  async session(options, [id, sessionOptions], method, ...args) {
    return collect(await new build.SessionClient(client, options).session(id, sessionOptions)[method](...args));
  },
  workflow: (id, method, ...args) => client.workflow.getHandle(id)[method](...args),
};

process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));
process.on('message', async ({ call, method, args }) => {
  try {
    process.send({ call, value: await methods[method](...args) });
  } catch (error) {
    process.send({ call, error: { name: error.name, code: error.code, message: error.message, stack: error.stack } });
  }
});
process.send('ready');
