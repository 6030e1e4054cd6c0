// A session's world, acting at random: the workers that end its activities, its callers, deploys and the clock. The
// workflow is the real one. What must hold at the start of each activity is asserted here.
import { expect, jest } from '@jest/globals';
import { ActivityFailure, TimeoutFailure } from '@temporalio/common';
import { z } from 'zod';
import { Build } from '../../src/definition/loop/build.js';
import { defineLoop, defineTool } from '../../src/index.js';
import { messageToJson } from '../../src/messages/codecs.js';
import { NO_USAGE } from '../../src/messages/values.js';
import { apply } from '../../src/session/state/apply.js';
import { textBody } from '../../src/session/calls/call-rules.js';
import { delegations, idempotencyKeyOf, placeOf } from '../../src/session/calls/calls.js';
import { unfencedInput } from '../../src/session/state/carried.js';
import { chooseCut } from '../../src/context/compaction.js';
import { contextOf, suspects } from '../../src/context/context.js';
import { mayAdoptItself } from '../../src/session/rules/drift-rules.js';
import { attemptKey, callKey } from '../../src/session/frozen/ids.js';
import { checkedConversation } from '../../src/session/log/imports.js';
import { decodeRecord } from '../../src/session/log/log-entry.js';
import { approvalBasis, toolPolicy, type Pin } from '../../src/session/state/pin.js';
import { withSegment } from '../../src/session/log/segment-links.js';
import { DEFAULT_TOOL_SETTINGS } from '../../src/session/state/settings.js';
import { initialState, type SessionState } from '../../src/session/state/state.js';
import { scriptedClient } from '../../src/testing/scripted-client.js';
import { asSent, Sandbox, workflowApi, type Activity } from './sandbox.js';

jest.unstable_mockModule('@temporalio/workflow', () => workflowApi);
const { loopSession } = await import('../../workflows/loop-session.js');

async function pinOf(variant: number): Promise<Pin> {
  const tool = (name: string, options: object) =>
    defineTool({ name, description: name, input: z.object({}), run: () => '', ...options });
  const common = { client: scriptedClient([]), model: { provider: 'test', name: `model-${variant}` } };
  const tools = [
    tool('plain', { approval: variant === 2 }),
    tool('safe', { idempotent: variant !== 1 }),
    tool('held', {}),
    tool('ask', { approval: variant !== 1, description: variant === 2 ? 'Changed.' : 'Asks.' }),
    tool('maybe', { approval: () => true }),
    ...(variant === 1 ? [] : [tool('count', {})]),
  ];
  const delegates = [defineLoop({ ...common, name: 'helper', description: 'Helps.' })];
  const build = new Build({ loops: [defineLoop({ ...common, name: 'agent', tools, delegates })] });
  return (await build.start('agent', undefined)).pin;
}
const PINS = await Promise.all([0, 1, 2].map(pinOf));
const TOOLS = ['plain', 'safe', 'held', 'ask', 'maybe', 'count', 'count', 'helper', 'invented'];
const WRITERS = ['count', 'held'];
const ERROR = { code: 'test', message: 'It failed.' };
const LOST = new ActivityFailure('lost', 'any', 'any', 'TIMEOUT', '', new TimeoutFailure('', undefined, 'HEARTBEAT'));

export class Simulation {
  now = 0;
  records: any[] = [];
  /** The fold of the records, which is made apart from the workflow's own state. */
  state!: SessionState;
  sandbox!: Sandbox;
  deployed = PINS[0]!;
  /** When true, models answer and tools succeed, so that the session comes to rest. */
  calm = false;
  /** The accepted messages, each with the count of replies at which its own was promised at the earliest. */
  accepted = new Map<string, number>();
  delivered: number[] = [];
  /** Why a tool may start, or may not: by the key of its call, or of one attempt. */
  requested = new Map<string, { call: string; attempt: string; basis: string; isApproval: boolean }>();
  approved = new Map<string, string>();
  waived = new Map<string, Pin>();
  started = new Set<string>();
  /** The signals of workers whose attempts were given up. */
  lateResults: unknown[] = [];
  /** What was true when each activity was scheduled. */
  facts = new Map<Activity, { isDrifted: boolean; tool: string; count: number }>();
  settings: any;

  constructor(readonly random: (below: number) => number) {
    this.settings = {
      limits: { steps: 5, calls: 8, parallel: 2, attempts: 1, delegates: 2, depth: 1, tokens: 55 },
      compactAt: 25,
      tools: [
        { ...DEFAULT_TOOL_SETTINGS, name: 'held', hold: true, writesState: true },
        { ...DEFAULT_TOOL_SETTINGS, name: 'maybe', approvalTimeoutMs: 15 },
        { ...DEFAULT_TOOL_SETTINGS, name: 'count', writesState: true },
      ],
      housekeeping: { rolloverEvents: this.pick(20, 100), deliveryMs: 2_000 },
      digest: 'settings',
      ...this.pick<object>({}, { briefs: true }, { onReply: true, onRequest: true }),
    };
    this.startRun([{ loop: 'agent' }]);
    this.state = initialState(this.sandbox.query('longloop.head').origin);
  }

  pick<T>(...items: T[]): T {
    return items[this.random(items.length)]!;
  }

  oneIn(odds: number) {
    return !this.calm && this.random(odds) === 0;
  }

  get status() {
    return this.sandbox.query('status');
  }

  startRun(args: unknown[]) {
    const earlier = this.sandbox?.info;
    const info = { workflowId: 'id', runId: 'run', memo: earlier?.memo, unsafe: {} };
    this.sandbox = new Sandbox({ ...info, continuedFromExecutionRunId: earlier?.runId }, this);
    this.sandbox.start(() => (loopSession as any)(...args));
  }

  async settle() {
    await this.sandbox.settle();
    const { continued } = this.sandbox;
    if (!continued) return;
    const unlogged = { rules: 0, settings: 0, restored: 0, outbox: 0, segmentsKeptAt: 0 };
    expect({ ...(unfencedInput(continued) as any).carried.state, ...unlogged }).toEqual(
      asSent({ ...this.state, ...unlogged }),
    );
    this.startRun(continued);
    await this.settle();
  }

  onChild() {}

  onRecord(record: any) {
    // A new run tells the sink again of the tail that it was handed.
    if (record.offset < this.records.length) return;
    const { state } = this;
    if (record.type === 'approval_requested' || record.type === 'held') {
      const place = placeOf(state, record.call);
      const basis = approvalBasis(state.pin!, record.tool);
      const keys = { call: callKey(place, place.call), attempt: idempotencyKeyOf(state, record.call) };
      this.requested.set(record.id, { ...keys, basis, isApproval: record.type !== 'held' });
    }
    const request = this.requested.get(record.id)!;
    if (record.type === 'decision' && record.approved) {
      expect(request.basis).toBe(approvalBasis(state.pin!, this.toolAwaiting(record.id)));
      this.approved.set(request.call, request.basis);
    }
    if (record.type === 'settled' && record.rerun) this.started.delete(request.attempt);
    if (record.type === 'reply' && !state.closing) {
      for (const id of record.ids) expect(state.replies + 1).toBeGreaterThanOrEqual(this.accepted.get(id) ?? 0);
    }
    // A write that was made to a stale state would lose a count.
    if (record.state) expect(record.state.count).toBe(((state.values?.count as number) ?? 0) + 1);
    if (record.late && WRITERS.includes(record.tool)) expect(record.state).toBeDefined();
    this.records.push(record);
    apply(state, record);
  }

  toolAwaiting(id: string) {
    return this.records.find((record) => record.type === 'approval_requested' && record.id === id).tool;
  }

  onActivity(activity: Activity) {
    const { name, input } = activity;
    const { pin, values, blocked } = this.state ?? {};
    const isDrifted = pin !== undefined && pin.fingerprints.restore !== this.deployed.fingerprints.restore;
    const tool = input.turn && this.records[input.turn.offset].calls[input.call].name;
    this.facts.set(activity, { isDrifted, tool, count: (values?.count as number) ?? 0 });
    if (!['restore', 'infer', 'compact', 'runTool', 'readTask'].includes(name)) return;
    expect(blocked).toBeUndefined();
    expect(input.pinned).toBe(pin?.fingerprints.restore);
    if (name !== 'runTool' || isDrifted) return;

    const policy = toolPolicy(pin!, tool)!;
    const [call, attempt] = [callKey(input, input.call), attemptKey(input, input.call, input.wake?.count)];
    const wasAsked = [...this.requested.values()].some((request) => request.isApproval && request.call === call);
    if (wasAsked) expect(this.approved.get(call)).toBe(approvalBasis(pin!, tool));
    else if (policy.approval !== 'never') expect(this.waived.get(call)?.fingerprints).toEqual(pin!.fingerprints);
    if (policy.retry === 'at_most_once') expect(this.started).not.toContain(attempt);
    this.started.add(attempt);
  }

  /** The conversation that a model would get, which must pair each call with one result. */
  async context({ from, last }: any) {
    const range = this.records.slice(from, last.offset + 1);
    const joined = range.flatMap(
      ({ type, message, result }) => ({ taken: message, told: result })[type as string] ?? [],
    );
    const earlier = joined.filter(({ offset }) => offset < from).map(({ offset }) => this.records[offset]);
    const context = contextOf(
      await Promise.all([...earlier, ...range].map((one) => decodeRecord(one, Promise.reject))),
    );
    checkedConversation(context.map(({ message }, index) => ({ where: `${index}`, json: messageToJson(message) })));
    return context;
  }

  turn(key: string) {
    const calls = Array.from({ length: this.calm ? 0 : this.random(4) }, (_, n) => ({
      id: `call_${n}`,
      name: this.pick(...TOOLS),
      arguments: `${this.random(2)}`,
    }));
    const stop = this.oneIn(12) ? this.pick('output_limit', 'refusal') : calls.length > 0 ? 'needs_tools' : 'answer';
    const tokens = this.pick(5, 5, 5, 30);
    const usage = { inputTokens: tokens, outputTokens: 0, totalTokens: tokens };
    const invalidOutput = stop === 'answer' && this.oneIn(3) ? 'bad' : undefined;
    const signatures = calls.map((call) => call.name + call.arguments);
    return { type: 'turn', mode: null, text: 'Text', calls, replay: {}, stop, usage, signatures, invalidOutput, key };
  }

  toolOutcome({ input }: Activity, { tool, count }: { tool: string; count: number }) {
    const state = WRITERS.includes(tool) ? { count: count + 1 } : undefined;
    if (!this.oneIn(3)) {
      return { kind: 'result', status: 'ok', body: { value: textBody(`call_${input.call}`, 'Result') }, state };
    }
    const wait = this.pick<object>(
      { kind: 'time', afterMs: 20, at: 0 },
      { kind: 'event', event: this.pick('a', 'b') },
      { kind: 'question', question: 'Go on?' },
      { kind: 'activity', activity: { type: 'any', taskQueue: 'any', args: [] } },
    );
    const options = { timeoutMs: this.pick(10, undefined), background: this.pick('Later.', undefined) };
    return { kind: 'wait', wait: { ...wait, ...options }, wakes: this.pick(true, undefined), state };
  }

  /** What a worker answers. It throws if the worker is lost. */
  async answerTo(activity: Activity): Promise<unknown> {
    const { name, input, cancelled } = activity;
    const facts = this.facts.get(activity)!;
    const offered = this.deployed.fingerprints.restore;
    if (name === 'seal') return withSegment(input.sealed, 'hash', input.to);
    if (name === 'keepSegments') return 0;
    if (name === 'checkDelegate') return { kind: 'open' };
    if (name === 'deliver') {
      if (this.oneIn(4)) return { kind: 'failed', error: ERROR };
      this.delivered.push(input.delivery.entry.offset);
      return { kind: 'delivered' };
    }
    if (name === 'probe') {
      if (offered === input.fingerprint) return { kind: 'match' };
      const allowed = this.oneIn(3) && mayAdoptItself(this.state.left, offered);
      return { kind: 'offer', fingerprint: offered, changes: [], allowed, pin: this.deployed };
    }
    if (facts.isDrifted) return { kind: 'drift', mayAdopt: this.pick(true, undefined) };
    if (name === 'readTask') return { kind: 'task', task: 'Help.' };
    if (name === 'screenCall') {
      const { pin } = this.state;
      const needsApproval = toolPolicy(pin!, facts.tool)?.approval === 'always' || this.pick(true, false);
      if (!needsApproval) this.waived.set(callKey(input, input.call), pin!);
      return { kind: 'screened', needsApproval };
    }
    if (name === 'restore') {
      if (this.oneIn(12)) return { kind: 'failed', error: ERROR };
      const pinned = input.fingerprint === '' ? { pin: this.deployed, mode: null } : undefined;
      const briefing =
        this.settings.briefs && input.briefing !== undefined ? this.pick('Monday', undefined) : undefined;
      return { kind: 'restored', settings: this.settings, pinned, briefing };
    }
    if (name === 'runTool') {
      if (input.attempts && input.pinned !== offered) return { kind: 'drift', retried: true };
      const outcome = this.toolOutcome(activity, facts);
      if (!this.oneIn(4)) return outcome;
      this.lateResults.push({
        key: attemptKey(input, input.call, input.wake?.count),
        valuesAt: input.valuesAt,
        outcome,
      });
      throw LOST;
    }

    const seen = await this.context(input);
    if (name === 'compact') {
      const cut = chooseCut(seen, this.random(200), this.pick(true, false));
      const keepFrom = cut?.keepFrom ?? input.last.offset + 1;
      const entry = { type: 'compaction', summary: 'So far.', keepFrom, briefing: cut?.briefing };
      return cut && this.random(4) ? { kind: 'compacted', entry } : { kind: 'failed', error: ERROR };
    }
    expect(name).toBe('infer');
    if (input.settings && this.oneIn(6)) return { kind: 'stale' };
    const cutOff = { type: 'turn', mode: null, text: 'Te', calls: [], replay: {}, stop: 'interrupted', signatures: [] };
    if (cancelled && this.oneIn(2)) return { kind: 'aborted', turn: cutOff };
    if (this.oneIn(14)) return { kind: 'overflow' };
    if (this.oneIn(14)) return { kind: 'failed', error: ERROR, hide: suspects(seen) };
    return { kind: 'turn', turn: this.turn(input.last.digest) };
  }

  async finishSomething() {
    const { sandbox } = this;
    const activity = this.pick(...sandbox.activities);
    const [, delegate] = this.pick(...delegations(this.state)) ?? [];
    if (activity) {
      sandbox.activities.delete(activity);
      const answer = await this.answerTo(activity).catch((error) => (error === LOST ? LOST : Promise.reject(error)));
      if (answer === LOST) activity.reject(LOST);
      else activity.resolve(asSent(answer));
    } else if (delegate) {
      const reply = { id: 'start', outcome: 'answered', text: 'Helped', usage: NO_USAGE };
      sandbox.send('signal', 'longloop.report', { session: delegate.session, pending: [], usage: NO_USAGE, reply });
    }
  }

  answerSomeone() {
    const { id, kind } = this.pick<any>(...this.status.pending) ?? {};
    const update = (name: string, input: object) => this.sandbox.send('update', name, { id, ...input });
    if (kind === 'approval')
      update('decide', { approved: this.random(4) > 0, ...(this.oneIn(4) && { arguments: {} }) });
    if (kind === 'question') update('answer', { answer: 'Yes.' });
    if (kind === 'unknown_outcome') update('settle', this.pick<object>({ rerun: true }, { result: 'True' }));
  }

  /** One thing happens. The workflow may not get a task before the next does. */
  async happen(event: string) {
    const { sandbox } = this;
    const update = (name: string, input: object = {}) => sandbox.send('update', name, input);
    const wait = this.pick<any>(...this.status.waits);
    this.now += event === 'night' ? 400_000 : 1;
    for (const timer of sandbox.timers) if (timer.at <= this.now && sandbox.timers.delete(timer)) timer.fire();

    if (event === 'finish') await this.finishSomething();
    if (event === 'answer') this.answerSomeone();
    if (event === 'send') {
      const id = `m${this.random(20)}`;
      const isNew =
        update('send', { id, text: id, whenBusy: this.pick('queue', 'steer', 'reject') }) && !this.accepted.has(id);
      if (isNew) this.accepted.set(id, sandbox.query('longloop.locate', { id }).dueAt);
    }
    if (event === 'notify') sandbox.send('signal', 'notify', { event: this.pick('a', 'b'), id: `e${this.random(30)}` });
    if (event === 'work' && wait) {
      const cause = this.pick('finished', 'failed', 'unknown');
      sandbox.send('signal', 'longloop.workEnded', { id: wait.id, cause });
    }
    if (event === 'cancelWait' && wait) update('cancelWait', { id: wait.id });
    if (event === 'late' && this.lateResults.length > 0) {
      sandbox.send('signal', 'longloop.late', this.pick(...this.lateResults.slice(-3)));
    }
    if (['interrupt', 'resume', 'compact', 'close'].includes(event)) update(event);
    if (event === 'deploy') this.deployed = this.pick(...PINS);
    if (event === 'adopt' && this.state.blocked) update('adopt', { fingerprint: this.deployed.fingerprints.restore });
    if (event === 'finish' || !this.oneIn(5)) await this.settle();
  }
}
