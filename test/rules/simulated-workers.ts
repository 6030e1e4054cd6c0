// The workers of the simulation. They answer a session's activities at random, with what real workers can answer.
import { expect } from '@jest/globals';
import { ActivityFailure, TimeoutFailure } from '@temporalio/common';
import { chooseCut } from '../../src/context/compaction.js';
import { contextOf, suspects } from '../../src/context/context.js';
import { messageToJson } from '../../src/messages/codecs.js';
import { textBody } from '../../src/session/calls/results.js';
import { attemptKey, shortDigest } from '../../src/session/frozen/ids.js';
import { checkedConversation } from '../../src/session/log/imports.js';
import { decodeRecord } from '../../src/session/log/log-entry.js';
import { sealedLength } from '../../src/session/log/segment-links.js';
import { mayAdoptItself } from '../../src/session/rules/drift-rules.js';
import { hasChecks, toolPolicy, type CheckKind } from '../../src/session/state/pin.js';
import { sealRecords } from '../../src/store/log-writer.js';
import { findReceipts, sealReceipts } from '../../src/store/receipt-index.js';
import type { Scheduling } from './invariants.js';
import type { Activity } from './sandbox.js';
import { TEXT, TOOLS, UNCHECKED, WRITERS } from './simulated-loop.js';
import type { Simulation } from './simulation.js';

export const LOST = new ActivityFailure('lost', '', '', 'TIMEOUT', '', new TimeoutFailure('', undefined, 'HEARTBEAT'));
const ERROR = { code: 'test', message: `${TEXT} of an error.` };
const OUTAGE = { code: 'provider_unavailable', message: `${TEXT} of a provider.` };

/** Gives what a worker answers, or `LOST` if it is lost. */
export async function answerTo(world: Simulation, activity: Activity): Promise<unknown> {
  const { name, input } = activity;
  const facts = world.invariants.scheduling.get(activity)!;
  if (name in CHORES) return CHORES[name]!(world, input);
  if (facts.isDrifted) return { kind: 'drift', mayAdopt: world.pick(true, undefined) };
  return GUARDED[name]!(world, input, facts, activity);
}

const CHORES: Record<string, (world: Simulation, input: any) => unknown> = {
  seal: ({ segments, records }, { sealed, to }) =>
    sealRecords(segments, sealed, records.slice(sealedLength(sealed), to) as any),
  sealReceipts: ({ segments }, { index, receipts }) => sealReceipts(segments, index, receipts),
  findReceipts: ({ segments }, { index, keys }) => findReceipts(segments, index, keys),
  keepSegments: () => 0,
  // The worker of a detached call falls silent.
  attend: () => LOST,
  misfitOf: () => undefined,
  checkChild: ({ children }, { session }) => children.get(session)?.found ?? { kind: 'open' },
  deliver(world, { delivery }) {
    if (world.oneIn(4)) return { kind: 'failed', error: ERROR };
    world.delivered.push(delivery.entry.offset);
    return { kind: 'delivered' };
  },
  probe(world, { fingerprint }) {
    const offered = world.deployed.fingerprints.restore;
    if (offered === fingerprint) return { kind: 'match' };
    const allowed = world.oneIn(3) && mayAdoptItself(world.state.left, offered);
    return { kind: 'offer', fingerprint: offered, changes: [], allowed, pin: world.deployed };
  },
};

const GUARDED: Record<string, (world: Simulation, input: any, facts: Scheduling, activity: Activity) => unknown> = {
  restore(world, input) {
    const { settings } = world;
    if (world.oneIn(12)) return { kind: 'failed', error: ERROR };
    const pinned = input.pinned === '' ? { pin: world.deployed, mode: null } : undefined;
    const briefing = settings.briefs && input.briefing !== undefined ? world.pick(world.text(), undefined) : undefined;
    return { kind: 'restored', settings, pinned, briefing };
  },

  async infer(world, input, { pin }, { cancelled }) {
    const seen = await contextIn(world, input);
    if (input.settings && world.oneIn(6)) return { kind: 'stale' };
    if (cancelled && world.oneIn(2))
      return { kind: 'aborted', turn: { ...turnOf(world, [], ''), stop: 'interrupted', usage: undefined } };
    if (world.isProviderDown && !world.calm) return world.pick<unknown>({ kind: 'failed', error: OUTAGE }, LOST);
    const taken = world.records[input.last.offset];
    if (taken.type === 'taken' && hasChecks(pin, 'message') && world.oneIn(6)) {
      const checked = [{ type: 'checked', ...finding('message', 'refuse'), of: taken.offset }];
      return { kind: 'checked', checked, refusal: { check: 'message', reason: TEXT } };
    }
    if (world.oneIn(14)) return { kind: 'overflow' };
    if (world.oneIn(14)) return { kind: 'failed', error: ERROR, hide: suspects(seen) };
    const names = Array.from({ length: world.calm ? 0 : world.random(4) }, () => world.pick(...TOOLS));
    const turn = turnOf(world, names, shortDigest(input.last.digest));
    if (turn.stop !== 'answer' || !hasChecks(pin, 'answer') || !world.oneIn(3)) return { kind: 'turn', turn };
    const checked = [{ type: 'checked', ...finding('answer', 'retry') }];
    return { kind: 'turn', turn: { ...turn, text: '', objection: { check: 'answer', reason: TEXT } }, checked };
  },

  async compact(world, input) {
    const cut = chooseCut(await contextIn(world, input), world.random(200), world.pick(true, false));
    if (world.isProviderDown && !world.calm) return { kind: 'failed', error: OUTAGE };
    if (!cut || world.random(4) === 0) return { kind: 'failed', error: ERROR };
    const keepFrom = cut.keepFrom ?? input.last.offset + 1;
    return {
      kind: 'compacted',
      entry: { type: 'compaction', summary: world.text(), keepFrom, briefing: cut.briefing },
    };
  },

  readTask: (world, input, facts) => objectionTo(world, input, facts) ?? { kind: 'task', task: world.text() },

  screenCall(world, input, facts) {
    const objection = objectionTo(world, input, facts);
    if (objection) return objection;
    const needsApproval = toolPolicy(facts.pin!, facts.tool)?.approval === 'always' || world.pick(true, false);
    if (!needsApproval) world.invariants.noteWaiver(input, facts);
    return { kind: 'screened', needsApproval };
  },

  runTool(world, input, facts) {
    if (input.attempts && input.pinned !== world.deployed.fingerprints.restore) return { kind: 'drift', retried: true };
    const objection = objectionTo(world, input, facts);
    if (objection) return objection;
    if (!world.oneIn(4)) return runTool(world, input, facts);
    runToolUnheard(world, input, facts);
    return LOST;
  },

  waitResult(world, input) {
    if (input.late) return checkedResult(input, input.late);
    // A deploy has given the tool an `onWake` during the wait.
    if (world.oneIn(4)) return (world.seen.add('wakes'), { kind: 'wakes' });
    return checkedResult(input, world.records[input.wake.ended.offset]);
  },

  checkResult: (world, input) => checkedResult(input, world.records[input.result.offset].body),
};

const finding = (on: CheckKind, verdict: string) => ({ check: on, on, verdict, reason: TEXT });

/** What the call checks say, if they do not pass the call. */
function objectionTo(world: Simulation, { wasAsked }: any, { pin }: Scheduling) {
  if (!hasChecks(pin, 'call') || !world.oneIn(5)) return undefined;
  if (wasAsked || world.oneIn(2)) return { kind: 'not_run', why: TEXT, checked: [finding('call', 'refuse')] };
  return { kind: 'screened', needsApproval: true, reason: TEXT, checked: [finding('call', 'ask')] };
}

/** The result that a worker makes of a text from outside. It keeps the text's serial number. */
function checkedResult({ call }: any, source: unknown) {
  const text = new RegExp(`${UNCHECKED} ([^"]*)`).exec(JSON.stringify(source))?.[1] ?? TEXT;
  return { kind: 'result', status: 'ok', body: { value: textBody(`call_${call}`, text) } };
}

function runTool(world: Simulation, input: any, { tool, count, pin }: Scheduling) {
  world.invariants.noteStart(input, tool, pin!);
  const state = WRITERS.includes(tool) ? { count: count + 1 } : undefined;
  if (!world.oneIn(3)) {
    const checked = hasChecks(pin, 'result') && world.oneIn(3) ? [finding('result', 'replace')] : undefined;
    const body = { value: textBody(`call_${input.call}`, world.resultText()) };
    return { kind: 'result', status: 'ok', body, state, checked };
  }
  const activity = { kind: 'activity', activity: { type: 'any', taskQueue: 'any', args: [world.text()] } };
  const wait = world.pick<object>(
    // Only an activity can leave a doubt, which this tool holds for an operator.
    ...Array(tool === 'held' ? 8 : 1).fill(activity),
    { kind: 'time', afterMs: 20, at: 0 },
    { kind: 'event', event: world.pick(`${TEXT}-a`, `${TEXT}-b`) },
    { kind: 'question', question: world.text() },
    { kind: 'workflow', workflow: { type: 'any', taskQueue: 'any', args: [] } },
  );
  const options = { timeoutMs: world.pick(10, undefined), background: world.pick(world.text(), undefined) };
  return { kind: 'wait', wait: { ...wait, ...options }, wakes: world.pick(true, undefined), state };
}

/** Runs a tool whose attempt the server has given up, so that its worker must bring the outcome by signal. */
export function runToolUnheard(world: Simulation, input: any, facts: Scheduling) {
  const key = attemptKey(input, input.call, input.wake?.count);
  world.lateResults.push({ key, valuesAt: input.valuesAt, outcome: runTool(world, input, facts) });
}

function turnOf(world: Simulation, names: string[], key: string) {
  const calls = names.map((name, n) => ({ id: `call_${n}`, name, arguments: `"${TEXT} ${world.random(2)}"` }));
  const stop = world.oneIn(12) ? world.pick('output_limit', 'refusal') : calls.length > 0 ? 'needs_tools' : 'answer';
  const tokens = world.pick(5, 5, 5, 30);
  const usage = { inputTokens: tokens, outputTokens: 0, totalTokens: tokens };
  const invalidOutput = stop === 'answer' && world.oneIn(3) ? TEXT : undefined;
  const signatures = calls.map((call) => shortDigest(call.name + call.arguments));
  const text = world.text();
  return { type: 'turn', mode: null, text, calls, replay: {}, stop, usage, signatures, invalidOutput, key };
}

/** The conversation that a model would get, which must pair each call with one result. */
async function contextIn({ records }: Simulation, { from, last }: any) {
  expect(records[last.offset].digest).toBe(last.digest);
  const range = records.slice(from, last.offset + 1);
  const joined = range.flatMap(({ type, message, result }) => ({ taken: message, told: result })[type as string] ?? []);
  const earlier = joined.filter(({ offset }) => offset < from).map(({ offset }) => records[offset]);
  const context = contextOf(await Promise.all([...earlier, ...range].map((one) => decodeRecord(one, Promise.reject))));
  checkedConversation(context.map(({ message }, index) => ({ where: `${index}`, json: messageToJson(message) })));
  return context;
}
