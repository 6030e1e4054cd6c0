// What must hold whenever a simulated session logs an entry, schedules an activity or starts a tool.
import { expect } from '@jest/globals';
import { callAt, idempotencyKeyOf, placeOf } from '../../src/session/calls/table.js';
import { attemptKey, callKey } from '../../src/session/frozen/ids.js';
import { approvalBasis, hasChecks, toolPolicy, type Pin } from '../../src/session/state/pin.js';
import type { Activity } from './sandbox.js';
import { UNCHECKED, WRITERS } from './simulated-loop.js';
import type { Simulation } from './simulation.js';

/** What was true when an activity was scheduled. `count` is the loop's own state. */
export interface Scheduling {
  readonly isDrifted: boolean;
  readonly pin?: Pin;
  readonly tool: string;
  readonly count: number;
}

/** The entries of which a log has at most one for each id. */
const ONCE = ['message', 'notified', 'decision', 'answered', 'settled', 'wait_ended'];

export class Invariants {
  readonly scheduling = new Map<Activity, Scheduling>();
  /** Why a tool may start, or may not: by the key of its call, or of one attempt. */
  #requested = new Map<string, { call: string; attempt: string; tool: string; basis: string; isApproval: boolean }>();
  #approved = new Map<string, string>();
  #waived = new Map<string, Scheduling>();
  #started = new Set<string>();
  #scheduled = new Set<string>();
  #logged = new Set<string>();
  #count = 0;

  constructor(readonly world: Simulation) {}

  /** Is called once the record has been folded into the state. */
  onRecord(record: any) {
    const { type, id, tool } = record;
    const { state } = this.world;
    if (type === 'approval_requested' || type === 'held') {
      const call = callAt(state, record.call);
      const place = placeOf(state, call);
      const keys = { call: callKey(place, place.call), attempt: idempotencyKeyOf(state, call) };
      this.#requested.set(id, { ...keys, tool, basis: approvalBasis(state.pin!, tool), isApproval: type !== 'held' });
    }
    const request = this.#requested.get(id)!;
    if (type === 'decision' && record.approved) {
      expect(request.basis).toBe(approvalBasis(state.pin!, request.tool));
      this.#approved.set(request.call, request.basis);
    }
    if (type === 'settled' && record.rerun) this.#started.delete(request.attempt);
    if (ONCE.includes(type)) this.#expectNew(`${record.late ? 'late ' : ''}${type} ${id}`);

    // A write that was made to a stale state would lose a count.
    if (record.state) expect(record.state.count).toBe(++this.#count);
    if (type !== 'result' && type !== 'late_result') return;
    const text = JSON.stringify(record.body);
    if (record.late && WRITERS.includes(tool)) expect(record.state).toBeDefined();
    if (hasChecks(state.pin, 'result')) expect(text).not.toContain(UNCHECKED);
    for (const serial of text.match(/#\d+/g) ?? []) this.#expectNew(`result ${serial}`);
  }

  onActivity(activity: Activity) {
    const { name, input = {} } = activity;
    const { state, deployed, records, now } = this.world;
    const { pin, blocked, exchange } = state;
    const isDrifted = pin !== undefined && pin.fingerprints.restore !== deployed.fingerprints.restore;
    const tool = input.turn && records[input.turn.offset].calls[input.call].name;
    this.scheduling.set(activity, { isDrifted, pin, tool, count: this.#count });
    if (!['restore', 'infer', 'compact', 'screenCall', 'runTool', 'readTask'].includes(name)) return;
    // An approver's edit is screened when it comes, and again before the call runs.
    if (input.arguments !== undefined) return;
    expect(blocked).toBeUndefined();
    expect(input.pinned).toBe(pin?.fingerprints.restore ?? '');
    const pause = name === 'infer' || name === 'compact' ? exchange?.pause : undefined;
    if (pause) expect(now).toBeGreaterThanOrEqual(Math.min(pause.nextAt, pause.until));
    if (!tool) return;
    const readsState =
      name === 'runTool' || hasChecks(pin, 'call') || toolPolicy(pin!, tool)?.approval === 'conditional';
    if (readsState) this.#expectWritersDone(input);
    if (name === 'runTool' && !isDrifted) this.#expectConsent(input, tool, pin!);
  }

  noteWaiver(input: any, facts: Scheduling) {
    this.#waived.set(callKey(input, input.call), facts);
  }

  noteStart(input: any, tool: string, pin: Pin) {
    const attempt = attemptKey(input, input.call, input.wake?.count);
    if (toolPolicy(pin, tool)!.retry === 'at_most_once') expect(this.#started).not.toContain(attempt);
    this.#started.add(attempt);
  }

  /** Each earlier writer of the turn has ended or begun a wait, and the activity is given the state that they left. */
  #expectWritersDone({ turn, call, valuesAt }: any) {
    const { records } = this.world;
    const since = records.slice(turn.offset);
    const unfinished = since[0].calls
      .slice(0, call)
      .filter(
        ({ name }: any, index: number) =>
          WRITERS.includes(name) &&
          !since.some((record) => ['result', 'waiting'].includes(record.type) && record.call === index),
      );
    expect(unfinished).toEqual([]);
    expect(valuesAt).toBe(records.findLast((record) => record.state)?.digest);
  }

  #expectConsent(input: any, tool: string, pin: Pin) {
    const call = callKey(input, input.call);
    const isFirst = !this.#scheduled.has(call);
    this.#scheduled.add(call);
    if ([...this.#requested.values()].some((request) => request.isApproval && request.call === call)) {
      expect(this.#approved.get(call)).toBe(approvalBasis(pin, tool));
    } else if (toolPolicy(pin, tool)!.approval !== 'never') {
      const waiver = this.#waived.get(call);
      expect(waiver?.pin?.fingerprints).toEqual(pin.fingerprints);
      if (isFirst) expect(waiver?.count).toBe(this.#count);
    }
  }

  #expectNew(what: string) {
    expect(this.#logged.has(what) && what).toBe(false);
    this.#logged.add(what);
  }
}
