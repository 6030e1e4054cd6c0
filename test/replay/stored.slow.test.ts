// Since 0.3.0 a client reads sessions from their histories and the file store, so what a release left there must open.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, describe, expect, test } from '@jest/globals';
import { historyFromJSON } from '@temporalio/common/lib/proto-utils';
import { directoryStore } from '../../src/files/index.js';
import { SessionClient } from '../../src/index.js';
import { RunFold } from '../../src/store/history/run-fold.js';
import { clientOf, startOf } from './saved-server.js';
import { readStores, readWhole } from './saved-store.js';
import { readLog, readRuns } from './saved.js';

const folder = fileURLToPath(new URL('../histories/0.3.0', import.meta.url));
const runs = readRuns(folder, historyFromJSON);
const stores = readStores(folder);
const client = clientOf(runs);
const scratch = mkdtempSync(join(tmpdir(), 'longloop-stored-'));
afterAll(() => rmSync(scratch, { recursive: true }));

/** Puts a scenario's files in a new store, and reads its sessions and memory with today's client. */
function opened(scenario: string): Promise<any> {
  const { files, read } = stores.find(({ name }) => name === scenario)!;
  const directory = mkdtempSync(join(scratch, 'store-'));
  for (const [key, base64] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, key)), { recursive: true });
    writeFileSync(join(directory, key), base64, 'base64');
  }
  return readWhole(new SessionClient(client, { files: directoryStore(directory) }), Object.keys(read.sessions));
}

const textsBy = (key: string, items: any[]) => Object.fromEntries(items.map((item) => [item[key], item.text]));
const distinct = (values: string[]) => [...new Set(values)].sort();

describe('what 0.3.0 stored', () => {
  test.each(stores.map(({ name, read }) => [name, read]))(
    '%s opens to all that the release read',
    async (name, read) => {
      expect(await opened(name)).toMatchObject(read);
    },
  );

  test.each(
    runs.filter((run) => startOf(run).workflowType.name === 'loopSession').map((run) => [run.name, run] as const),
  )('a reader folds %s to the log that its workflow wrote', async (name, { workflowId, history }) => {
    const fold = new RunFold(client, workflowId);
    await fold.add(history.events);
    const written = readLog(folder, name).map((line) => JSON.parse(line));
    // A run that an earlier release began publishes nothing. What any run logs last, it hands to the next. A replay also
    // takes the signals that no worker had yet.
    const isWhole =
      !fold.isLegacy && !fold.hasUnreadInput && !history.events.at(-1).workflowExecutionContinuedAsNewEventAttributes;
    expect(fold.tail.records).toEqual(isWhole ? written : written.slice(0, fold.tail.records.length));
  });

  test('holds each of its workflows, and each of the kinds of entry that it added', () => {
    expect(distinct(runs.map((run) => startOf(run).workflowType.name))).toEqual([
      ...['loopDeliveries', 'loopLateResult', 'loopSegment', 'loopSession', 'loopWork'],
    ]);
    const types = runs.flatMap(({ name }) => readLog(folder, name).map((line) => JSON.parse(line).type));
    expect(distinct(types)).toEqual(expect.arrayContaining(['workspace', 'instance_lost']));
  });

  test('has attachments from a message, an event and a tool, and lacks one that a fork erased', async () => {
    const { sessions } = await opened('attachments');
    const texts = { 'invoice.txt': 'Total: 12 EUR', 'reminder.txt': 'Total: 12 EUR' };
    expect(textsBy('name', sessions.attachments.attachments)).toMatchObject({
      ...texts,
      'ledger.csv': '1,2\n'.repeat(70_000),
    });
    expect(sessions.attachments.export.join('')).toContain(Buffer.from('Total: 12 EUR').toString('base64'));
    const inFork = textsBy('name', sessions['attachments-fork'].attachments);
    expect(inFork).toMatchObject(texts);
    expect(Object.keys(inFork)).not.toContain('ledger.csv');
  });

  test('has the attachments of a session of 0.2.0 beside its new ones', async () => {
    const { attachments } = (await opened('taken-over-with-files')).sessions['taken-over-with-files'];
    expect(attachments.map(({ text }: any) => text.slice(0, 6))).toEqual(['GIF89a', 'Total:']);
  });

  test('has a snapshot, and the diff that a pending request is for', async () => {
    const { workspace, requests } = (await opened('workspace')).sessions.workspace;
    expect(textsBy('path', workspace.entries)).toEqual({
      'README.md': 'Goodbye.\n',
      'count.txt': Array.from({ length: 16 }, (_, index) => `${index}\n`).join(''),
      'helper.txt': 'helped\n',
      'run.sh': 'echo run\n',
      'src/main.js': 'one();\ntwo();\n',
    });
    expect(requests).toMatchObject([{ diff: [{ path: 'src/main.js', patch: expect.stringContaining('+two();') }] }]);
  });

  test('has a harness that waits for an approval', async () => {
    const { status, workspace } = (await opened('harness')).sessions.harness;
    expect(status.pending).toMatchObject([{ kind: 'approval', input: { title: 'echo four >> words.txt' } }]);
    expect(textsBy('path', workspace.entries)).toEqual({ 'words.txt': 'one\nthree\n' });
  });

  test('has memory, without the key that was forgotten', async () => {
    const { memory } = await opened('memory');
    const values = Object.fromEntries(memory.map(({ key, value }: any) => [key, value]));
    expect(values).toEqual({ colour: 'Green.', plan: { seats: 3 }, visits: 2 });
  });
});
