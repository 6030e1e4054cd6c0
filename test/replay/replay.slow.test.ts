import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { defaultPayloadConverter } from '@temporalio/common';
import { historyFromJSON } from '@temporalio/common/lib/proto-utils';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { apply } from '../../src/session/state/apply.js';
import { decodeRecord } from '../../src/session/log/log-entry.js';
import { carriedIn, readCarried, sessionInput } from '../../src/session/state/carried.js';
import { initialState } from '../../src/session/state/state.js';
import { readRecords } from '../../src/store/log-reader.js';
import { Segments } from '../../src/store/segments.js';
import { collect, WORKFLOW_BUNDLE } from '../support/world.js';
import { readLog, readRuns, replay } from './saved.js';

const ROOT = fileURLToPath(new URL('../histories', import.meta.url));

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: { core: 'ERROR' } } } });

const startOf = ({ history }: any) => history.events[0].workflowExecutionStartedEventAttributes;

const updateNameOf = (event: any) => event.workflowExecutionUpdateAcceptedEventAttributes?.acceptedRequest.input.name;
const recordsIn = (folder: string, name: string) => readLog(folder, name).map((line) => JSON.parse(line));

/** What a run was handed by the run before it, or by a fork. */
function carriedInto(run: any): any {
  const inputs = startOf(run).input.payloads.map((payload: any) => defaultPayloadConverter.fromPayload(payload));
  return carriedIn(sessionInput(inputs));
}

/** Reads the log that a run began with, from its carried state and the saved segments. */
async function carriedLog(runs: any[], run: any): Promise<any[]> {
  const { state, sealed, tail } = carriedInto(run);
  const { nonce } = state.origin;
  const client: any = {
    options: { loadedDataConverter: { payloadCodecs: [], payloadConverter: defaultPayloadConverter } },
    withDeadline: (_deadline: number, call: () => unknown) => call(),
    workflow: {
      getHandle: (id: string) => ({ fetchHistory: async () => runs.find((one) => one.workflowId === id).history }),
    },
  };
  const segments = new Segments(client, 'longloop', { session: run.workflowId, nonce, checkMs: 1 });
  const readTail = async () => ({ nonce, length: state.length, sealed, records: tail });
  const records = await collect(readRecords({ nonce, segments, readTail }, 0));
  const entries = await Promise.all(records.map((record) => decodeRecord(record, segments.load)));
  expect(entries.map(({ offset }) => offset)).toEqual(Array.from({ length: state.length }, (_, offset) => offset));
  return entries;
}

describe.each(readdirSync(ROOT))('the histories of %s', (release) => {
  const folder = `${ROOT}/${release}`;
  const runs = readRuns(folder, historyFromJSON);
  let replayed: Awaited<ReturnType<typeof replay>>;
  beforeAll(async () => {
    replayed = await replay(Worker, WORKFLOW_BUNDLE, runs);
  }, 300_000);

  test.each(runs.map(({ name }) => name))('%s replays to the log that the release wrote', (name) => {
    const { error, log } = replayed.get(name)!;
    const saved = readLog(folder, name);
    // Every digest after the first difference differs too, so only that one is shown.
    const first = saved.findIndex((record, index) => record !== log[index]);
    expect({ error, record: log[first] }).toEqual({ error: undefined, record: saved[first] });
    expect(log).toHaveLength(saved.length);
  });

  // An erasure also continues as new, but from a copy of the log that the client wrote.
  const isErasure = (run: any) => run.history.events.some((event: any) => updateNameOf(event) === 'longloop.switchLog');
  const rollovers = runs.flatMap((next) =>
    runs
      .filter((run) => startOf(run).originalExecutionRunId === startOf(next).continuedExecutionRunId && !isErasure(run))
      .map((run) => ({ name: run.name, run, next })),
  );
  // Replay does not compare what a run hands to the next, and some limits show only there.
  test.each(rollovers)(
    'the log of $name folds to the migration of the state that the release carried',
    ({ name, run, next }) => {
      // The releases kept these fields outside the log.
      const { settings, restored, outbox, segmentsKeptAt, sealedReceipts, home, ...carried } = readCarried(
        carriedInto(next),
      ).state;
      const state = carriedInto(run) ? readCarried(carriedInto(run)).state : initialState(carried.origin);
      for (const record of recordsIn(folder, name)) {
        if (record.offset >= state.length) apply(state, record);
      }
      expect(JSON.parse(JSON.stringify(state))).toMatchObject(JSON.parse(JSON.stringify(carried)));
    },
  );
});

describe('what 0.1.0 stored', () => {
  const folder = `${ROOT}/0.1.0`;
  const runs = readRuns(folder, historyFromJSON);
  const named = (name: string) => runs.find((run) => run.name === name);

  test('holds each of its 32 kinds of entry', async () => {
    const logged = runs.flatMap(({ name }) => recordsIn(folder, name));
    const forked = await carriedLog(
      runs,
      runs.find(({ workflowId }) => workflowId === 'fork'),
    );
    expect(new Set([...logged, ...forked].map(({ type }) => type)).size).toBe(32);
  });

  test('is read whole from a carried state and its segments', async () => {
    const entries = await carriedLog(runs, named('rollover-3'));
    const results = entries.flatMap((entry) => (entry.type === 'result' ? [entry.message.content.length] : []));
    expect(carriedInto(named('rollover-3')).sealed.length).toBeGreaterThan(0);
    expect(results.sort((a, b) => a - b)).toEqual([40_000, 150_000]);
  });
});

describe('what 0.2.0 stored', () => {
  const folder = `${ROOT}/0.2.0`;
  const runs = readRuns(folder, historyFromJSON);
  const logs = runs.map(({ name }) => recordsIn(folder, name));
  const distinct = (values: string[]) => [...new Set(values)].sort();

  test('holds each of its 46 kinds of entry', async () => {
    const seeded = runs
      .filter(({ workflowId }) => ['fork', 'erased-and-idle'].includes(workflowId))
      .filter(carriedInto);
    const written = await Promise.all(seeded.map((run) => carriedLog(runs, run)));
    expect(distinct([...logs, ...written].flat().map(({ type }) => type))).toHaveLength(46);
  });

  test('holds each of its workflows', () => {
    const types = distinct(runs.map((run) => startOf(run).workflowType.name));
    expect(types).toEqual(['loopDeliveries', 'loopSegment', 'loopSession', 'loopWork']);
  });

  test('holds each way in which each kind of wait ends', () => {
    const records = logs.flat();
    const kinds = new Map(records.filter(({ type }) => type === 'waiting').map(({ id, wait }) => [id, wait.kind]));
    const ends = records
      .filter(({ type }) => type === 'wait_ended')
      .map(({ id, cause }) => `${kinds.get(id)} ${cause}`);
    const expected = {
      activity: ['cancelled', 'failed', 'finished', 'timeout', 'unknown'],
      event: ['cancelled', 'event', 'timeout'],
      question: ['answer', 'cancelled', 'timeout'],
      time: ['cancelled', 'time', 'timeout'],
      workflow: ['cancelled', 'failed', 'finished', 'timeout'],
    };
    expect(distinct(ends)).toEqual(
      Object.entries(expected).flatMap(([kind, causes]) => causes.map((cause) => `${kind} ${cause}`)),
    );
  });

  test('holds each verdict of each kind of check', () => {
    const verdicts = logs.flat().filter(({ type }) => type === 'checked');
    expect(distinct(verdicts.map(({ on, verdict }) => `${on} ${verdict}`))).toEqual([
      ...['answer refuse', 'answer replace', 'answer retry', 'call ask', 'call refuse'],
      ...['message refuse', 'message replace', 'result refuse', 'result replace'],
    ]);
  });
});
