import { calcPrice } from '@pydantic/genai-prices';
import { quoted } from '../fields.js';
import type { Limits } from '../loop/limits.js';
import type { Definition, Loop } from '../loop/loop.js';
import { effectiveMode } from '../loop/mode.js';
import type { Model } from '../../messages/inference.js';
import { addDollars, NO_USAGE, type Usage } from '../../messages/values.js';

// The table is a megabyte of data that ships with its package. Only workers load it, and nothing updates it at run time.

function dollarsFor({ provider, name, price }: Model, usage: Usage): number | undefined {
  const { outputTokens: output, cacheReadTokens: read = 0, cacheWriteTokens: written = 0 } = usage;
  // Input should include the cached tokens, but a custom client may leave them out.
  const fresh = usage.inputTokens - (usage.inputTokens < read + written ? 0 : read + written);
  if (price) {
    const { input, cacheRead = input, cacheWrite = input } = price;
    return (fresh * input + read * cacheRead + written * cacheWrite + output * price.output) / 1e6;
  }
  const counts = {
    input_tokens: fresh + read + written,
    cache_read_tokens: read,
    cache_write_tokens: written,
    output_tokens: output,
  };
  const found = calcPrice(counts, name, { providerId: provider });
  // The table also lists models that it has no price by the token for, and their total is zero.
  return found?.model_price.input_mtok === undefined ? undefined : found.total_price;
}

/** Adds the cost to one request's usage, if the model's price is known. Some prices depend on the request's size. */
export function priced(usage: Usage, model: Model | undefined): Usage {
  const dollars = model && dollarsFor(model, usage);
  return dollars === undefined ? usage : { ...usage, cost: addDollars(dollars, 0) };
}

export function hasCostLimit({ cost, sessionCost }: Limits): boolean {
  return (cost ?? sessionCost) !== undefined;
}

/** Says why a limit on cost could not be kept with this model, if its price is unknown. */
export function priceProblem(model: Model | undefined): string | undefined {
  if (!model) return 'limits.cost and limits.sessionCost need a price, and a harness-managed runtime names no model';
  if (dollarsFor(model, NO_USAGE) !== undefined) return undefined;
  const name = quoted([`${model.provider}/${model.name}`]);
  return `limits.cost and limits.sessionCost need the price of ${name}, which is not known: give it as model.price`;
}

/** Lists the models of these loops that a limit on cost covers and that have no price. */
export function priceProblems(loops: readonly Loop[], isUnderLimit = false): string[] {
  const problemsOf = (definition: Definition): string[] => {
    const modes = [null, ...definition.modes.keys()].map((name) => effectiveMode(definition, name, null));
    const limited = modes.filter(({ limits }) => isUnderLimit || hasCostLimit(limits));
    const own = limited.flatMap((mode) => [mode, ...mode.fallbacks]).flatMap(({ model }) => priceProblem(model) ?? []);
    return [
      ...own.map((problem) => `loop ${quoted([definition.name])}: ${problem}`),
      ...priceProblems(definition.delegates, limited.length > 0),
    ];
  };
  return [...new Set(loops.flatMap(({ definition }) => problemsOf(definition)))];
}
