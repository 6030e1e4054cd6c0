import { z } from 'zod';
import { citationShape, InferenceError, STOPS, type InferenceResult } from './inference.js';
import { issuesText } from './text.js';
import { SPECIAL_TOKENS } from './values.js';

const count = z.number().nonnegative();
const name = z.string().max(256);
const special = z.partialRecord(z.enum(SPECIAL_TOKENS), count).optional();
const run = z.object({
  model: name.optional(),
  inputTokens: count,
  outputTokens: count,
  cacheReadTokens: count.optional(),
  cacheWriteTokens: count.optional(),
  special,
});
const billing = z.object({
  tier: name.optional(),
  region: name.optional(),
  uses: z.record(name, count).optional(),
  special,
  runs: z.array(run).optional(),
});
export const usageShape = z.object({
  inputTokens: count,
  outputTokens: count,
  totalTokens: count,
  cacheReadTokens: count.optional(),
  cacheWriteTokens: count.optional(),
  thoughtTokens: count.optional(),
  cost: count.optional(),
  estimatedTokens: count.optional(),
  billing: billing.optional(),
});
const optionalText = z.string().optional();
const resultShape = z.object({
  turn: z.object({
    provider: z
      .union([
        z.object({ kind: z.enum(['openai', 'anthropic', 'google']) }),
        z.object({ kind: z.literal('custom'), name: z.string() }),
      ])
      .optional(),
    text: z.string(),
    calls: z.array(
      z.object({
        id: z.string(),
        name: z.string(),
        arguments: z.string(),
        providerId: optionalText,
        providerState: optionalText,
      }),
    ),
    responseId: optionalText,
    providerData: optionalText,
  }),
  stop: z.enum(STOPS),
  contextTokens: count.optional(),
  citations: z.array(citationShape).optional(),
  usage: usageShape.optional(),
  unmetered: z.boolean().optional(),
  model: z.object({ provider: name, name }).optional(),
  responseModel: name.optional(),
  prefix: z.string().max(1_024).optional(),
});

/** Checks what a client has returned, since it may be the application's own. */
export function parseResult(value: unknown): InferenceResult {
  const parsed = resultShape.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new InferenceError('permanent', `The inference client gave an invalid result: ${issuesText(parsed.error)}`);
}
