// FROZEN: see rules.ts. The workflow compares against these numbers, so each decides what it does on replay.

export const KB = 1024;

/** The largest value that is logged inline. A larger one goes to segments. */
export const INLINE_BYTES = 128 * KB;
export const CONTEXT_BYTES = 16 * KB;
/** The levels of nesting in a JSON value that a caller, a model or a tool gives. */
export const JSON_DEPTH = 64;
/** A message's whole input may nest a little deeper than the values in it. */
export const INPUT_DEPTH = JSON_DEPTH + 8;

/** A tail this small is carried through a rollover unsealed. */
export const CARRIED_TAIL_BYTES = 32 * KB;
/** An idle session with a tail this large rolls over. */
export const IDLE_TAIL_BYTES = 256 * KB;
/** A run that has logged this much rolls over, which bounds the replay that a new worker must do. */
export const RUN_BYTES = 2 * KB * KB;
/** The events that an activity or an update adds to history, with the workflow task that it causes. */
export const EVENTS_EACH = 6;
/** A run with this many events starts no more calls until it has rolled over. */
export const OVERDUE_EVENTS = 8_000;
/**
 * A run that has received this much rolls over even while a tool runs. By default the server ends a run at 50 MB, and
 * refuses it more than 10,000 signals or 2,000 updates.
 */
export const RECEIVED_LIMITS = { bytes: 16 * KB * KB, signals: 8_000, updates: 1_500 } as const;
/** The signals and log appends that one workflow task handles before it leaves the rest to the next task. */
export const STEPS_IN_ONE_TASK = 500;
/** This many published bytes count as one such step, which keeps a task's commands under a megabyte. */
export const STEP_BYTES = 2 * KB;
/** What is unpublished gets a marker of its own once it is this large. */
export const PUBLICATION_BYTES = 256 * KB;

/** A delegate's task is part of a command, and the commands of one workflow task share a 4 MB message. */
export const DELEGATE_STARTS = 8;
export const QUEUED_MESSAGES = 64;
/** Once the state holds more than `most` receipts, a rollover seals all but the newest `kept` into the index. */
export const RECEIPTS = { most: 1_000, kept: 500 } as const;
/** The calls of one exchange whose unknown outcome is remembered, so that a person is asked before one is made again. */
export const REMEMBERED_UNKNOWNS = 1_000;
export const REMEMBERED_FINGERPRINTS = 100;
export const REMEMBERED_LOSSES = 200;
/** The policy texts whose place in the log is remembered. One pin has at most 546. */
export const REMEMBERED_TEXTS = 1_000;
/** The bytes of the replies that the `reply` query answers without reading the log. The latest is always kept. */
export const RECENT_REPLY_BYTES = 64 * KB;
/** A parent carries its delegates' reports through rollovers, so a report shows this many requests and bytes at most. */
export const REPORTED_PENDING = 16;
export const REPORTED_ARGUMENT_BYTES = 16 * KB;
/** The waits that a session has open at once, and the bytes of their questions, choices and edited arguments. */
export const OPEN_WAITS = 100;
export const OPEN_WAIT_BYTES = 128 * KB;
/** An event's payload, an answer, edited arguments, or the result of a workflow or an activity that a call waits for. */
export const WAKE_VALUE_BYTES = 64 * KB;
/** The events that are kept until a wait wants them. One this old gives way to a new one when there is no room. */
export const KEPT_EVENTS = { count: 256, bytes: 256 * KB, ms: 7 * 86_400_000 } as const;
/** The bytes of the replies and requests that wait for `onReply` and `onRequest`. Past that, the oldest is given up. */
export const OUTBOX_BYTES = 192 * KB;
/** The pause after a failed delivery doubles from the first to the longest. */
export const DELIVERY_PAUSE_MS = { first: 1_000, longest: 3_600_000 } as const;
/** The names of the tools that the model is told were started afresh. */
export const LOST_TOOL_NAME_BYTES = 4 * KB;
/** The names of tools that a memo lists. */
export const MEMO_TOOLS = 32;

/** How often the model may answer again when its answer does not match the output schema. */
export const OUTPUT_REPAIRS = 2;
/** The context overflows in a row that compaction tries to cure. */
export const OVERFLOWS = 2;
/** After a failed compaction, the context must grow by this factor before the next is tried. */
export const COMPACTION_BACK_OFF = 1.05;
/** How many workers an activity is offered to. Two builds poll one queue during a deploy, so one mismatch proves little. */
export const GUARD_TRIES = 8;
export const PROBE_ATTEMPTS = 3;
export const SUMMARY_ATTEMPTS = 3;
/** The attempts at an activity that has no effect and calls no model. */
export const CHECK_ATTEMPTS = 5;

/** What a session goes by until a worker has told it otherwise. A worker's own values are recorded in history. */
export const DEFAULT_HOUSEKEEPING = {
  rolloverEvents: 1_250,
  idleRolloverMs: 30_000,
  maxProbeMs: 300_000,
  onceBlockedMs: 3_600_000,
  segmentCheckMs: 7 * 86_400_000,
  deliveryMs: 86_400_000,
};

/** The models that a split of usage lists. Only a client that chooses its own models comes near it. */
export const LISTED_MODELS = 32;

/** The failures of a model call that `limits.patience` waits out. */
export const PASSING_FAULTS = ['provider_unavailable', 'worker_lost', 'timeout'];
/** A pause doubles from the first to the longest, and is short enough that this many fit in the patience. */
export const FIRST_PAUSE_MS = 2_000;
export const LONGEST_PAUSE_MS = 900_000;
export const PAUSES_AT_LEAST = 10;
