import type { Memo as TodaysMemo } from '../../../src/session/views/memo.js';
import { callsWhere } from './calls.js';
import { MEMO_TOOLS } from '../../../src/session/frozen/thresholds.js';
import { follows } from './versions.js';
import { choiceOf } from '../../../src/session/state/pin.js';
import type { SessionState } from './state.js';
import { activityOf, ownPending, pausedOf, pendingOf, stateName } from './status.js';

export const MEMO_KEY = 'longloop';

const MEMO_REQUESTS = 16;

/** What a list of workflows shows of a session. The two counts told a caller that waited for a reply when to look. */
export type Memo = Omit<TodaysMemo, 'v'> & { readonly v: 1; readonly probes: number };

export function memoOf(state: SessionState, probes: number): Memo {
  const tools = (calls: { tool: string }[]): string[] =>
    [...new Set(calls.map(({ tool }) => tool))].slice(0, MEMO_TOOLS);
  const pending = pendingOf(state);
  const memo: Memo = {
    v: 1,
    nonce: state.origin.nonce,
    loop: state.origin.loop,
    state: stateName(state),
    fingerprint: state.pin?.fingerprints.restore ?? '',
    runtime: choiceOf(state.pin?.runtime ?? null),
    left: state.left,
    pending: tools(pending),
    approvals: tools(ownPending(state).filter(({ kind }) => kind === 'approval')),
    parent: state.origin.parent?.session,
    replies: state.replies,
    probes,
  };
  if (!follows(state, 'richMemo')) return memo;
  const requests = pending.slice(0, MEMO_REQUESTS).map(({ id, tool, kind, since }) => ({ id, tool, kind, since }));
  const waits = tools(callsWhere(state, ({ wait }) => wait).map(([, call]) => call));
  return {
    ...memo,
    waits,
    labels: [...(state.origin.labels ?? [])],
    requests,
    ...activityOf(state),
    usage: state.usage,
    usageByModel: state.usageByModel,
    pausedSince: pausedOf(state)?.since,
    hasState: state.values && true,
  };
}

/**
 * The memo is written again when this text changes. Each write is billed, so the times and the usage are left out of it
 * and ride along with other changes. Times may also differ on replay.
 */
export function memoTrigger(memo: Memo | undefined): string {
  if (!memo) return '';
  const { startedAt, activeAt, usage, usageByModel, pausedSince, hasState, requests, ...rest } = memo;
  return JSON.stringify([rest, requests?.map(({ id }) => id), pausedSince !== undefined]);
}
