import { readdirSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from '@jest/globals';
import { defaultPayloadConverter } from '@temporalio/common';
import { historyFromJSON } from '@temporalio/common/lib/proto-utils';
import { DefaultLogger, Runtime, Worker } from '@temporalio/worker';
import { decodeRecord } from '../../src/session/log-entry.js';
import { readRecords } from '../../src/store/log-reader.js';
import { Segments } from '../../src/store/segments.js';
import { collect, WORKFLOW_BUNDLE } from '../support/world.js';

const ROOT = fileURLToPath(new URL('../histories', import.meta.url));
const KINDS = ['plain', 'once', 'approval', 'drift', 'compaction', 'rollover', 'delegate', 'delegate-child', 'segment'];

Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: { core: 'ERROR' } } } });

describe.each(readdirSync(ROOT))('the histories of %s', (release) => {
  const saved = readdirSync(`${ROOT}/${release}`).map((file) => {
    const { workflowId, history } = JSON.parse(readFileSync(`${ROOT}/${release}/${file}`, 'utf8'));
    return { kind: file.replace(/-\d+\.json$/, ''), workflowId, history: historyFromJSON(history) };
  });

  test('replay, for every kind of run', async () => {
    const sinks = { longloop: { origin: { fn: () => {} }, record: { fn: () => {} } } };
    const results = await collect(Worker.runReplayHistories({ workflowBundle: WORKFLOW_BUNDLE, sinks }, saved));
    expect(results.map(({ error }) => error)).toEqual(saved.map(() => undefined));
    expect(new Set(saved.map(({ kind }) => kind))).toEqual(new Set(KINDS));
  });

  test('hold a log that is read whole from its carried state and segments', async () => {
    const { carried } = saved
      .filter(({ kind }) => kind === 'rollover')
      .map(({ history }) => history.events![0]!.workflowExecutionStartedEventAttributes!.input!.payloads![0]!)
      .map((payload) => defaultPayloadConverter.fromPayload<any>(payload))
      .reduce((a, b) => (b.carried?.state.length > (a.carried?.state.length ?? 0) ? b : a));
    const { nonce } = carried.state.origin;
    const client: any = {
      options: { loadedDataConverter: { payloadCodecs: [], payloadConverter: defaultPayloadConverter } },
      withDeadline: (_deadline: number, call: () => unknown) => call(),
      workflow: {
        getHandle: (id: string) => ({ fetchHistory: async () => saved.find((run) => run.workflowId === id)!.history }),
      },
    };
    const segments = new Segments(client, 'longloop', { session: 'rollover', nonce, checkMs: 1 });
    const queryTail = async () => ({
      nonce,
      length: carried.state.length,
      sealed: carried.sealed,
      records: carried.tail,
    });

    const records = await collect(readRecords({ nonce, segments, queryTail }, 0));
    const entries = await Promise.all(records.map((record) => decodeRecord(record, segments.load)));
    expect(entries.map(({ offset }) => offset)).toEqual(Array.from({ length: carried.state.length }, (_, n) => n));
    const results = entries.flatMap((entry: any) => (entry.type === 'result' ? [entry.message.content.length] : []));
    expect([carried.sealed.length > 0, results.sort((a, b) => a - b)]).toEqual([true, [40_000, 150_000]]);
  });
});
