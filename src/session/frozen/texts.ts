import type { Refusal } from '../log/entries.js';
import type { Change, Drift } from '../state/pin.js';
import { KB, OPEN_WAIT_BYTES, OPEN_WAITS } from './thresholds.js';

// FROZEN: see rules.ts. The workflow writes these texts to the log, so each one is part of a digest.

export const UNKNOWN_OUTCOME = (why: string): string =>
  `Outcome unknown: ${why} It may or may not have taken effect. Do not repeat it; check, or tell the user.`;

export const NOT_RUN = (why: string): string => `Not run: ${why}`;

export const WAKE_NOT_RUN = (why: string): string =>
  `The tool ran and waited, but what comes after its wait was not run: ${why}`;

/** Why a call was not run, or why its outcome is unknown. */
export const WHY = {
  denied: (reason?: string) => `approval was denied${reason ? `: ${reason}` : '.'}`,
  refused: ({ check, reason }: Refusal) => `the check "${check}" refused it: ${reason}`,
  callLimit: (limit: number) => `the exchange has reached its limit of ${limit} tool calls.`,
  delegateLimit: (limit: number) => `the exchange has reached its limit of ${limit} delegates.`,
  depthLimit: (limit: number) => `delegation is limited to a depth of ${limit}.`,
  limitReached: (limit = 'steps') => `the exchange reached its limit on ${limit}.`,
  exchangeEnded: (outcome: string) => `the exchange ended as ${outcome}.`,
  exchangeInterrupted: 'the exchange was interrupted.',
  callInterrupted: 'it was interrupted.',
  noSuchTool: 'there is no tool of that name.',
  lostAndNotRepeated: (why: string) => `an attempt was lost, and no other was made: ${why}`,
  lostAndNoLongerIdempotent: 'an attempt was lost, and the tool is no longer idempotent.',
  lostThenFailed: 'an attempt was lost, and the next one failed.',
  workerLost: 'the worker died, or its event loop was blocked past the heartbeatTimeout.',
  timedOut: 'it ran past its timeout.',
  forked: 'the session was forked before its result.',
  activityTimedOut: 'the activity that it waited for timed out.',
  workLost: 'the work that it waited for was stopped, or timed out, before it gave a result.',
} as const;

/** The actor of what a session decides by itself. */
export const OWN_ACTOR = 'longloop';

/** The reasons that go with those decisions. */
export const REASON = {
  approvalExpired: 'nobody decided in time.',
  allowedDrift: 'allowed by onDrift',
  parentEnding: "its parent's exchange is ending",
  cancelled: 'the workflow was cancelled',
  filtered: "The provider's filter blocked the request.",
  idle: 'the session was idle for as long as limits.idle allows',
  sessionClosed: 'the session was closed.',
  repeatOfUnknown: 'The same call was made earlier in this exchange, and its outcome is unknown.',
  lateResult: 'the result arrived after the call was given up',
} as const;

/** The work that `GAVE_UP` names. */
export const WORK = {
  restore: 'Loading the loop',
  probe: 'Checking the loop',
  infer: 'The model call',
  compact: 'The summary',
} as const;

export const GAVE_UP = (work: string, attempts: number, last: string): string =>
  `${work} failed ${attempts === 1 ? 'once' : `${attempts} times`}. Last: ${last}`;

export const INVALID_OUTPUT = (problem: string): string => `The answer does not match the output schema: ${problem}`;

export const REPAIR_NOTE = (problem: string): string =>
  `${INVALID_OUTPUT(problem)}\nAnswer again, with nothing but the JSON.`;

export const RETRY_NOTE = ({ check, reason }: Refusal): string =>
  `The check "${check}" withheld your answer, so nobody has seen it: ${reason}\nAnswer again.`;

export const RESULT_WITHHELD = (refusal: Refusal): string =>
  `The call has ended, but its result is withheld, since ${WHY.refused(refusal)}`;

export const RESULT_UNCHECKED = (why: string): string =>
  `The call has ended, but its result is withheld, since it could not be checked: ${why}`;

export const PATIENCE_SPENT = (last: string): string => `The outage has outlasted limits.patience. ${last}`;

export const DELEGATE_UNFINISHED = (outcome: string, detail: string | undefined, text: string): string =>
  `The delegate did not finish (${outcome}${detail ? `: ${detail}` : ''}).\n${text}`.trim();

export const DELEGATE_LOST = (why: string): string =>
  `The delegate ended without a reply (${why}). It may have done part of its work.`;

/** What the model reads when a wait ends and its tool has no `onWake`. */
export const WAIT_TEXT = {
  time: (at: number) => `The time has come: ${new Date(at).toISOString()}`,
  event: 'The event came, with no payload.',
  finished: 'The work has finished, with no result.',
  failed: (error: string) => `The work failed: ${error}`,
  timeout: 'Nothing came before the wait timed out.',
  cancelled: (reason?: string) => `The wait was cancelled${reason ? `: ${reason}` : '.'}`,
  workCancelled: ' The work was told to stop, and may have had its effect.',
  tooMany: `The tool ran, but its wait could not be kept: a session has at most ${OPEN_WAITS} open waits, with ${OPEN_WAIT_BYTES / KB} KB of questions and edited arguments.`,
  tooLate: 'The tool ran, and then asked to wait. That wait was not begun, since the call had been given up.',
} as const;

export const WORKSPACE_TEXT = {
  setup: "The workspace's setup",
  unkept: (paths: string) => `[Not kept, since a workspace holds no socket, pipe or device: ${paths}]`,
  overLimit: (cause: string) => `[All of this call's changes to the files were rolled back. ${cause}]`,
  unprepared: (cause: string) =>
    `[Files that the workspace ignores may be missing. They are made afresh after each change, until that works. ${cause}]`,
  cutOff: (why: string) => `Error: the call was cut off: ${why} It left no trace in the files, and may be made again.`,
  rolledBack: ' Its changes to the files of the workspace were rolled back.',
  askedAgain: 'What the last request was about has changed since: the files, or what the tool had opened.',
  startedAfresh:
    'What the tool had opened was lost before the model could be told. Its earlier work there may be gone.',
  instanceLost: (tools: string) =>
    `The tools ${tools} have been started afresh, because the worker that ran them is gone or has let them go. What earlier calls left with them, such as edits to a working copy, may be lost. Check before you rely on it.`,
} as const;

export const OUTBOX_FULL = 'Too many deliveries were waiting behind it.';

export const BUDGET_SPENT = "The session's budget is spent. Raise its limit to compact it.";

export function changeText({ field, was, now }: Change): string {
  const show = (value: unknown): string => JSON.stringify(value).replace(/([0-9a-f]{12})[0-9a-f]{52}/g, '$1…');
  return `${field}: ${show(was)} → ${show(now)}`;
}

export function driftText({ fingerprint, changes, delegate }: Drift): string {
  const subject = delegate ? `The session's delegate ${delegate}` : 'The session';
  const wayOut = fingerprint ? 'Roll the worker back, or adopt the change.' : 'Roll the worker back.';
  return `${subject} is blocked by a changed loop (${changes.map(changeText).join('; ')}). ${wayOut}`;
}

export const RESULT_OUTLIVED_ERASURE =
  'The tool ran to its end. What it returned is withheld, since it could hold a text that was erased while it ran.';
