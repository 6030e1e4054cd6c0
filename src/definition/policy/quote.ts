import { calcPrice, type PriceCalculation, type PriceContext } from '@pydantic/genai-prices';
import type { Model, Price } from '../../messages/inference.js';
import { isPlainObject } from '../../messages/to-json.js';
import type { Billing, ModelRun, ReportedUsage } from '../../messages/values.js';

// The providers' rules for what a request costs. The table is a megabyte of data that ships with its package. Only workers
// load it, and nothing updates it at run time.

export interface Quote {
  readonly dollars: number;
  /** How many charges `dollars` leaves out, since their price is not known. */
  readonly unknown: number;
}

const STANDARD_TIER = /^(default|auto|standard(_only)?|on_demand|unspecified)$/;
/** These never cost more than the standard tier. */
const CHEAP_TIER = /^(flex|batch|offpeak)$/;
const STANDARD_REGION = /^(global|not_available|)$/;
/** Anthropic's price for writing to the one-hour cache, as a multiple of the input price. */
const HOUR_CACHE_FACTOR = 2;
/** What Anthropic charges for inference in the US alone. */
const US_ONLY_FACTOR = 1.1;
const NOTHING: ModelRun = { inputTokens: 0, outputTokens: 0 };

/** The value of an option, in whatever spelling and at whatever depth the provider has it. */
function optionOf(options: unknown, name: RegExp): string | undefined {
  if (!isPlainObject(options)) return undefined;
  return Object.entries(options)
    .map(([key, value]) => (typeof value === 'string' && name.test(key) ? value : optionOf(value, name)))
    .find((value) => value !== undefined);
}

/** What the request asked for. It counts where the response does not say what it got. */
function askedFor({ options }: Model): { tier: string; region: string; isHourCache: boolean } {
  const tier = optionOf(options, /^speed$/) ?? optionOf(options, /^service_?tier$/i) ?? 'default';
  return {
    tier: tier.toLowerCase().replace(/^service_tier_/, ''),
    region: optionOf(options, /^inference_?geo$/i) ?? 'global',
    isHourCache: optionOf(options, /^ttl$/) === '1h',
  };
}

function freshTokens({ inputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 }: ModelRun): number {
  // Input should include the cached tokens, but a custom client may leave them out.
  const cached = cacheReadTokens + cacheWriteTokens;
  return inputTokens < cached ? inputTokens : inputTokens - cached;
}

function atOwnPrice({ input, output, cacheRead = input, cacheWrite = input }: Price, run: ModelRun): number {
  const { outputTokens, cacheReadTokens: read = 0, cacheWriteTokens: written = 0, special } = run;
  const forHour = (special?.cache_write_1h_tokens ?? 0) * Math.max(0, HOUR_CACHE_FACTOR * input - cacheWrite);
  return (freshTokens(run) * input + read * cacheRead + written * cacheWrite + forHour + outputTokens * output) / 1e6;
}

function lookUp(
  name: string,
  providerId: string | undefined,
  run: ModelRun,
  priceContext?: PriceContext,
): PriceCalculation | undefined {
  const { outputTokens, cacheReadTokens: read = 0, cacheWriteTokens: written = 0, special } = run;
  const counts = {
    input_tokens: freshTokens(run) + read + written,
    cache_read_tokens: read,
    cache_write_tokens: written,
    output_tokens: outputTokens,
    ...special,
  };
  const found = calcPrice(counts, name, { providerId, priceContext });
  // The table also lists models that it has no price by the token for, and their total is zero.
  return found?.model_price.input_mtok === undefined ? undefined : found;
}

/** The premiums that the table lacks. Google gives only a range for its own, and Anthropic sets one for each model. */
function premiumOf({ provider, model }: PriceCalculation, tier: string): { factor: number; isExact: boolean } {
  if (provider.id === 'google' && tier === 'priority') return { factor: 1.8, isExact: false };
  if (model.id.startsWith('claude') && tier === 'fast')
    return { factor: /opus-4-[67]/.test(model.id) ? 6 : 2, isExact: /opus-(4-[678]|5(-5)?)$/.test(model.id) };
  return { factor: 1, isExact: CHEAP_TIER.test(tier) };
}

function atTablePrice(listed: PriceCalculation, name: string, run: ModelRun, tier: string): Quote {
  const { id } = listed.provider;
  // Google's flex tier has its batch prices.
  const context: PriceContext = id === 'google' && tier === 'flex' ? { processing: 'batch' } : { service_tier: tier };
  let found: PriceCalculation | undefined;
  try {
    found = lookUp(name, id, run, context);
  } catch {
    // The table refuses special counts that do not fit in their totals.
    return { dollars: lookUp(name, id, { ...run, special: undefined }, context)?.total_price ?? 0, unknown: 1 };
  }
  const { total_price: dollars, model_price: prices } = found ?? listed;
  const isTierListed = STANDARD_TIER.test(tier) || JSON.stringify(prices) !== JSON.stringify(listed.model_price);
  const { factor, isExact } = isTierListed ? { factor: 1, isExact: true } : premiumOf(listed, tier);
  const lacksHourCache = Boolean(run.special?.cache_write_1h_tokens) && prices.cache_write_1h_mtok === undefined;
  return { dollars: dollars * factor, unknown: Number(!isExact) + Number(lacksHourCache) };
}

function feesFor(uses: Billing['uses'] = {}, listed: PriceCalculation | undefined): Quote[] {
  return Object.entries(uses).map(([tool, count]) => {
    const perThousand = listed?.model_price[`${tool}_kcount`];
    if (typeof perThousand !== 'number') return { dollars: 0, unknown: count };
    // Before Gemini 3, Google charges once for a request that searches, however often it does.
    const charged = /^gemini-[12]/.test(listed?.model.id ?? '') ? Math.min(count, 1) : count;
    return { dollars: (charged * perThousand) / 1_000, unknown: 0 };
  });
}

/** Prices one request, or gives undefined if its model has no known price. `served` is the model that the response named. */
export function quote(model: Model, usage: ReportedUsage, served = model.name): Quote | undefined {
  const { provider, price } = model;
  const name = lookUp(served, provider, NOTHING) ? served : model.name;
  const listed = lookUp(name, provider, NOTHING);
  const asked = askedFor(model);
  const { tier = asked.tier, region = asked.region, uses, special, runs } = usage.billing ?? {};

  // A price of the loop's own is for the tier and the region that its options ask for.
  const isPremium = tier !== asked.tier && !STANDARD_TIER.test(tier) && !CHEAP_TIER.test(tier);
  const ofOwnModel = price
    ? (run: ModelRun): Quote => ({ dollars: atOwnPrice(price, run), unknown: Number(isPremium) })
    : listed && ((run: ModelRun): Quote => atTablePrice(listed, name, run, tier));
  if (!ofOwnModel) return undefined;

  const ofRun = (given: ModelRun): Quote => {
    const written = given.cacheWriteTokens ?? 0;
    const forHour = Math.min(written, given.special?.cache_write_1h_tokens ?? (asked.isHourCache ? written : 0));
    const run = { ...given, special: { ...given.special, cache_write_1h_tokens: forHour } };
    if (run.model === undefined || run.model === name || run.model === served) return ofOwnModel(run);
    const other = lookUp(run.model, provider, NOTHING) ?? lookUp(run.model, undefined, NOTHING);
    return other ? atTablePrice(other, run.model, run, 'default') : { ...ofOwnModel(run), unknown: 1 };
  };

  const isRegional = !STANDARD_REGION.test(region) && !(price && region === asked.region);
  const factor = isRegional && region === 'us' && name.includes('claude') ? US_ONLY_FACTOR : 1;
  const ofTokens = (runs ?? [{ ...usage, special }]).map(ofRun);
  return [...ofTokens.map((part) => ({ ...part, dollars: part.dollars * factor })), ...feesFor(uses, listed)].reduce(
    (sum, part) => ({ dollars: sum.dollars + part.dollars, unknown: sum.unknown + part.unknown }),
    { dollars: 0, unknown: Number(isRegional && factor === 1) },
  );
}
