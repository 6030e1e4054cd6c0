import { z } from 'zod';
import { byteLength, head, jsonBytes } from '../../messages/text.js';
import type { Json } from '../../messages/values.js';
import type { Pending, Reply } from '../log/entries.js';
import { REPORTED_ARGUMENT_BYTES, REPORTED_PENDING } from '../frozen/thresholds.js';
import { jsonValue } from '../protocol/inputs.js';
import type { Drift } from '../state/pin.js';
import type { ModelUsage } from '../state/spending.js';
import type { SessionState } from '../state/state.js';
import { driftOf, pendingOf } from '../views/status.js';

const usageShape = z.looseObject({ inputTokens: z.number(), outputTokens: z.number(), totalTokens: z.number() });
const modelUsageShape = z.object({ provider: z.string(), name: z.string(), usage: usageShape });
const pendingShape = z.object({ id: z.string(), kind: z.string(), tool: z.string(), arguments: z.string() });
const driftShape = z.object({ fingerprint: z.string(), changes: z.array(z.object({ field: z.string() })) });
const replyShape = z.object({ outcome: z.string(), text: z.string(), usage: usageShape });
const shaped = <T>(shape: z.ZodType): z.ZodType<T> => z.custom<T>((value) => shape.safeParse(value).success);

/** What the workflow that runs a wait's workflow or activity tells the session. `id` is the wait's. */
export const workReport = z.object({
  id: z.string(),
  cause: z.enum(['finished', 'failed', 'unknown']),
  value: jsonValue.optional(),
});
export type WorkReport = Omit<z.infer<typeof workReport>, 'value'> & { readonly value?: Json };

/** What the failed attempts of a model call have used in all. `after` is the digest of the log that the call was given. */
export const spentReport = z.object({
  after: z.string(),
  spent: shaped<Reply['usage']>(usageShape),
  spentBy: z.array(shaped<ModelUsage>(modelUsageShape)).optional(),
});
export type SpentReport = z.infer<typeof spentReport>;

export const replyValue = shaped<Reply<Json>>(replyShape);

/** What a delegate tells its parent. Each report replaces the last, so a repeat does no harm. */
export const reportInput = z.object({
  session: z.string(),
  pending: z.array(shaped<Pending>(pendingShape)),
  drift: shaped<Drift>(driftShape).optional(),
  usage: shaped<Reply['usage']>(usageShape),
  byModel: z.array(shaped<ModelUsage>(modelUsageShape)).readonly().optional(),
  reply: replyValue.optional(),
  /** Beside `reply`, from a delegate that works on its parent's files. */
  snapshot: z.string().optional(),
});
export type Report = z.infer<typeof reportInput>;

/** A parent carries its delegates' reports through rollovers, so a report shows a bounded part of what is pending. */
export function reportOf(state: SessionState, session: string): Report {
  let questionBytes = 0;
  const fits = ({ question, choices }: Pending): boolean =>
    question === undefined || (questionBytes += jsonBytes([question, choices])) <= 2 * REPORTED_ARGUMENT_BYTES;
  const shown = pendingOf(state).slice(0, REPORTED_PENDING).filter(fits);
  const share = Math.floor(REPORTED_ARGUMENT_BYTES / Math.max(1, shown.length));
  const pending = shown.map((item): Pending => {
    const cut = { arguments: head(item.arguments, share), input: undefined, truncated: true } as const;
    return { delegate: session, ...item, ...(byteLength(item.arguments) > share && cut) };
  });
  const drift = driftOf(state);
  return {
    session,
    pending,
    drift: drift && { delegate: session, ...drift },
    usage: state.usage,
    byModel: state.usageByModel,
  };
}
