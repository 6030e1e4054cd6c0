import { quoted } from '../fields.js';
import type { Limits } from '../loop/limits.js';
import type { Definition, Loop } from '../loop/loop.js';
import { effectiveMode } from '../loop/mode.js';
import type { Model } from '../../messages/inference.js';
import { addDollars, NO_USAGE, type ReportedUsage, type Usage } from '../../messages/values.js';
import { quote } from './quote.js';

/** Gives one request's usage its cost: what the provider billed, or else what the model's price comes to, if it is known. */
export function priced(reported: ReportedUsage, model: Model | undefined, responseModel?: string): Usage {
  const { billing, ...usage } = reported;
  const found =
    usage.cost === undefined ? model && quote(model, reported, responseModel) : { dollars: usage.cost, unknown: 0 };
  if (!found) return usage;
  return { ...usage, cost: addDollars(found.dollars, 0), ...(found.unknown > 0 && { unpricedCharges: found.unknown }) };
}

export function hasCostLimit({ cost, sessionCost }: Limits): boolean {
  return (cost ?? sessionCost) !== undefined;
}

/** Says why a limit on cost could not be kept with this model, if its price is unknown. */
export function priceProblem(model: Model | undefined): string | undefined {
  if (!model) return 'limits.cost and limits.sessionCost need a price, and a harness-managed runtime names no model';
  if (quote(model, NO_USAGE)) return undefined;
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
