import { setTimeout as sleep } from 'node:timers/promises';
import { WithStartWorkflowOperation } from '@temporalio/client';
import type { Session } from '../../src/index.js';
import { actionsOf, counted, type Actions } from '../harness/actions.js';
import { NAMES } from '../harness/contenders.js';
import { shared, type Lab, type WorkerKind } from '../harness/lab.js';
import { sum } from '../harness/lists.js';
import { executions, totalBytes } from '../harness/stored.js';
import { figure, target, type Row, type Table } from '../harness/table.js';
import { DONE, PIECE_MS, type Job } from '../workers/paced.js';

const QUEUE = 'actions';
const ID = 'counted';
const TOOL_SECONDS = 600;
const DAY_SECONDS = 86_400;
const CHAT: Job = { calls: [], modelMs: 0, toolMs: 0, streams: true, needsApproval: false };

const ACTIVITIES = /ScheduleActivityTask|activity_retry/;
const COLUMNS = {
  Activities: ACTIVITIES,
  Heartbeats: /Heartbeat/,
  Queries: /Query/,
  'Updates and signals': /Update|Signal/,
};

interface Case {
  readonly measure: string;
  readonly kind: WorkerKind;
  readonly variant?: string;
  /** Does the work in a namespace of its own, and returns the actions that count. */
  readonly run: (lab: Lab, kind: WorkerKind) => Promise<Actions>;
  readonly most?: { readonly actions: number; readonly activities?: number };
}

interface Counted extends Case {
  readonly lab: Lab;
  readonly actions: Actions;
}

function sessionOf(lab: Lab): Session {
  return lab.sessions(QUEUE).session(ID, { loop: 'paced' });
}

/** Sends the job as a message, starting the conversation if need be, and waits for the answer. */
async function ask(lab: Lab, kind: WorkerKind, job: Job): Promise<void> {
  const message = JSON.stringify(job);
  if (kind === 'longloop') {
    checkAnswer((await sessionOf(lab).ask(message)).text);
    return;
  }
  const startWorkflowOperation = new WithStartWorkflowOperation('chat', {
    workflowId: ID,
    taskQueue: QUEUE,
    workflowIdConflictPolicy: 'USE_EXISTING',
  });
  const activities = job.calls.length + 1 + sum(job.calls);
  const args: [unknown] = [kind === 'floor' ? activities : message];
  const answer: unknown = await lab.client.workflow.executeUpdateWithStart('ask', { args, startWorkflowOperation });
  if (kind === 'peer') checkAnswer(String(answer));
}

function checkAnswer(text: string): void {
  if (!text.endsWith(DONE)) throw new Error(`The job was not done. The answer is ${JSON.stringify(text)}.`);
}

function firstExchange(job: Job): Case['run'] {
  return (lab, kind) => actionsOf(lab, () => ask(lab, kind, job));
}

function laterExchange(job: Job): Case['run'] {
  return async (lab, kind) => {
    await ask(lab, kind, CHAT);
    return actionsOf(lab, () => ask(lab, kind, job));
  };
}

async function untilEntry(session: Session, type: string): Promise<void> {
  for await (const event of session.watch()) if (event.type === 'entry' && event.entry.type === type) return;
}

function watchedExchange(job: Job): Case['run'] {
  return (lab) =>
    actionsOf(lab, async () => {
      const session = sessionOf(lab);
      const [reply] = await Promise.all([session.ask(JSON.stringify(job)), untilEntry(session, 'reply')]);
      checkAnswer(reply.text);
    });
}

/** Counts only the waiting, from when the request is pending. Then it approves, to show that the caller still waits. */
function waitingForApproval(seconds: number): Case['run'] {
  return async (lab, kind) => {
    const session = sessionOf(lab);
    const asking = ask(lab, kind, { ...CHAT, calls: [1], needsApproval: true });
    await untilEntry(session, 'approval_requested');
    const actions = await actionsOf(lab, () => sleep(seconds * 1_000));
    for (const { id } of (await session.status()).pending) await session.decide({ id, approved: true });
    await asking;
    return actions;
  };
}

function cases(lab: Lab, waitSeconds: number): Case[] {
  const job: Job = { ...CHAT, calls: [1, 2], modelMs: lab.size(10_000, 500), toolMs: lab.size(5_000, 250) };
  const silent = firstExchange({ ...job, streams: false });
  const work = { measure: `3 model calls of ${job.modelMs / 1_000} s and 3 tools of ${job.toolMs / 1_000} s` };
  const chat = { measure: 'One more exchange, with no tool' };
  const toolSeconds = Math.min(waitSeconds, TOOL_SECONDS);
  return [
    { ...work, kind: 'floor', run: silent },
    { ...work, kind: 'longloop', variant: 'not streaming', run: silent, most: { actions: 35 } },
    { ...work, kind: 'longloop', variant: 'streaming, unwatched', run: firstExchange(job), most: { actions: 35 } },
    { ...work, kind: 'longloop', variant: 'streaming, watched', run: watchedExchange(job) },
    { ...work, kind: 'peer', variant: 'not streaming', run: silent },
    { ...work, kind: 'peer', variant: 'streaming, unwatched', run: firstExchange(job) },
    { ...chat, kind: 'floor', run: laterExchange(CHAT) },
    { ...chat, kind: 'longloop', run: laterExchange(CHAT), most: { actions: 4, activities: 1 } },
    { ...chat, kind: 'peer', variant: 'not streaming', run: laterExchange({ ...CHAT, streams: false }) },
    {
      measure: 'An exchange with a tool that runs 10 minutes',
      kind: 'longloop',
      variant: toolSeconds < TOOL_SECONDS ? `${toolSeconds} s, with its heartbeats scaled` : undefined,
      run: async (own, kind) => {
        const actions = await laterExchange({ ...CHAT, calls: [1], toolMs: toolSeconds * 1_000 })(own, kind);
        return scaled(actions, TOOL_SECONDS / toolSeconds, COLUMNS.Heartbeats);
      },
      // Heartbeats thin out as a tool runs on, so a scaled count is too high.
      most: toolSeconds < TOOL_SECONDS ? undefined : { actions: 100 },
    },
    {
      measure: 'A day in `ask`, waiting for an approval',
      kind: 'longloop',
      variant: `${waitSeconds} s, scaled`,
      run: async (own, kind) => scaled(await waitingForApproval(waitSeconds)(own, kind), DAY_SECONDS / waitSeconds),
      most: { actions: 100 },
    },
  ];
}

function scaled(actions: Actions, factor: number, type = /./): Actions {
  return new Map(Array.from(actions, ([name, count]) => [name, type.test(name) ? count * factor : count]));
}

async function rowOf({ lab, measure, kind, variant, actions, most }: Counted): Promise<Row> {
  const total = counted(actions);
  const columns = Object.values(COLUMNS).map((type) => counted(actions, type));
  const stored = totalBytes(await executions(lab.client, QUEUE));
  const goal = most && `at most ${most.actions}${most.activities ? `, with ${most.activities} activity` : ''}`;
  const met = !!most && total <= most.actions && counted(actions, ACTIVITIES) <= (most.activities ?? Infinity);
  console.error(measure, kind, variant ?? '', JSON.stringify(Object.fromEntries(actions)));
  return [
    measure,
    variant ? `${NAMES[kind]}, ${variant}` : NAMES[kind],
    ...[total, ...columns, total - sum(columns)].map((count) => figure(count)),
    `${figure(stored / 1_000)} kB`,
    ...(goal ? target(goal, met) : []),
  ];
}

export const countedActions = shared(async (lab): Promise<Counted[]> => {
  // The cases mostly sleep, so they run side by side. Their workers start one at a time, which takes CPU.
  const prepared: [Lab, Case][] = [];
  for (const [index, each] of cases(lab, lab.options.waitSeconds).entries()) {
    const own = await lab.inNewNamespace(`actions${index}`);
    await own.worker(each.kind, { taskQueue: QUEUE });
    prepared.push([own, each]);
  }
  return Promise.all(
    prepared.map(async ([own, each]) => ({ ...each, lab: own, actions: await each.run(own, each.kind) })),
  );
});

export async function actions(lab: Lab): Promise<Table> {
  return {
    title: 'Actions',
    method:
      "The server's own `action` metric, from the caller's message to its reply, with default worker settings. " +
      `The first job includes the start of its session. A streaming model sends a piece of text every ${PIECE_MS} ms. ` +
      'The floor and the peer take a message as an update. Others are starts, memo changes, timers and markers. ' +
      "History is the size of the whole session's, at the end.",
    head: ['Measure', 'Contender', 'Actions', ...Object.keys(COLUMNS), 'Others', 'History', 'Target', 'Met'],
    rows: await Promise.all((await countedActions(lab)).map(rowOf)),
  };
}
