// A session's world, acting at random: its callers, its children, deploys, erasures and the clock. The workflow is the real
// one, and so is the reader of its history, which must agree with it after every workflow task.
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { expect, jest } from '@jest/globals';
import { defaultPayloadConverter } from '@temporalio/common';
import { NO_USAGE } from '../../src/messages/values.js';
import { AttachmentMending } from '../../src/operations/erasure/attachments.js';
import { Rewriting } from '../../src/operations/erasure/rewriting.js';
import { childrenOf } from '../../src/session/calls/children.js';
import { textBody } from '../../src/session/calls/results.js';
import { factsOf } from '../../src/session/calls/table.js';
import { newNonce } from '../../src/session/frozen/ids.js';
import { RECEIPTS, RECEIVED_LIMITS } from '../../src/session/frozen/thresholds.js';
import { Eraser } from '../../src/session/log/erasure.js';
import { sealedLength } from '../../src/session/log/segment-links.js';
import { isWork } from '../../src/session/log/wait-entries.js';
import { apply } from '../../src/session/state/apply.js';
import type { Carried } from '../../src/session/state/carried.js';
import { initialState, type SessionState } from '../../src/session/state/state.js';
import { RunFold } from '../../src/store/history/run-fold.js';
import { readRecords, type LogSource } from '../../src/store/log-reader.js';
import { Segments } from '../../src/store/segments.js';
import { Invariants } from './invariants.js';
import { asSent, Sandbox, workflowApi, type Activity, type World } from './sandbox.js';
import { PINS, SECRET, someSettings, TEXT, UNCHECKED } from './simulated-loop.js';
import { answerTo, LOST, runToolUnheard } from './simulated-workers.js';

/** The state object of the run that started last. */
let workflowState: SessionState;

jest.unstable_mockModule('@temporalio/workflow', () => workflowApi);
const { Run } = await import('../../workflows/run.js');
jest.unstable_mockModule('../../workflows/run.js', () => ({
  Run: class extends Run {
    constructor(...args: ConstructorParameters<typeof Run>) {
      workflowState = args[0].state;
      super(...args);
    }
  },
}));
const { loopSession } = await import('../../workflows/loop-session.js');

// Low limits make a short session seal its receipts, and roll over while a tool runs. Like the real limit, this one leaves
// room for the receipts of open messages, which are never sealed.
const openMessages = ({ queue, exchange, failed }: SessionState) =>
  queue.length + ((exchange ?? failed)?.ids.length ?? 0);
Object.defineProperties(RECEIPTS, { most: { get: () => 6 + openMessages(workflowState) }, kept: { value: 2 } });
Object.assign(RECEIVED_LIMITS, { signals: 6 });

const CLIENT: any = {
  options: { loadedDataConverter: { payloadCodecs: [], payloadConverter: defaultPayloadConverter } },
};

class SegmentsInMemory extends Segments {
  readonly held = new Map<string, Buffer>();

  constructor() {
    super(CLIENT, '', {} as any);
  }

  override async write(bytes: Uint8Array) {
    const hash = createHash('sha256').update(bytes).digest('hex').slice(0, 32);
    this.held.set(hash, Buffer.from(bytes));
    return hash;
  }

  override async read(hash: string) {
    return this.held.get(hash)!;
  }
}

/** Compares values as they would be stored. `toEqual` alone is too slow to run at every step. */
function expectSame(actual: unknown, expected: unknown) {
  const [one, other] = [asSent(actual), asSent(expected)];
  if (!isDeepStrictEqual(one, other)) expect(one).toEqual(other);
}

/** The part of a state that the log alone determines. No entry says that a woken call went on to its tool's `onWake`. */
function loggedPart(state: SessionState) {
  const { settings, restored, recheckDrift, outbox, segmentsKeptAt, receipts, sealedReceipts, erasedIds, ...rest } =
    state;
  const calls = state.calls.map((call) =>
    call.phase === 'woken' ? { ...factsOf(call), phase: 'ready' } : { ...call, ofWork: undefined },
  );
  return { ...rest, calls, recentReplies: state.recentReplies.map(({ offset, reply }) => ({ offset, reply })) };
}

function logOf({ state, sealed, tail }: Omit<Carried, 'v'>, segments: Segments): LogSource {
  const { length, origin } = state;
  return {
    nonce: origin.nonce,
    segments,
    readTail: async () => ({ nonce: origin.nonce, length, sealed, records: tail }),
  };
}

export class Simulation implements World {
  now = 0;
  records: any[] = [];
  segments = new SegmentsInMemory();
  sandbox!: Sandbox;
  reader!: RunFold;
  readonly invariants = new Invariants(this);
  readonly settings;
  deployed;
  isProviderDown = false;
  /** When true, models answer and tools succeed, so that the session comes to rest. */
  calm = false;
  /** The kinds of thing that have happened and that no entry shows. */
  readonly seen = new Set<string>();
  /** The ids of the messages that were acknowledged. */
  readonly accepted = new Set<string>();
  readonly delivered: number[] = [];
  /** The signals of workers whose attempts were given up. */
  readonly lateResults: unknown[] = [];
  /** By workflow id. `found` is what a check finds of one that has ended without a report. */
  readonly children = new Map<string, { end(): void; found?: object }>();
  /** The updates that have succeeded, and that must succeed again when they are repeated. */
  readonly #repeatable: [name: string, input: object][] = [];
  readonly #workResults = new Map<string, string>();
  #erasure?: { nonce: string; segments: SegmentsInMemory; rewriting: Rewriting; copy?: object };
  #serial = 0;
  #compared = 0;

  constructor(readonly random: (below: number) => number) {
    this.settings = someSettings((...items) => this.pick(...items));
    this.deployed = this.pick(PINS[0]!, PINS[3]!);
    this.#startRun([{ loop: 'agent', context: this.text() }]);
  }

  get state() {
    return workflowState;
  }

  get status() {
    return this.sandbox.query('status');
  }

  pick<T>(...items: T[]): T {
    return items[this.random(items.length)]!;
  }

  oneIn(odds: number) {
    return !this.calm && this.random(odds) === 0;
  }

  /** A publication repeats a short text, and refers to a long one. */
  text() {
    return this.pick(TEXT, `${TEXT} and a secret: ${SECRET}`, `${TEXT} at length. `.repeat(4));
  }

  /** A serial number shows if a result is logged twice. */
  resultText() {
    return `${this.text()} #${++this.#serial}`;
  }

  onActivity(activity: Activity) {
    this.invariants.onActivity(activity);
    this.seen.add(activity.name);
  }

  onRecord(record: any) {
    // A new run tells the sink again of the tail that it was handed.
    if (record.offset < this.records.length) return;
    this.records.push(record);
    this.invariants.onRecord(record);
  }

  onChild(id: string, end: () => void) {
    expect(this.children.has(id)).toBe(false);
    this.children.set(id, { end });
  }

  onMemo(memo: unknown) {
    expect(JSON.stringify(memo)).not.toContain(TEXT);
  }

  isMarkerLate() {
    return this.oneIn(10);
  }

  async settle() {
    const { sandbox, reader } = this;
    await sandbox.settle();
    await reader.add(sandbox.history.slice(reader.lastEvent));
    if (sandbox.continued) return this.#rollOver(sandbox.continued);
    if (sandbox.localActivities.length > 0) return;
    expectSame(reader.state, this.state);
    const from = Math.max(this.#compared, sealedLength(reader.tail.sealed));
    expectSame(reader.tail.page(from), this.records.slice(from));
    this.#compared = this.records.length;
  }

  /** One thing happens. The workflow may not get a task before the next does. */
  async happen(event: keyof Simulation['events']) {
    const { timers } = this.sandbox;
    this.now += event === 'night' ? 400_000 : 1;
    for (const timer of timers) if (timer.at <= this.now && timers.delete(timer)) timer.fire();
    await this.events[event]();
    if (!this.oneIn(event === 'finish' ? 10 : 5)) await this.settle();
  }

  readonly events = {
    finish: () => (this.sandbox.activities.size > 0 ? this.#finishActivity() : this.#finishChild()),
    answer: () => this.#answerSomeone(),
    send: () => {
      const id = `${TEXT}-m${this.random(20)}`;
      const text = id.endsWith('7') ? `${id} ${SECRET}` : id.repeat(id.length % 2 ? 1 : 8);
      this.#update('send', { id, text, whenBusy: this.pick('queue', 'steer', 'reject') });
    },
    notify: () => {
      const event = this.pick(`${TEXT}-a`, `${TEXT}-b`);
      this.sandbox.signal('notify', { event, id: `e${this.random(30)}`, payload: this.#uncheckedText() });
    },
    flood: () => {
      for (let left = RECEIVED_LIMITS.signals; left > 0; left -= 1) this.events.notify();
    },
    repeat: () => {
      if (this.#repeatable.length > 0) this.#update(...this.pick(...this.#repeatable), true);
    },
    work: () => this.#reportWork(),
    lose: () => this.#endChildUnheard(),
    cancelWait: () => {
      const wait = this.pick<any>(...this.status.waits);
      if (wait) this.#update('cancelWait', { id: wait.id, reason: this.pick(this.#uncheckedText(), undefined) });
    },
    late: () => {
      if (this.lateResults.length > 0) this.sandbox.signal('longloop.late', this.pick(...this.lateResults.slice(-3)));
    },
    night: () => {},
    outage: () => void (this.isProviderDown = this.oneIn(3)),
    erase: () => this.#erase(),
    interrupt: () => this.#update('interrupt', { reason: this.text() }),
    resume: () => this.#update('resume', {}),
    compact: () => this.#update('compact', {}),
    close: () => this.#update('close', {}),
    deploy: () => void (this.deployed = this.pick(...PINS)),
    adopt: () => {
      if (this.state.blocked) this.#update('adopt', { fingerprint: this.deployed.fingerprints.restore });
    },
  };

  #startRun(args: unknown[]) {
    const earlier = this.sandbox?.info;
    const info = { workflowId: 'id', runId: 'run', memo: earlier?.memo, unsafe: {} };
    this.sandbox = new Sandbox({ ...info, continuedFromExecutionRunId: earlier?.runId }, this);
    this.reader = new RunFold(CLIENT, info.workflowId);
    this.sandbox.start(loopSession, args);
  }

  async #rollOver(args: any[]): Promise<void> {
    const carried: Carried = args[0].carried;
    if (carried.state.origin.nonce === this.#erasure?.nonce) await this.#takeCopy(carried, this.#erasure.segments);
    const folded = initialState(carried.state.origin);
    for (const record of this.records) apply(folded, record);
    expectSame(loggedPart(carried.state), loggedPart(folded));

    for (const activity of this.sandbox.activities) {
      const facts = this.invariants.scheduling.get(activity)!;
      if (activity.name === 'runTool' && !facts.isDrifted) runToolUnheard(this, activity.input, facts);
    }
    // The next run hears nothing of this one's children.
    for (const child of this.children.values()) child.end = () => {};
    this.#startRun(args);
    await this.settle();
  }

  async #takeCopy(carried: Carried, segments: SegmentsInMemory) {
    expect([JSON.stringify(carried), ...segments.held.values()].join()).not.toContain(SECRET);
    const types = this.records.map(({ type }) => type);
    this.records = [];
    for await (const record of readRecords(logOf(carried, segments), 0)) this.records.push(record);
    expect(this.records.map(({ type }) => type)).toEqual([...types, 'erased']);
    [this.segments, this.#erasure] = [segments, undefined];
  }

  /** Copies the log as the reader has it. The copy is offered now, or the next time, when it may be stale. */
  async #erase() {
    const { state, tail } = this.reader;
    if (!this.#erasure) {
      const [nonce, segments] = [newNonce('id', `${++this.#serial}`), new SegmentsInMemory()];
      const eraser = new Eraser(SECRET);
      // No simulated message has a stored attachment, so no server is needed to find its store.
      const attachments = new AttachmentMending(eraser, undefined as any, nonce);
      this.#erasure = { nonce, segments, rewriting: new Rewriting(eraser, nonce, segments, attachments) };
    }
    const erasure = this.#erasure;
    const log = logOf({ state, sealed: tail.sealed, tail: tail.records }, this.segments);
    erasure.copy ??= { from: state.digest, carried: await erasure.rewriting.upTo(asSent(state), log, {}) };
    if (this.oneIn(4)) return;
    this.#update('longloop.switchLog', { copy: erasure.copy });
    erasure.copy = undefined;
  }

  #update(name: string, input: any, isRepeat = false) {
    const { sandbox } = this;
    const hasEnded = sandbox.ended;
    void sandbox.update(name, input).then((refusal) => {
      if (isRepeat && refusal && !hasEnded) sandbox.failure = new Error(`A repeat of ${name} was refused: ${refusal}`);
      if (refusal) return;
      if (name === 'send') this.accepted.add(input.id);
      // An erasure forgets the digest of what held the text, so a repeat of that is a conflict.
      if (input.id && !JSON.stringify(input).includes(SECRET)) this.#repeatable.push([name, input]);
    });
  }

  #uncheckedText() {
    return `${UNCHECKED} ${this.resultText()}`;
  }

  async #finishActivity() {
    const activity = this.pick(...this.sandbox.activities);
    this.sandbox.activities.delete(activity);
    const answer = await answerTo(this, activity);
    if (answer === LOST) activity.reject(LOST);
    else activity.resolve(answer);
  }

  #openChildren() {
    return childrenOf(this.state).filter(({ workflowId }) => !this.children.get(workflowId)!.found);
  }

  #finishChild() {
    if (this.oneIn(4)) return this.#endChildUnheard();
    const delegate = this.pick(...this.#openChildren().filter(({ call }) => call.phase === 'delegated'));
    if (!delegate) return;
    const reply = { id: 'start', outcome: 'answered', text: this.#uncheckedText(), usage: NO_USAGE };
    this.sandbox.signal('longloop.report', { session: delegate.workflowId, pending: [], usage: NO_USAGE, reply });
  }

  /** A child is terminated, or it finishes and its report is lost. */
  #endChildUnheard() {
    const { workflowId, call } = this.pick(...this.#openChildren()) ?? {};
    if (!call) return;
    const result = { kind: 'result', status: 'ok', body: { value: textBody(call.id, this.#uncheckedText()) } };
    const finished =
      call.phase === 'waiting'
        ? { kind: 'worked', report: { id: call.wait.id, cause: 'finished', value: this.#workResult(call.wait.id) } }
        : { kind: 'ended', usage: NO_USAGE, result };
    const child = this.children.get(workflowId)!;
    child.found = this.pick<object>(finished, { kind: 'lost', why: 'it was terminated' });
    child.end();
  }

  #workResult(wait: string) {
    if (!this.#workResults.has(wait)) this.#workResults.set(wait, `${this.#uncheckedText()} of work`);
    return this.#workResults.get(wait);
  }

  /** The wait may have ended long since, and its work may have reported before. */
  #reportWork() {
    const waits = this.records.filter(({ type, wait }) => type === 'waiting' && isWork(wait));
    const { id } = this.pick(...waits.slice(-2)) ?? {};
    if (!id) return;
    const cause = this.pick('finished', 'failed', 'unknown');
    this.sandbox.signal('longloop.workEnded', {
      id,
      cause,
      ...(cause !== 'unknown' && { value: this.#workResult(id) }),
    });
  }

  #answerSomeone() {
    const { id, kind } = this.pick<any>(...this.status.pending) ?? {};
    const text = this.#uncheckedText();
    if (kind === 'unknown_outcome' && this.oneIn(3)) return this.#reportWork();
    if (kind === 'question') this.#update('answer', { id, answer: text });
    if (kind === 'unknown_outcome')
      this.#update('settle', { id, ...this.pick<object>({ rerun: true }, { result: text }) });
    if (kind !== 'approval') return;
    const [approval, edit] = [{ approved: true }, { approved: true, arguments: `"${TEXT}"` }];
    this.#update('decide', { id, ...this.pick<object>(approval, approval, edit, { approved: false, reason: text }) });
  }
}
