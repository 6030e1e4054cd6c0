import { priced } from '../../definition/policy/prices.js';
import { textTokens } from '../../messages/estimate.js';
import { addUsage, NO_USAGE, type Usage } from '../../messages/values.js';
import { tokensIn } from '../../context/compaction.js';
import type { Settings } from './options.js';
import type { Player } from './player.js';
import type { Estimate } from './report.js';
import type { Scene } from './scene.js';

/** Dollars cannot cap a model that has no price, so tokens do. */
const UNPRICED_TOKENS = 500_000;

export function totalOf(usages: readonly (Usage | undefined)[]): Usage {
  return usages.reduce<Usage>((sum, usage) => addUsage(sum, usage), NO_USAGE);
}

/** Guesses what a player will use for a scene: about what the recorded turn did, with nothing read from a cache. */
export async function expectedUsage({ recorded, context }: Scene, player: Player): Promise<Usage> {
  const { model, system, tools, outputSchema } = player.request;
  const tokensOf = (value: unknown): number => Math.ceil(textTokens(JSON.stringify(value)));
  const ofPolicy = tokensOf([system, tools, outputSchema]);
  const inputTokens = recorded.usage
    ? Math.max(recorded.usage.inputTokens, ofPolicy)
    : ofPolicy + Math.ceil(tokensIn(await context(player.resultBytes)));
  const outputTokens = recorded.usage?.outputTokens ?? tokensOf([recorded.text, recorded.calls]);
  return priced({ inputTokens, outputTokens, totalTokens: inputTokens + outputTokens }, model);
}

export function capsFor(expected: Usage, { maxCost, maxTokens }: Settings): Pick<Estimate, 'maxCost' | 'maxTokens'> {
  const isPriced = expected.cost !== undefined && !expected.unpricedTokens;
  return { maxCost, maxTokens: maxTokens ?? (isPriced ? undefined : UNPRICED_TOKENS) };
}

/** Keeps a rehearsal under its caps. A request in flight counts as what it is expected to use. */
export class Budget {
  readonly #caps: Pick<Estimate, 'maxCost' | 'maxTokens'>;
  #committed = NO_USAGE;

  constructor(caps: Pick<Estimate, 'maxCost' | 'maxTokens'>) {
    this.#caps = caps;
  }

  /** Returns false, and reserves nothing, if that much more would pass a cap. */
  reserve(expected: Usage): boolean {
    const after = addUsage(this.#committed, expected);
    const { maxCost, maxTokens = Infinity } = this.#caps;
    if ((after.cost ?? 0) > maxCost || after.totalTokens > maxTokens) return false;
    this.#committed = after;
    return true;
  }

  /** Replaces a reservation by what was used. If the provider reported nothing, the reservation stands. */
  settle(expected: Usage, used: readonly Usage[]): void {
    if (used.length > 0) this.#committed = addUsage(addUsage(this.#committed, totalOf(used)), expected, -1);
  }
}
