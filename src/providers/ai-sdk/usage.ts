import { z } from 'zod';
import { UsageMeter, usageReport } from '../anthropic/usage.js';
import { Grounding, groundingFields } from '../google/grounding.js';
import { billingOf, usageMetadata } from '../google/usage.js';
import { billedCost } from '../pipeline/billed.js';
import type { Counts } from '../pipeline/draft.js';
import { lenient } from '../pipeline/json.js';

const count = z.number().nullish();
const anything = z.unknown().optional();

/** The second form is that of specification v2. */
export const usageShape = z.union([
  z
    .object({
      inputTokens: z.object({ total: count, cacheRead: count, cacheWrite: count }),
      outputTokens: z.object({ total: count, reasoning: count }),
      raw: anything,
    })
    .transform(({ inputTokens: { total, ...cache }, outputTokens, raw }) => ({
      counts: { ...cache, input: total ?? 0, output: outputTokens.total ?? 0, thought: outputTokens.reasoning },
      raw,
    })),
  z
    .object({
      inputTokens: count,
      outputTokens: count,
      totalTokens: count,
      cachedInputTokens: count,
      reasoningTokens: count,
    })
    .transform(({ inputTokens, outputTokens, totalTokens, cachedInputTokens, reasoningTokens }) => {
      const input = inputTokens ?? 0;
      // Some packages count reasoning in the total alone.
      const output = Math.max(outputTokens ?? 0, input > 0 ? (totalTokens ?? 0) - input : 0);
      return { counts: { input, output, cacheRead: cachedInputTokens, thought: reasoningTokens }, isV2: true };
    }),
]);

const googleMetadata = lenient(groundingFields.extend({ usageMetadata: lenient(usageMetadata) }));

/** What each provider's package says about the bill, which the neutral usage has no place for. */
const metadataShape = z.object({
  anthropic: lenient(z.object({ usage: lenient(usageReport), cacheCreationInputTokens: count })),
  google: googleMetadata,
  vertex: googleMetadata,
  openai: lenient(z.object({ serviceTier: lenient(z.string()) })),
  gateway: anything,
  openrouter: lenient(z.object({ usage: anything })),
  perplexity: lenient(z.object({ cost: z.object({ totalCost: anything }) })),
});

export function countsOf(
  { counts, raw, isV2 }: { counts: Counts; raw?: unknown; isV2?: boolean },
  metadata: unknown,
): Counts {
  const {
    anthropic,
    vertex,
    google = vertex,
    openai,
    gateway,
    openrouter,
    perplexity,
  } = metadataShape.parse(metadata ?? {});
  const cost = [raw, gateway, openrouter?.usage, { cost: perplexity?.cost.totalCost }]
    .map(billedCost)
    .find((dollars) => dollars !== undefined);
  if (anthropic && isV2) {
    // This package's input leaves out the cached tokens, and its own report may be that of the stream's start.
    const report = {
      ...anthropic.usage,
      input_tokens: counts.input,
      output_tokens: counts.output,
      cache_read_input_tokens: counts.cacheRead,
      cache_creation_input_tokens: anthropic.cacheCreationInputTokens,
    };
    return { ...new UsageMeter().add(report), cost };
  }
  if (anthropic?.usage) return { ...new UsageMeter().add(anthropic.usage), cost };
  if (!google) return { ...counts, cost, billing: { tier: openai?.serviceTier } };
  const grounding = new Grounding();
  grounding.add(google);
  return { ...counts, cost, billing: { ...billingOf(google.usageMetadata ?? {}), uses: grounding.uses() } };
}
