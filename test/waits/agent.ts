// The loop that these tests share. Its model does as each message says, so that one worker serves many tests at once.
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, expect } from '@jest/globals';
import { ApplicationFailure, CompleteAsyncError, Context } from '@temporalio/activity';
import { NativeConnection, Worker } from '@temporalio/worker';
import { z } from 'zod';
import { UnknownOutcomeError, waitFor, type Session } from '../../src/index.js';
import { createTestEnvironment, type TestEnvironment } from '../../src/testing/index.js';
import { ADDRESS, entriesOf, eventually, loopOf, toolOf, WORKFLOW_BUNDLE } from '../support/world.js';

type Call = [name: string, input?: object];

/** A message that makes the model call these tools, and answer with their results, joined by ` | `. */
export const calling = (...calls: Call[]) => JSON.stringify(calls);

function script({ messages, tools }: any) {
  if (tools.length === 0) return 'A summary.';
  const recent = messages.slice(messages.findLastIndex(({ message }: any) => message.role === 'assistant') + 1);
  const { role, text } = recent.at(-1).message;
  if (role === 'user' && text.startsWith('[')) {
    return { calls: JSON.parse(text).map(([name, input]: Call) => ({ name, arguments: input })) };
  }
  return recent.map(({ message }: any) => message.content ?? `${message.role}: ${message.text}`).join(' | ');
}

/** Every attempt of `job` and `pay`, and every wake of `job`, in order. */
const attempts: { loopId: string; what: string; key: string }[] = [];
export const attemptsOf = ({ id }: { id: string }) => attempts.filter(({ loopId }) => loopId === id);
const note = (what: string, { loopId, idempotencyKey }: any) => attempts.push({ loopId, what, key: idempotencyKey });

const waitAsTold = (options: any) => waitFor(options.at ? { time: new Date(options.at) } : options);

export const TOOLS = {
  hold: toolOf('hold', waitAsTold),
  /** Its wake waits again if the event's payload says so, fails if it says so, and otherwise shows what it got. */
  job: toolOf('job', (input, options) => (note('run', options), waitAsTold(input)), {
    onWake(_input: any, wake: any, options: any) {
      note('wake', options);
      if (wake.value?.fail) throw new Error('Bad payload');
      if (wake.value?.lose) throw new UnknownOutcomeError('The line went dead.');
      return wake.value?.again ? waitFor(wake.value.again) : JSON.stringify(wake);
    },
  }),
  pay: toolOf('pay', ({ cents, wait }, options) => (note('pay', options), wait ? waitFor(wait) : `paid ${cents}`), {
    input: z.object({ cents: z.int().positive(), wait: z.any().optional() }),
    approval: true,
    onWake: ({ cents }: any) => `paid ${cents} later`,
  }),
  add: toolOf(
    'add',
    async ({ item, pauseMs = 0, wait, end }, { state, setState }) => {
      await new Promise((resolve) => setTimeout(resolve, pauseMs));
      setState({ items: [...state.items, item] });
      if (end) throw end === 'unknown' ? new UnknownOutcomeError('Lost.') : new Error('Broke.');
      return wait ? waitFor(wait) : 'added';
    },
    {
      writesState: true,
      onWake: ({ item }: any, _: any, { state, setState }: any) => (
        setState({ items: [...state.items, `${item} woke`] }),
        'woke'
      ),
    },
  ),
  set: toolOf(
    'set',
    ({ remove = [], ...values }, { setState }) => {
      setState({ ...values, ...Object.fromEntries(remove.map((key: string) => [key, undefined])) });
      return 'set';
    },
    { writesState: true },
  ),
  read: toolOf('read', ({ write }, { state, setState }) => (write && setState(write), state), {
    approval: (_: any, { state }: any) => state.items.includes('secret'),
  }),
};

export const STATE = z.object({
  items: z.array(z.string()).default([]),
  owner: z.string().nullable().default('nobody'),
  note: z.string().optional(),
});

const common = { script, tools: Object.values(TOOLS), state: STATE };
const helper = loopOf({ ...common, name: 'helper', description: 'Helps.' });

/** The loop `agent`, with the delegate `helper`. Both have the tools above and a state. */
export function agentOf(options: any = {}) {
  return loopOf({ ...common, delegates: [helper], ...options });
}

/** Starts one worker for all the tests of a file. */
export function useAgent(loops: any[] = [], worker: object = {}) {
  const desk = {
    environment: undefined as unknown as TestEnvironment,
    session: (loop = 'agent', options = {}) =>
      desk.environment.sessions.session<any>(randomUUID(), { loop, ...options }),
    /** Starts a session whose model makes these calls. */
    async start(...calls: Call[]) {
      const session = desk.session();
      const { id } = await session.send(calling(...calls));
      return { session, text: async () => (await session.reply(id)).text, reply: () => session.reply(id) };
    },
  };
  beforeAll(async () => {
    desk.environment = await createTestEnvironment({
      address: ADDRESS,
      loops: [agentOf(), ...loops],
      worker: { workflowBundle: WORKFLOW_BUNDLE, ...worker },
    });
  });
  afterAll(() => desk.environment.close());
  return desk;
}

/** Starts a team's own worker, which has only activities. */
export function useTeamWorker() {
  const team = {
    taskQueue: `team-${randomUUID()}`,
    started: [] as string[],
    cancelled: [] as string[],
    ends: new Map<string, () => void>(),
  };
  const activities = {
    double: async (value: number) => ({ doubled: value * 2 }),
    async fail(name: string) {
      team.started.push(name);
      throw ApplicationFailure.retryable('The printer is on fire.');
    },
    async hang(name: string) {
      const context = Context.current();
      team.started.push(name);
      context.cancelled.catch(() => team.cancelled.push(name));
      for (;;) await (context.heartbeat(), context.sleep(50));
    },
    /** Ignores its cancellation, and ends when the test says. */
    async charge(name: string) {
      await new Promise<void>((end) => team.ends.set(name, end));
      return `receipt ${name}`;
    },
    /** Its first attempt never answers. */
    async chargeTwice() {
      if (Context.current().info.attempt === 1) throw new CompleteAsyncError();
      throw new Error('Already charged.');
    },
    huge: async () => 'x'.repeat(100_000),
  };
  let stop: () => Promise<void>;
  beforeAll(async () => {
    const connection = await NativeConnection.connect({ address: ADDRESS });
    const { taskQueue } = team;
    const worker = await Worker.create({ connection, taskQueue, activities, defaultHeartbeatThrottleInterval: 100 });
    const running = worker.run();
    stop = () => (worker.shutdown(), running.then(() => connection.close()));
  });
  afterAll(() => stop());
  return team;
}

export function waitsOf(session: Session<any>, count = 1) {
  return eventually(async () => {
    const { waits } = await session.status();
    return waits.length === count ? waits : undefined;
  });
}

/** The reply to the exchange that the end of a background wait starts. */
export async function replyToWake(session: Session<any>, id: string) {
  await eventually(async () => (await entriesOf(session, 'late_result')).some(({ wait }) => wait === id));
  return session.reply(id);
}

/** Checks that each wait has ended once and each call has one result, and gives the causes of those ends. */
export async function endsOf(session: Session<any>): Promise<string[]> {
  const log = await entriesOf(session);
  const of = (type: string) => log.filter((entry) => entry.type === type);
  const ids = (type: string) => of(type).map(({ id }) => id);
  expect(ids('wait_ended').sort()).toEqual(ids('waiting').sort());
  expect(of('result')).toHaveLength(of('turn').flatMap(({ turn }) => turn.calls).length);
  expect(of('late_result')).toHaveLength(of('waiting').filter(({ wait }) => wait.background).length);
  return of('wait_ended').map(({ cause }) => cause);
}
