import { z } from 'zod';
import { partJson } from '../messages/codecs.js';
import { EFFORTS } from '../messages/inference.js';
import type { Json } from '../messages/values.js';
import type { LogRecord, Pending, Position, Reply } from './entries.js';
import type { Drift, Pin, RuntimeChoice } from './pin.js';
import type { SegmentLink } from './segment-links.js';
import type { Origin, SessionState } from './state.js';

export const SESSION_WORKFLOW = 'loopSession';
export const SEGMENT_WORKFLOW = 'loopSegment';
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
} as const;

/** A session id, a message id or a name. */
export const identifier = z
  .string()
  .min(1)
  .max(256)
  .refine((id) => id.isWellFormed() && !/\p{Cc}/u.test(id), 'must hold no control character or lone surrogate');

const JSON_DEPTH = 64;

function isShallow(value: unknown, levels = JSON_DEPTH): boolean {
  if (typeof value !== 'object' || value === null) return true;
  return levels > 0 && Object.values(value).every((inner) => isShallow(inner, levels - 1));
}

/** The depth is checked first, since parsing a deep value overflows the stack. */
const jsonValue = z.custom((value) => isShallow(value), `must nest at most ${JSON_DEPTH} levels`).pipe(z.json());

const attribution = { actor: z.string().max(256).optional(), reason: z.string().max(4_000).optional() };

export const runtimeChoice = z.strictObject({
  profile: identifier.optional(),
  alias: identifier.optional(),
  effort: z.enum(EFFORTS).optional(),
});

/** What one run hands to the next, and what a fork or an import starts from. */
export interface Carried {
  readonly v: 1;
  readonly state: SessionState;
  readonly sealed: readonly SegmentLink[];
  readonly tail: readonly LogRecord[];
}

const list = z.array(z.unknown());
const carriedShape = z.object({
  v: z.literal(1),
  state: z.object({
    origin: z.object({ nonce: z.string(), loop: z.string() }),
    length: z.int(),
    digest: z.string(),
    usage: z.object({}),
    left: list,
    queue: list,
    receipts: list,
    recentReplies: list,
    verdicts: list,
  }),
  sealed: z.array(z.object({})),
  tail: z.array(z.object({})),
});

export const startInput = z.strictObject({
  loop: identifier,
  message: z.string().min(1).optional(),
  messages: list.optional(),
  mode: identifier.optional(),
  context: jsonValue.optional(),
  runtime: runtimeChoice.optional(),
  once: z.boolean().optional(),
  parent: z
    .strictObject({
      session: z.string(),
      loop: z.string(),
      fingerprint: z.string(),
      runtime: runtimeChoice.optional(),
      root: z.string(),
      depth: z.int(),
      maxDepth: z.int(),
      tokens: z.number().optional(),
    })
    .optional(),
  carried: z
    .custom<Carried>((value) => carriedShape.safeParse(value).success, 'is not a state that this release can read')
    .optional(),
});

/** The input of `loopSession`. `messages` are in the stored JSON of `messageToJson`. */
export interface SessionInput {
  readonly loop: string;
  readonly message?: string;
  readonly messages?: readonly unknown[];
  readonly mode?: string;
  readonly context?: unknown;
  readonly runtime?: RuntimeChoice;
  readonly once?: boolean;
}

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
  | typeof INTERNAL.ready;

/** The loop and context that a caller takes the session to have. `context` is a `contextDigest`. */
const expectation = z.strictObject({ loop: z.string().optional(), context: z.string().optional() });
export type Expectation = z.infer<typeof expectation>;

export const sendInput = z
  .strictObject({
    id: identifier.optional(),
    text: z.string().min(1).optional(),
    parts: z.array(partJson).min(1).optional(),
    whenBusy: z.enum(['queue', 'steer', 'reject']).optional(),
    expect: expectation.optional(),
    /** A message that the client has written to segments of the incarnation with this nonce. */
    stored: z
      .strictObject({
        nonce: z.string(),
        signature: z.string().max(64),
        segments: z.array(z.string().max(64)).max(100),
      })
      .optional(),
  })
  .refine(
    ({ text, parts, stored }) => [text, parts, stored].filter((given) => given !== undefined).length === 1,
    'give either text or parts',
  );

export const decideInput = z.strictObject({ id: identifier, approved: z.boolean(), ...attribution });
export const settleInput = z
  .strictObject({
    id: identifier,
    result: jsonValue.optional(),
    failed: z.boolean().optional(),
    rerun: z.literal(true).optional(),
    ...attribution,
  })
  .refine(({ result, rerun }) => (result === undefined) !== (rerun === undefined), 'give either result or rerun');
export const adoptInput = z.strictObject({
  fingerprint: z.string().regex(/^[0-9a-f]{64}$/, 'must be a restore fingerprint: 64 hex digits'),
  ...attribution,
});
export const interruptInput = z.strictObject({ id: identifier.optional(), ...attribution }).default({});
export const setModeInput = z.strictObject({ mode: identifier.nullable(), ...attribution });
export const attributionInput = z.strictObject(attribution).default({});
export const emptyInput = z.strictObject({}).default({});
export const replyInput = z.strictObject({ id: identifier });
export const tailInput = z.strictObject({ from: z.int().nonnegative(), to: z.int().nonnegative().optional() });

/** An update that a parent passes on to a delegate. */
export const forwardInput = z.strictObject({
  update: z.enum(['decide', 'settle', 'adopt', 'resume', 'close']),
  input: z.unknown(),
});
export type Forward = z.infer<typeof forwardInput>;

const usageShape = z.looseObject({ inputTokens: z.number(), outputTokens: z.number(), totalTokens: z.number() });
const pendingShape = z.object({ id: z.string(), kind: z.string(), tool: z.string(), arguments: z.string() });
const driftShape = z.object({ fingerprint: z.string(), changes: z.array(z.object({ field: z.string() })) });
const replyShape = z.object({ outcome: z.string(), text: z.string(), usage: usageShape });
const shaped = <T>(shape: z.ZodType): z.ZodType<T> => z.custom<T>((value) => shape.safeParse(value).success);

export const replyValue = shaped<Reply<Json>>(replyShape);

/** What a delegate tells its parent. Each report replaces the last, so a repeat does no harm. */
export const reportInput = z.object({
  session: z.string(),
  pending: z.array(shaped<Pending>(pendingShape)),
  drift: shaped<Drift>(driftShape).optional(),
  usage: shaped<Reply['usage']>(usageShape),
  reply: replyValue.optional(),
});
export type Report = z.infer<typeof reportInput>;

export interface Head {
  readonly origin: Origin;
  readonly taskQueue: string;
  readonly pin?: Pin;
  readonly left: readonly string[];
  readonly blockedSince?: number;
  readonly length: number;
}

/** The unsealed records from some offset, and the way to the sealed ones. */
export interface TailPage {
  readonly nonce: string;
  readonly length: number;
  readonly sealed: readonly SegmentLink[];
  readonly records: readonly LogRecord[];
}

/** Where a message's reply is, or why there is none yet. */
export interface Located {
  readonly known: boolean;
  readonly reply?: Reply<Json>;
  /** The offset of a reply that is no longer among the recent ones. */
  readonly offset?: number;
  readonly drift?: Drift;
  /** See `replyDueAt`. */
  readonly dueAt: number;
  /** The answer holds for this run's history up to this event. */
  readonly asOf: { readonly runId: string; readonly event: number };
}

/** The second argument of a segment's workflow is its bytes. This is the first. */
export const segmentOwner = z.strictObject({
  v: z.literal(1),
  session: z.string(),
  nonce: z.string(),
  checkMs: z.number().positive(),
});
export type SegmentOwner = z.infer<typeof segmentOwner>;

/** What every activity of a pinned session carries, in place of the conversation. */
export interface Guard {
  readonly nonce: string;
  /** The pinned restore fingerprint. */
  readonly fingerprint: string;
  readonly runtime?: RuntimeChoice;
}

/** The part of the log that the model sees: from `from` through `last`. */
export interface ContextRange {
  readonly from: number;
  readonly last: Position;
}

/** How a session tells the log cache of its worker what it has written. */
export type LogSink = Readonly<{
  origin: (origin: Origin) => void;
  /** `previous` is the digest of the record before. */
  record: (nonce: string, record: LogRecord, previous: string | undefined, bytes: number) => void;
}>;
