import { z } from 'zod';
import { partJson, storedPartJson } from '../../messages/codecs.js';
import { EFFORTS } from '../../messages/inference.js';
import { LongloopError } from '../errors.js';
import { INPUT_DEPTH, JSON_DEPTH } from '../frozen/thresholds.js';

/** A session id, a message id or a name. */
export const identifier = z
  .string()
  .min(1)
  .max(256)
  .refine((id) => id.isWellFormed() && !/\p{Cc}/u.test(id), 'must hold no control character or lone surrogate');

export function isShallow(value: unknown, levels = JSON_DEPTH): boolean {
  if (typeof value !== 'object' || value === null) return true;
  return levels > 0 && Object.values(value).every((inner) => isShallow(inner, levels - 1));
}

/** The depth is checked first, since parsing a deep value overflows the stack. */
export const jsonValue = z.custom((value) => isShallow(value), `must nest at most ${JSON_DEPTH} levels`).pipe(z.json());

const attribution = { actor: z.string().max(256).optional(), reason: z.string().max(4_000).optional() };

/** Short strings by which to find a session. They are stored where a payload codec may not reach, so they are not secret. */
export const labelList = z.array(identifier.max(64)).max(8);

export const runtimeChoice = z.strictObject({
  profile: identifier.optional(),
  alias: identifier.optional(),
  effort: z.enum(EFFORTS).optional(),
});

/** The loop and context that a caller takes the session to have. `context` is a `contextDigest`. */
const expectation = z.strictObject({ loop: z.string().optional(), context: z.string().optional() });
export type Expectation = z.infer<typeof expectation>;

export const spanIds = z.object({
  traceId: z.string().regex(/^[0-9a-f]{32}$/),
  spanId: z.string().regex(/^[0-9a-f]{16}$/),
  sampled: z.boolean(),
});

/** The optional second argument of every update. */
export const envelopeInput = z.object({
  /** Tells a command that is sent again from a new one. The server does that only within one run. */
  id: identifier.optional(),
  /** The command is refused after this time, in milliseconds since the epoch by the server's clock. */
  expiresAt: z.number().optional(),
  expect: expectation.optional(),
  /** Someone will watch the answer, so the next model call sends its progress at the fast pace. */
  watched: z.boolean().optional(),
  /** The sender's span, to which the exchange's trace is linked. A bad one is no reason to refuse a message. */
  caller: spanIds.optional().catch(undefined),
});
export type Envelope = z.infer<typeof envelopeInput>;

/** What the client has written for the incarnation with this nonce: files to a store, a large message to segments, or both. */
const storedParts = z
  .strictObject({
    nonce: z.string(),
    signature: z.string().max(64),
    store: z.string().max(256).optional(),
    parts: z.array(storedPartJson).min(1).optional(),
    segments: z.array(z.string().max(64)).max(100).optional(),
  })
  .refine(({ parts, segments }) => !parts !== !segments, 'give either parts or segments');

export const sendInput = z
  .strictObject({
    id: identifier.optional(),
    text: z.string().min(1).optional(),
    parts: z.array(partJson).min(1).optional(),
    whenBusy: z.enum(['queue', 'steer', 'reject']).optional(),
    actor: attribution.actor,
    expect: expectation.optional(),
    stored: storedParts.optional(),
  })
  .refine(
    ({ text, parts, stored }) => [text, parts, stored].filter((given) => given !== undefined).length === 1,
    'give either text or parts',
  );

/** What the worker puts in place of a payload that it cannot decode. */
export const UNDECODABLE = 'longloop.undecodable';

/** The size of the payload that this value stands in for, if it does. */
export function undecodableBytes(value: unknown): number | undefined {
  const bytes = (value as Record<string, unknown> | null | undefined)?.[UNDECODABLE];
  return typeof bytes === 'number' ? bytes : undefined;
}

/** Refuses an input that could not be decoded, or that nests so deeply that reading it would overflow the stack. */
export function refuseUnreadable(what: string, input: unknown): void {
  if (undecodableBytes(input) !== undefined) {
    throw new LongloopError(
      'invalid_input',
      `Invalid ${what}: it cannot be decoded. Send JSON, through the workers' data converter.`,
    );
  }
  if (!isShallow(input, INPUT_DEPTH)) {
    throw new LongloopError('invalid_input', `Invalid ${what}: it must nest at most ${JSON_DEPTH} levels.`);
  }
}

export const decideInput = z
  .strictObject({
    id: identifier,
    approved: z.boolean(),
    ...attribution,
    /** An object, or its JSON text, to run with in place of the model's arguments. */
    arguments: jsonValue.transform((value) => (typeof value === 'string' ? value : JSON.stringify(value))).optional(),
  })
  .refine((decision) => decision.approved || decision.arguments === undefined, {
    path: ['arguments'],
    error: 'only an approval can have them',
  });
export const answerInput = z.strictObject({ id: identifier, answer: z.string().min(1), actor: attribution.actor });
export const notifyInput = z.strictObject({
  event: identifier,
  payload: jsonValue.optional(),
  id: identifier.optional(),
  parts: z.array(partJson).min(1).optional(),
  stored: storedParts.optional(),
});
export const cancelWaitInput = z.strictObject({ id: identifier, ...attribution });
export const advanceInput = z.strictObject({ ms: z.number().positive() });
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
/** With no copy, it only asks whether the session could switch now. `from` is the digest of the log that was copied. */
export const switchLogInput = z.strictObject({
  copy: z.strictObject({ from: z.string(), carried: z.unknown() }).optional(),
});
export const replyInput = z.strictObject({ id: identifier });

/** An update that a parent passes on to a delegate. */
export const forwardInput = z.strictObject({
  update: z.enum(['decide', 'settle', 'answer', 'cancelWait', 'adopt', 'resume', 'close']),
  input: z.unknown(),
});
export type Forward = z.infer<typeof forwardInput>;
