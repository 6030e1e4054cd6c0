export const SESSION_WORKFLOW = 'loopSession';
export const WORK_WORKFLOW = 'loopWork';
export const DELIVERIES_WORKFLOW = 'loopDeliveries';
/** The failure of a workflow that never became a session carries this detail. Its id may be used again. */
export const NEVER_STARTED = 'never_started';

/** Queries, signals and updates that are for this library alone. */
export const INTERNAL = {
  tail: 'longloop.tail',
  ready: 'longloop.ready',
  report: 'longloop.report',
  forward: 'longloop.forward',
  late: 'longloop.late',
  workEnded: 'longloop.workEnded',
  advance: 'longloop.advance',
  snapshot: 'longloop.snapshot',
  switchLog: 'longloop.switchLog',
} as const;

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
