import { randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, type LogEntry } from '@temporalio/worker';
import getPort from 'get-port';
import { SessionClient } from '../../src/index.js';
import { createTestEnvironment } from '../../src/testing/index.js';
import { createLoopWorker } from '../../src/worker/index.js';
import { ADDRESS, eventually, loopOf, MODEL, pendingOf, toolOf, WORKFLOW_BUNDLE } from '../support/world.js';

/** In every message, argument, result and error. */
const PRIVATE = 'zebra-private';

const beside = (file: string) => fileURLToPath(new URL(file, import.meta.url));
const logs: LogEntry[] = [];
let metricsAddress: string;
let connection: Connection;
let native: NativeConnection;

beforeAll(async () => {
  metricsAddress = `127.0.0.1:${await getPort({ host: '127.0.0.1' })}`;
  Runtime.install({
    logger: new DefaultLogger('DEBUG', (entry) => logs.push(entry)),
    telemetryOptions: {
      metrics: { prometheus: { bindAddress: metricsAddress } },
      logging: { filter: { core: 'WARN', other: 'WARN' }, forward: {} },
    },
  });
  connection = await Connection.connect({ address: ADDRESS });
  native = await NativeConnection.connect({ address: ADDRESS });
});

afterAll(async () => {
  await connection.close();
  await native.close();
});

function observedLoop(options: any = {}) {
  const fail = () => Promise.reject(Object.assign(new Error(PRIVATE), { retryable: true }));
  const calls = ['pay', 'flaky', PRIVATE].map((name) => ({ name, arguments: { note: PRIVATE } }));
  const usage = { inputTokens: 10, outputTokens: 3, totalTokens: 13 };
  return loopOf({
    name: 'observed',
    model: { ...MODEL, price: { input: 2, output: 10 } },
    tools: [toolOf('pay', () => PRIVATE, { approval: true }), toolOf('flaky', fail, { idempotent: true, attempts: 2 })],
    script: [
      { calls, usage },
      { text: PRIVATE, usage },
    ],
    ...options,
  });
}

/** The counters of the loop `observed`, without the tags that Temporal adds. */
async function scrape(): Promise<string[]> {
  const lines = (await (await fetch(`http://${metricsAddress}/metrics`)).text()).split('\n');
  expect(lines.join()).not.toContain(PRIVATE);
  return lines
    .filter((line) => line.includes('loop="observed"'))
    .map((line) => {
      const tags = line.match(/\b(direction|outcome|status|tool)="\w+"/g) ?? [];
      return [line.split('{')[0], ...tags.sort(), line.split(' ').at(-1)].join(' ');
    })
    .sort();
}

test('counters, logs and the web UI tell what a session does, and hold none of its text', async () => {
  const taskQueue = `queue-${randomUUID()}`;
  const client = new Client({ connection });
  const session = new SessionClient(client, { taskQueue, timeoutMs: 30_000 }).session(randomUUID(), {
    loop: 'observed',
  });
  const handle = client.workflow.getHandle(session.id);
  const workerOf = (loop: any) =>
    createLoopWorker({ loops: [loop], connection: native, taskQueue, workflowBundle: WORKFLOW_BUNDLE });

  const first = await workerOf(observedLoop());
  await first.runUntil(async () => {
    const { id } = await session.send(PRIVATE);
    const [request] = await pendingOf(session);
    const { currentDetails } = await handle.query<any>('__temporal_workflow_metadata');
    expect(currentDetails).toContain('Waiting for approval of `pay`.');
    expect(currentDetails).not.toContain(PRIVATE);
    await session.decide({ id: request!.id, approved: true, reason: PRIVATE });
    await session.reply(id);
  });
  // This worker replays the first exchange, which must not be counted again.
  const second = await workerOf(observedLoop({ system: PRIVATE }));
  await second.runUntil(() => expect(session.ask(PRIVATE)).rejects.toMatchObject({ code: 'drift' }));

  await eventually(async () => (await scrape()).some((line) => line.includes('blocked')));
  expect(await scrape()).toEqual([
    'longloop_cost_microdollars 100',
    'longloop_replies outcome="answered" 1',
    'longloop_sessions_blocked 1',
    'longloop_tokens direction="input" 20',
    'longloop_tokens direction="output" 6',
    'longloop_tool_calls status="failed" tool="flaky" 1',
    'longloop_tool_calls status="failed" tool="unknown" 1',
    'longloop_tool_calls status="ok" tool="pay" 1',
  ]);

  const ours = logs.filter(({ meta }) => meta?.sessionId === session.id);
  expect(ours.map(({ level, message, meta }) => [level, message, meta!.loop])).toEqual([
    ['INFO', 'A call waits for a person', 'observed'],
    ['INFO', 'Exchange ended', 'observed'],
    ['WARN', 'Session blocked by drift', 'observed'],
  ]);

  const summaries = (await handle.fetchHistory()).events!.flatMap(({ userMetadata }) =>
    userMetadata?.summary ? [JSON.parse(Buffer.from(userMetadata.summary.data!).toString())] : [],
  );
  expect(new Set(summaries)).toEqual(new Set(['observed', 'model-a', 'pay', 'flaky']));

  // Temporal's own lines too, as a logger that serialises them whole would write them.
  const leaking = logs.filter((entry) => inspect(entry, { depth: null }).includes(PRIVATE));
  expect(leaking.map(({ message }) => message)).toEqual([]);
});

describe("the application's interceptors, sinks and payload converter", () => {
  const dataConverter = { payloadConverterPath: beside('payload-converter.cjs') };
  // Large enough to go to a segment, which the client reads from history.
  const result = randomUUID().repeat(5_000);
  const loops = [loopOf({ tools: [toolOf('read', () => result)], script: [{ calls: [{ name: 'read' }] }, 'Done.'] })];

  function application() {
    const seen = { executed: [] as string[], scheduled: [] as string[] };
    const recording = ({ info }: any) => ({
      inbound: { execute: (input: any, next: any) => (seen.executed.push(info.activityType), next(input)) },
    });
    const options = {
      dataConverter,
      interceptors: { activity: [recording], workflowModules: [beside('workflow-interceptor.js')] },
      sinks: { audit: { scheduled: { fn: (_: unknown, type: string) => void seen.scheduled.push(type) } } },
    };
    async function check(client: Client, sessions: SessionClient) {
      const session = sessions.session(randomUUID(), { loop: 'agent' });
      expect((await session.ask('Read it')).text).toBe('Done.');
      expect((await session.transcript())[2]).toMatchObject({ role: 'tool', content: result });

      for (const types of [seen.executed, seen.scheduled]) {
        expect(types).toEqual(['restore', 'infer', 'runTool', 'infer']);
      }
      const { events } = await client.workflow.getHandle(session.id).fetchHistory();
      const written = events!.flatMap(
        (event) =>
          event.activityTaskScheduledEventAttributes?.input?.payloads ??
          event.activityTaskCompletedEventAttributes?.result?.payloads ??
          [],
      );
      expect(written.map(({ data }) => Buffer.from(data!).toString().slice(0, 11))).toEqual(
        Array(12).fill('{"wrapped":'),
      );
    }
    return { options, check };
  }

  test('apply to our worker', async () => {
    const { options, check } = application();
    const taskQueue = `queue-${randomUUID()}`;
    const client = new Client({ connection, dataConverter });
    const worker = await createLoopWorker({ ...options, loops, connection: native, taskQueue });
    await worker.runUntil(() => check(client, new SessionClient(client, { taskQueue, timeoutMs: 30_000 })));
  });

  test('apply to a test environment, which bundles them ahead', async () => {
    const { options, check } = application();
    const { client, sessions, close } = await createTestEnvironment({ loops, worker: options });
    await check(client, sessions).finally(close);
  });
});
