import type { ModelKey } from '../../messages/inference.js';
import { addDollars, addUsage, NO_USAGE, type Usage } from '../../messages/values.js';
import { LISTED_MODELS } from '../frozen/thresholds.js';

export interface ModelUsage extends ModelKey {
  readonly usage: Usage;
}

/** Adds one split by model to another. A `sign` of -1 subtracts. Models past the limit are left out. */
export function addByModel(
  total: readonly ModelUsage[] = [],
  more: readonly ModelUsage[] = [],
  sign: 1 | -1 = 1,
): ModelUsage[] {
  const sum = [...total];
  for (const { provider, name, usage } of more) {
    const found = sum.findIndex((other) => other.provider === provider && other.name === name);
    const index = found < 0 ? sum.length : found;
    if (index < LISTED_MODELS)
      sum[index] = { provider, name, usage: addUsage(sum[index]?.usage ?? NO_USAGE, usage, sign) };
  }
  return sum;
}

/** What no turn accounts for: summaries, failed attempts and discarded responses. */
export interface Spending {
  readonly spent?: Usage;
  readonly spentBy?: readonly ModelUsage[];
}

/** Adds what one request used. If its model is not known, it is in the total and not in the split. */
export function plusRequest(before: Spending, usage: Usage | undefined, model: ModelKey | undefined): Spending {
  if (!usage) return before;
  const spentBy = model ? addByModel(before.spentBy, [{ ...model, usage }]) : before.spentBy;
  return { spent: addUsage(before.spent ?? NO_USAGE, usage), spentBy };
}

export function plusRequests(before: Spending, requests: readonly ModelUsage[]): Spending {
  return requests.reduce((sum, { provider, name, usage }) => plusRequest(sum, usage, { provider, name }), before);
}

/** The part of a session's state that its budgets depend on. */
interface Budgeted {
  readonly origin: { readonly parent?: { readonly tokens?: number; readonly cost?: number } };
  readonly settings?: { readonly limits: Partial<Record<'tokens' | 'sessionTokens' | 'cost' | 'sessionCost', number>> };
  readonly exchange?: { readonly usage: Usage };
  readonly usage: Usage;
}

/** What is left of the tightest token budget: the exchange's, the session's or the parent's. */
export function tokensLeft({ exchange, settings, usage, origin }: Budgeted): number {
  return Math.min(
    (settings?.limits.tokens ?? Infinity) - (exchange?.usage.totalTokens ?? 0),
    Math.min(settings?.limits.sessionTokens ?? Infinity, origin.parent?.tokens ?? Infinity) - usage.totalTokens,
  );
}

/** The same for the budgets in dollars. */
export function costLeft({ exchange, settings, usage, origin }: Budgeted): number {
  return Math.min(
    addDollars(settings?.limits.cost ?? Infinity, -(exchange?.usage.cost ?? 0)),
    addDollars(Math.min(settings?.limits.sessionCost ?? Infinity, origin.parent?.cost ?? Infinity), -(usage.cost ?? 0)),
  );
}

/** What is left of the budgets. A field is absent if there is no such budget. */
export interface Allowance {
  readonly tokens?: number;
  readonly cost?: number;
}

export function allowanceOf(state: Budgeted): Allowance {
  // Between exchanges only the session's budgets apply.
  const { sessionTokens, sessionCost } = state.settings?.limits ?? {};
  const budgeted = state.exchange ? state : { ...state, settings: { limits: { sessionTokens, sessionCost } } };
  const [tokens, cost] = [tokensLeft(budgeted), costLeft(budgeted)].map((left) =>
    left === Infinity ? undefined : left,
  );
  return { tokens, cost };
}

export function usesUp({ spent }: Spending, { tokens = Infinity, cost = Infinity }: Allowance = {}): boolean {
  return spent !== undefined && (spent.totalTokens >= tokens || (spent.cost ?? 0) >= cost);
}

export function spentBudget(state: Budgeted): 'tokens' | 'cost' | undefined {
  if (tokensLeft(state) <= 0) return 'tokens';
  return costLeft(state) <= 0 ? 'cost' : undefined;
}
