export const SESSION_WORKFLOW = 'loopSession';
export const SEGMENT_WORKFLOW = 'loopSegment';
export const WORK_WORKFLOW = 'loopWork';
export const DELIVERIES_WORKFLOW = 'loopDeliveries';
export const LATE_RESULT_WORKFLOW = 'loopLateResult';
export const DEFAULT_TASK_QUEUE = 'longloop';
/** The reason with which a deletion terminates a session. */
export const DELETED = 'deleted';
/** The failure of a workflow that never became a session carries this detail. Its id may be used again. */
export const NEVER_STARTED = 'never_started';

/** Queries, signals and updates that are for this library alone. */
export const INTERNAL = {
  head: 'longloop.head',
  watched: 'longloop.watched',
  ready: 'longloop.ready',
  report: 'longloop.report',
  forward: 'longloop.forward',
  late: 'longloop.late',
  spent: 'longloop.spent',
  homeLeft: 'longloop.homeLeft',
  workEnded: 'longloop.workEnded',
  advance: 'longloop.advance',
  switchLog: 'longloop.switchLog',
} as const;

/** The queries that give the state and the log of a run that 0.1.0 or 0.2.0 began. */
export const LEGACY_QUERIES = { state: 'longloop.snapshot', tail: 'longloop.tail' } as const;

export type UpdateName =
  | 'send'
  | 'decide'
  | 'settle'
  | 'adopt'
  | 'resume'
  | 'interrupt'
  | 'setMode'
  | 'compact'
  | 'close'
  | 'notify'
  | 'answer'
  | 'cancelWait'
  | typeof INTERNAL.advance
  | typeof INTERNAL.switchLog
  | typeof INTERNAL.ready;
