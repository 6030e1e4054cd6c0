// Each difference between the rules of 0.1.0 and 0.2.0 that shows on replay. Nothing is added here any more.

/** The rules of 0.2.0. Version 1 is that of 0.1.0. */
export const LATEST_RULES = 2;

/** Each change that affects replay, with the version of the rules that brought it. Released versions are never edited. */
const RULE_CHANGES = {
  /** The wording of a refused signal comes partly from zod, which the user may upgrade, so digests leave it out. */
  refusalsAreNotDigested: 2,
  /** The loop stays awake during a model call, so that timers and a forced rollover need not wait for the model. */
  modelCallsRunBesideTheLoop: 2,
  /** Thousands of signals or calls in one workflow task overran the sandbox's time limit, which kills the worker. */
  boundedTasks: 2,
  /** Input that nests too deeply overflowed the stack. */
  shallowInputs: 2,
  /** A flood during one long tool filled the history, and a rollover that was due held up the turn's other calls. */
  rolloverDuringCalls: 2,
  /** `close` waited for ever on a seal that could not succeed. */
  closeCancelsSeal: 2,
  /** A result that came after its call was given up used to be thrown away. */
  lateResults: 2,
  /** A request stayed listed after an adoption had made it void, so approving it did nothing. */
  adoptionWithdrawsRequests: 2,
  /** A second `settle` with another result succeeded and was dropped. */
  verdictsHaveSignatures: 2,
  /** A compaction that an operator asked for spent tokens past the session's budget. */
  compactionObeysBudget: 2,
  /** An exchange's first model call checks the settings itself, which saves the `restore` activity. */
  settingsCheckedByModelCall: 2,
  /** A change that `onDrift` allows is adopted after one mismatch, where it took all the guard's tries. */
  adoptionComesFirst: 2,
  /** A segment that was terminated went unnoticed until retention deleted it. */
  segmentsAreKept: 2,
  /** Waits, state, deliveries, edited approvals and the actor of a message, none of which an older worker knows. */
  waits: 2,
  /** Usage has a cost and is split by model, which an older worker would leave out of its sums. */
  costIsCounted: 2,
  /** A message keeps the span that sent it. */
  callersAreTraced: 2,
  /** Listings show labels, times, usage, the last reply and each request. */
  richMemo: 2,
  /** A `resume` or `adopt` whose probe got no answer blamed the tools. */
  unansweredProbesAreBusy: 2,
} as const;

export type RuleChange = keyof typeof RULE_CHANGES;

/** A session's state, or the input of one of its activities. Under version 1 it has no `rules`. */
export interface Versioned {
  readonly rules?: number;
}

export function follows({ rules = 1 }: Versioned, change: RuleChange): boolean {
  return rules >= RULE_CHANGES[change];
}

/** The id of the marker by which a run's history records that it took this version. */
export function rulesMarker(version: number): string {
  return `longloop-rules-${version}`;
}
