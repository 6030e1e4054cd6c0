import type { InferenceErrorOptions } from '../../messages/inference.js';

/** After this many failures in a row, the next attempt goes to the next model. */
const FAILURES = 2;
/** A provider that asks for a longer delay than this is left at once. */
const LONG_DELAY_MS = 30_000;

/** Which model a call's next attempt goes to. It passes from one attempt to the next in the heartbeat details. */
export interface Route {
  /** 0 is the mode's own model, and 1 its first fallback. */
  readonly index: number;
  /** That model's failures in a row. */
  readonly failures: number;
  /** How many times the call has gone on to another model. */
  readonly moves: number;
  /** The models that are gone or whose quota is spent, which the call does not go back to. */
  readonly spent: readonly number[];
}

export function firstRoute(index: number): Route {
  return { index, failures: 0, moves: 0, spent: [] };
}

/**
 * Gives the route after a failure of the provider's, or undefined if no model is left. The first model follows the last.
 * A model is left early if the attempts that remain are needed to try each of the others once.
 */
export function nextRoute(
  route: Route,
  { quotaSpent, modelGone, retryAfterMs = 0 }: Pick<InferenceErrorOptions, 'quotaSpent' | 'modelGone' | 'retryAfterMs'>,
  models: number,
  attemptsLeft: number,
): Route | undefined {
  const failures = route.failures + 1;
  const isOut = [quotaSpent, modelGone].includes(true);
  const spent = isOut ? [...route.spent, route.index] : route.spent;
  const others = Array.from({ length: models - 1 }, (_, step) => (route.index + step + 1) % models);
  const index = others.find((other) => !spent.includes(other));
  const untried = models - 1 - route.moves;
  const leaves = isOut || failures >= FAILURES || retryAfterMs > LONG_DELAY_MS || attemptsLeft <= untried;
  if (leaves && index !== undefined) return { index, failures: 0, moves: route.moves + 1, spent };
  return isOut ? undefined : { ...route, failures };
}

/** True if the next attempt goes to a model that this call has not tried, so that there is no reason to wait. */
export function isFresh({ failures, moves }: Route, models: number): boolean {
  return failures === 0 && moves < models;
}
