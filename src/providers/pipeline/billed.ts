import { z } from 'zod';
import { lenient } from './json.js';

const dollars = lenient(z.union([z.number(), z.string().min(1).transform(Number)]).pipe(z.number().nonnegative()));

/** The fields of a usage report in which a provider or a router says what the request cost. */
const billed = z.object({
  // OpenRouter and many gateways give a number, and Perplexity an object.
  cost: z
    .preprocess((cost) => z.object({ total_cost: z.unknown() }).safeParse(cost).data?.total_cost ?? cost, dollars)
    .optional(),
  is_byok: lenient(z.boolean()),
  cost_details: lenient(z.object({ upstream_inference_cost: dollars })),
  /** xAI. */
  cost_in_usd_ticks: dollars,
  /** DeepInfra. */
  estimated_cost: dollars,
});

const TICKS_PER_DOLLAR = 1e10;

/** What a usage report says that the request cost, in US dollars, or undefined if it does not give the whole of it. */
export function billedCost(usage: unknown): number | undefined {
  const { cost, is_byok, cost_details, cost_in_usd_ticks: ticks, estimated_cost } = billed.safeParse(usage).data ?? {};
  const upstream = cost_details?.upstream_inference_cost;
  // With the account's own key for the provider, `cost` is the router's fee alone.
  if (is_byok) return upstream === undefined ? undefined : upstream + (cost ?? 0);
  const given = cost ?? estimated_cost ?? (ticks && ticks / TICKS_PER_DOLLAR);
  // Gateways also write zero for a model whose price they lack. OpenRouter, which sets `is_byok`, means it.
  return given === 0 && is_byok === undefined ? undefined : given;
}
