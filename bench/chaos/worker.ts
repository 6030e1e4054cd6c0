import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from '@temporalio/worker';
import { z } from 'zod';
import { directoryStore } from '../../src/files/index.js';
import { defineLoop, defineTool, type Tool } from '../../src/index.js';
import { anthropic } from '../../src/providers/index.js';
import { createLoopWorker } from '../../src/worker/index.js';
import { prose } from '../harness/prose.js';
import { draw } from '../harness/random.js';
import { serve } from '../harness/serve.js';
import { connect } from '../workers/connect.js';
import { listenTool } from './bursts.js';
import { coderTools, coderWorkspace } from './coder.js';
import { BLOCK_MS, BLOCK_SIGNAL } from './faults.js';
import { callInput, record, type LedgerLine } from './ledger.js';
import { JOB_QUEUE, jobActivities, orderState, orderTool } from './orders.js';

/** A few steps' worth, so that rollovers meet approvals, delegates and kills. */
const ROLLOVER_EVENTS = 60;
const LONGEST_PAUSE_MS = 400;
/** Large enough that a session soon has a tail to seal. */
const RESULT_BYTES = 4_096;

/** Far below the default, so that freezes and blocks outlast it, and the results of charges come late. */
const CHARGE_HEARTBEAT_MS = 5_000;

let blocksDue = 0;
process.on(BLOCK_SIGNAL, () => (blocksDue += 1));

/** Blocks the event loop as a synchronous call would, but uses no CPU. */
function blockIfDue(): void {
  if (blocksDue === 0) return;
  blocksDue -= 1;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, BLOCK_MS);
}

await serve(async (settings) => {
  const ledger = z.string().parse(settings.ledger);
  // The pauses let a fault fall before the effect, or between the effect and its result.
  const tool = (
    name: LedgerLine['what'],
    handling: { idempotent?: true; approval?: true; heartbeatTimeout?: number },
  ): Tool =>
    defineTool({
      name,
      description: `Make one ${name}.`,
      input: callInput,
      ...handling,
      run: async ({ task: ref }, { idempotencyKey: key, loopId: session }) => {
        const started = Date.now();
        await sleep(draw(`before ${ref}`) * LONGEST_PAUSE_MS);
        record(ledger, { what: name, ref, key, session, started });
        if (name === 'charge') blockIfDue();
        await sleep(draw(`after ${ref}`) * LONGEST_PAUSE_MS);
        return prose(ref, RESULT_BYTES);
      },
    });
  const both = {
    client: anthropic({ baseURL: z.string().parse(settings.providerUrl), apiKey: 'unused' }),
    model: { provider: 'anthropic', name: 'scripted' },
    tools: [
      tool('charge', { heartbeatTimeout: CHARGE_HEARTBEAT_MS }),
      tool('upsert', { idempotent: true }),
      tool('refund', { approval: true }),
      orderTool(ledger, CHARGE_HEARTBEAT_MS),
    ],
    state: orderState,
  };
  const assistant = defineLoop({ ...both, name: 'assistant', description: 'Does a part of the job.' });
  const inbox = defineLoop({ name: 'inbox', client: both.client, model: both.model, tools: [listenTool()] });
  const coder = defineLoop({
    name: 'coder',
    client: both.client,
    model: both.model,
    workspace: coderWorkspace,
    tools: coderTools(ledger, CHARGE_HEARTBEAT_MS),
  });
  const options = await connect(settings, 'WARN');
  const sessions = await createLoopWorker({
    ...options,
    loops: [defineLoop({ ...both, name: 'clerk', delegates: [assistant] }), inbox, coder],
    files: directoryStore(z.string().parse(settings.files)),
    workspaces: { directory: z.string().parse(settings.disk) },
    housekeeping: { rolloverEvents: ROLLOVER_EVENTS },
  });
  const jobs = await Worker.create({
    connection: options.connection,
    taskQueue: JOB_QUEUE,
    activities: jobActivities(ledger),
  });
  return {
    async run() {
      await Promise.all([sessions.run(), jobs.run()]);
    },
  };
});
