import { z } from 'zod';
import type { Billing, ModelRun } from '../../messages/values.js';
import { billedCost } from '../pipeline/billed.js';
import type { Counts } from '../pipeline/draft.js';
import { lenient } from '../pipeline/json.js';

const count = z.number().nullish();

const label = lenient(z.string());

const tokens = z.looseObject({
  input_tokens: count,
  output_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  cache_creation: lenient(z.object({ ephemeral_1h_input_tokens: z.number() })),
});
type Tokens = z.infer<typeof tokens>;

export const usageReport = tokens.extend({
  output_tokens_details: z.object({ thinking_tokens: count }).nullish(),
  /** One entry for each time that a model ran. The fields above leave out the runs of an advisor or a compaction. */
  iterations: lenient(z.array(tokens.extend({ type: label, model: label }))),
  service_tier: label,
  speed: label,
  inference_geo: label,
  server_tool_use: lenient(z.object({ web_search_requests: count })),
});
type UsageReport = z.infer<typeof usageReport>;

/** `input_tokens` leaves out the tokens that were read from the cache or written to it. */
const inputOf = (run: Tokens): number =>
  (run.input_tokens ?? 0) + (run.cache_read_input_tokens ?? 0) + (run.cache_creation_input_tokens ?? 0);

function toRun(run: Tokens & { model?: string }): ModelRun {
  return {
    model: run.model,
    inputTokens: inputOf(run),
    outputTokens: run.output_tokens ?? 0,
    cacheReadTokens: run.cache_read_input_tokens ?? 0,
    cacheWriteTokens: run.cache_creation_input_tokens ?? 0,
    special: run.cache_creation && { cache_write_1h_tokens: run.cache_creation.ephemeral_1h_input_tokens },
  };
}

function billingOf(report: UsageReport): Billing {
  const { speed, service_tier, inference_geo, server_tool_use, iterations } = report;
  return {
    tier: speed === 'fast' ? speed : (service_tier ?? speed),
    region: inference_geo,
    uses: { web_searches: server_tool_use?.web_search_requests ?? 0 },
    special: toRun(report).special,
    runs: iterations?.length ? iterations.map(toRun) : undefined,
  };
}

/** Follows the usage reports of one response. They are cumulative, and a later one may revise any count. */
export class UsageMeter {
  #latest: UsageReport = {};
  #promptTokens?: number;

  /** `hostedTokens` is an estimate of what the provider's own tools have added to the context so far. */
  add(report: UsageReport, hostedTokens = 0): Counts {
    const given = Object.entries(report).filter(([, value]) => value != null);
    this.#latest = { ...this.#latest, ...Object.fromEntries(given) };
    this.#promptTokens ??= inputOf(report);
    const { iterations, output_tokens_details } = this.#latest;
    const runs = iterations?.length ? iterations : [this.#latest];
    const sum = (pick: (run: Tokens) => number | null | undefined): number | undefined =>
      runs.some((run) => pick(run) != null) ? runs.reduce((total, run) => total + (pick(run) ?? 0), 0) : undefined;
    return {
      input: sum(inputOf) ?? 0,
      output: sum((run) => run.output_tokens) ?? 0,
      cacheRead: sum((run) => run.cache_read_input_tokens),
      cacheWrite: sum((run) => run.cache_creation_input_tokens),
      thought: output_tokens_details?.thinking_tokens,
      context: this.#contextTokens(hostedTokens),
      cost: billedCost(this.#latest),
      billing: billingOf(this.#latest),
    };
  }

  #contextTokens(hostedTokens: number): number {
    const { iterations, output_tokens } = this.#latest;
    const last = iterations?.findLast(({ type }) => type === 'message' || type === 'fallback_message');
    if (last) return inputOf(last) + (last.output_tokens ?? 0);
    // The model reads the prompt again after each hosted tool, and the report gives only the sum of those readings.
    const readOnce = hostedTokens > 0 && this.#promptTokens ? this.#promptTokens + hostedTokens : Infinity;
    return Math.min(inputOf(this.#latest), readOnce) + (output_tokens ?? 0);
  }
}
