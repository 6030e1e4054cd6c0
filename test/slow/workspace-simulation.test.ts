// The real workflow against workers that are lost, late and slow at random. A snapshot here is the list of the writes in it.
import { randomUUID } from 'node:crypto';
import { afterAll, expect, jest, test } from '@jest/globals';
import { ActivityFailure, TimeoutFailure } from '@temporalio/common';
import fc from 'fast-check';
import { z } from 'zod';
import { Build } from '../../src/definition/loop/build.js';
import { defineLoop, defineTool, defineToolFactory } from '../../src/index.js';
import { textBody } from '../../src/session/calls/results.js';
import { attemptKey, callKey } from '../../src/session/frozen/ids.js';
import { scriptedClient } from '../../src/testing/scripted-client.js';
import { virtualShell, workspaceTools } from '../../src/workspace/index.js';
import { Sandbox, workflowApi, type Activity } from '../rules/sandbox.js';

jest.unstable_mockModule('@temporalio/workflow', () => ({ ...workflowApi, uuid4: randomUUID }));
const { loopSession } = await import('../../workflows/loop-session.js');

const declared = { description: 'A tool.', input: z.object({}) };
const tool = (name: string, options: object) => defineTool({ ...declared, name, run: () => '', ...options });
const loop = defineLoop({
  name: 'agent',
  client: scriptedClient([]),
  model: { provider: 'test', name: 'model' },
  workspace: { sandbox: virtualShell() },
  tools: [
    workspaceTools({ allow: ['bash', 'read_file'] }),
    tool('once', { workspace: 'write', onUnknownOutcome: 'hold' }),
    tool('again', { workspace: 'write', idempotent: true }),
    tool('push', { workspace: 'read', approval: true, idempotent: true }),
    defineToolFactory({
      tools: { fix: declared, ship: { ...declared, approval: true, idempotent: true } },
      create: () => ({}) as any,
    }),
  ],
});
const { pin, toolSettings } = await new Build({ loops: [loop] }).start('agent', undefined);
const settings = {
  limits: { steps: 6, calls: 30, parallel: 3, attempts: 1, delegates: 1, depth: 1 },
  tools: toolSettings,
  housekeeping: { rolloverEvents: 100 },
};
const accessOf = (name: string) => pin.manifest.tools.find((one) => one.name === name)?.workspace;
const timeout = (type: 'HEARTBEAT' | 'SCHEDULE_TO_START') =>
  new ActivityFailure('lost', '', '', 'TIMEOUT', '', new TimeoutFailure('', undefined, type));

let now = 0;
const clock = jest.spyOn(Date, 'now').mockImplementation(() => now);
afterAll(() => clock.mockRestore());

async function simulate(random: (below: number) => number, seen: Set<string>) {
  const pick = <T>(...items: T[]) => items[random(items.length)]!;
  const records: any[] = [];
  const late: unknown[] = [];
  const running = new Map<Activity, string>();
  /** What each call's last request showed, and the instance that calls went to last. */
  const shown = new Map<string, { files: string; losses: number }>();
  let instance: { id: string; losses: number } | undefined;
  let [files, losses, writes] = ['set up', 0, 0];
  let sandbox: Sandbox;

  const toolOf = ({ turn, call }: any): string => records[turn.offset].calls[call].name;
  const world = {
    get now() {
      return now;
    },
    onChild() {},
    onRecord(record: any) {
      if (record.offset < records.length) return;
      records.push(record);
      seen.add(record.filesRolledBack ? 'rolled back' : record.type);
      if (record.type === 'instance_lost') losses += 1;
      if (record.type === 'approval_requested') {
        expect(record.workspace?.snapshot).toBe(accessOf(record.tool) && files);
        shown.set(
          callKey(
            records.findLast(({ type }) => type === 'turn'),
            record.call,
          ),
          { files, losses },
        );
      }
      // Each result and wait of a writer says which write it is. That, and nothing else, is then in the files.
      const [write] = record.filesRolledBack
        ? []
        : (/write \d+/.exec(JSON.stringify([record.body, record.wait])) ?? []);
      if (write) files += `, ${write}`;
      if (record.type !== 'workspace') expect(record.snapshot).toBe(write && files);
    },
    onActivity(activity: Activity) {
      const { name, input } = activity;
      if (name !== 'runTool') return;
      const called = toolOf(input);
      const access = accessOf(called);
      const approved = shown.get(callKey(input, input.call));
      if (access) {
        expect(input.files.snapshot).toBe(files);
        const live = [...running].filter(([one]) => sandbox.activities.has(one) || sandbox.scheduled.has(one));
        expect(live.filter(([, other]) => other === 'write' || access === 'write')).toEqual([]);
        running.set(activity, access);
        if (called === 'push') expect(approved?.files).toBe(files);
      } else {
        if (instance && instance.id !== input.home.id) expect(losses).toBeGreaterThan(instance.losses);
        instance = { id: input.home.id, losses };
        if (called === 'ship') expect(approved?.losses).toBe(losses);
      }
    },
  };

  function ran(input: any) {
    const write = accessOf(toolOf(input)) === 'write' ? `write ${(writes += 1)}` : undefined;
    const snapshot = write && `${input.files.snapshot}, ${write}`;
    if (!write || input.wake || random(4) > 0)
      return { kind: 'result', status: 'ok', body: { value: textBody(`c${input.call}`, write ?? 'Read.') }, snapshot };
    return {
      kind: 'wait',
      wait: { kind: 'time', afterMs: 5, data: write, background: pick('Later.', undefined) },
      wakes: true,
      snapshot,
    };
  }

  function answerTo({ name, input }: Activity): unknown {
    const queue = pick('a', 'b', 'c');
    if (name === 'restore')
      return { kind: 'restored', settings, pinned: input.pinned === '' ? { pin, mode: null } : undefined };
    if (name === 'setUp') return { kind: 'set_up', snapshot: files, store: 'store', home: queue };
    if (name === 'findHome') return { kind: 'found', queue };
    if (name === 'screenCall') return { kind: 'screened', needsApproval: true };
    if (name === 'infer') {
      const calls = Array.from({ length: random(5) }, (_, n) => ({
        id: `c${n}`,
        name: pick(...toolSettings).name,
        arguments: '{}',
      }));
      const signatures = calls.map(() => randomUUID());
      const turn = { type: 'turn', mode: null, text: '', calls, replay: {}, signatures, key: input.last.digest };
      return {
        kind: 'turn',
        turn: { ...turn, stop: calls.length > 0 ? 'needs_tools' : 'answer' },
        home: input.wantsHome && queue,
      };
    }
    if (name !== 'runTool') return name === 'seal' ? input.sealed : undefined;
    const fate = random(10);
    if (fate === 0) return accessOf(toolOf(input)) ? timeout('SCHEDULE_TO_START') : { kind: 'moved' };
    if (fate > 2) return ran(input);
    late.push({ key: attemptKey(input, input.call, input.wake?.count), outcome: ran(input) });
    return timeout('HEARTBEAT');
  }

  const start = (args: unknown[], earlier?: Sandbox) => {
    sandbox = new Sandbox(
      { workflowId: 'id', runId: 'run', continuedFromExecutionRunId: earlier?.info.runId, unsafe: {} },
      world,
    );
    sandbox.start(loopSession, args);
  };
  start([{ loop: 'agent' }]);
  for (let step = 0; step < 150; step += 1) {
    await sandbox!.settle();
    const current = sandbox!;
    if (current.continued) {
      start(current.continued, current);
      continue;
    }
    now += 1;
    for (const timer of current.timers) if (timer.at <= now && current.timers.delete(timer)) timer.fire();
    const { state, pending } = current.query('status');
    const [event, activity, request] = [random(20), pick(...current.activities), pick<any>(...pending)];
    if (state === 'idle') void current.update('send', { id: `m${step}`, text: 'Go.' });
    if (event === 0 && late.length > 0) current.signal('longloop.late', pick(...late.slice(-2)));
    else if (event === 1) current.signal('longloop.homeLeft', { queue: pick('a', 'b', 'c') });
    else if (event === 2 && random(5) === 0) void current.update('interrupt', {});
    else if (event < 6 && request?.kind === 'approval')
      void current.update('decide', { id: request.id, approved: true });
    else if (event < 6 && request)
      void current.update('settle', { id: request.id, ...pick<object>({ rerun: true }, { result: 'Done.' }) });
    else if (activity) {
      const answer = answerTo(activity);
      if (answer instanceof Error) activity.reject(answer);
      else activity.resolve(answer);
    }
  }
  const unknown = records.filter(({ status }) => status === 'unknown').map((record) => record.tool);
  expect(unknown.filter((name) => name === 'bash' || name === 'read_file')).toEqual([]);
}

test('at every offset the files are what the logged results say, and no call runs on what its approver did not see', async () => {
  const seen = new Set<string>();
  const property = fc.asyncProperty(fc.infiniteStream(fc.noBias(fc.nat())), (numbers) =>
    simulate((below) => numbers.next().value % below, seen),
  );
  await fc.assert(property, { seed: 20_261_230, numRuns: 60, endOnFailure: true });
  expect([...seen]).toEqual(
    expect.arrayContaining(['rolled back', 'late_result', 'waiting', 'held', 'approval_withdrawn', 'instance_lost']),
  );
});
