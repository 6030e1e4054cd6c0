import { hearWork } from '../calls/apply-calls.js';
import { callAt, moveCall } from '../calls/table.js';
import { present } from '../present.js';
import { filterWith, keyOf, type Receipts } from './receipts.js';
import type { Settings } from './settings.js';
import type { SessionState } from './state.js';
import type { Home } from './workspace.js';

/** A change to the state that is housekeeping, and so has no entry in the log. It is published beside the entries. */
export type Fact =
  /** A worker's settings, and whether they are known to hold for the exchange. */
  | { readonly fact: 'settings'; readonly settings?: Settings; readonly restored?: boolean }
  | { readonly fact: 'recheck_drift'; readonly wanted: boolean }
  /** The tool of a `woken` call has an `onWake` after all. */
  | { readonly fact: 'wakes'; readonly call: number }
  /** An attempt at the first delivery of the outbox has ended. */
  | { readonly fact: 'delivery'; readonly failed: boolean }
  | { readonly fact: 'receipts_sealed'; readonly index: string; readonly keys: readonly string[] }
  | { readonly fact: 'receipts_found'; readonly receipts: Receipts }
  /** The result of work whose wait had ended has come. */
  | { readonly fact: 'work_heard'; readonly wait: string }
  | { readonly fact: 'segments_kept' }
  | { readonly fact: 'command_applied'; readonly id: string }
  /** Without `home`, the session has left the one that it had. */
  | { readonly fact: 'home'; readonly home?: Home }
  | { readonly fact: 'clock_moved'; readonly ms: number };

export function applyFact(state: SessionState, fact: Fact, time: number): void {
  switch (fact.fact) {
    case 'settings':
      state.settings = fact.settings ?? state.settings;
      state.restored = fact.restored ?? state.restored;
      break;
    case 'recheck_drift':
      state.recheckDrift = fact.wanted || undefined;
      break;
    case 'wakes':
      moveCall(state, callAt(state, fact.call), { phase: 'ready' });
      break;
    case 'delivery': {
      const delivery = present(state.outbox?.[0], 'delivery');
      if (fact.failed) Object.assign(delivery, { failures: (delivery.failures ?? 0) + 1, failedAt: time });
      else state.outbox?.shift();
      break;
    }
    case 'receipts_sealed': {
      const sealed = new Set(fact.keys);
      state.receipts = Object.fromEntries(Object.entries(state.receipts).filter(([key]) => !sealed.has(key)));
      state.sealedReceipts = { index: fact.index, filter: filterWith(state.sealedReceipts?.filter, fact.keys) };
      break;
    }
    case 'receipts_found':
      for (const [key, receipt] of Object.entries(fact.receipts)) state.receipts[key] ??= receipt;
      break;
    case 'work_heard':
      hearWork(state, fact.wait);
      break;
    case 'command_applied':
      state.receipts[keyOf('command', fact.id)] = {};
      break;
    case 'home':
      state.home = fact.home;
      break;
    case 'segments_kept':
      state.segmentsKeptAt = time;
      break;
    case 'clock_moved':
      state.clockAhead = (state.clockAhead ?? 0) + fact.ms;
  }
}
