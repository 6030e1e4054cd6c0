export const SESSION_WORKFLOW = 'loopSession';
export const SEGMENT_WORKFLOW = 'loopSegment';
export const WORK_WORKFLOW = 'loopWork';
export const DELIVERIES_WORKFLOW = 'loopDeliveries';
export const DEFAULT_TASK_QUEUE = 'longloop';
/** The failure of a workflow that never became a session carries this detail. Its id may be used again. */
export const NEVER_STARTED = 'never_started';

/** Queries, signals and updates that are for this library alone. */
export const INTERNAL = {
  head: 'longloop.head',
  tail: 'longloop.tail',
  locate: 'longloop.locate',
  ready: 'longloop.ready',
  report: 'longloop.report',
  forward: 'longloop.forward',
  late: 'longloop.late',
  workEnded: 'longloop.workEnded',
  values: 'longloop.values',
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
