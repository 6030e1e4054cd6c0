import { ClientLookupError } from '../src/definition/loop/client-source.js';
import type { Target } from '../src/definition/loop/mode.js';
import type { Offer } from '../src/definition/loop/offer.js';
import { InferenceError, type InferenceClient } from '../src/messages/inference.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { LongloopError } from '../src/session/errors.js';
import { present } from '../src/session/present.js';
import { firstRoute, isFresh, nextRoute, type Route } from '../src/session/protocol/route.js';
import { bindingOf, originOf, type Host } from './host.js';
import { hasCostLimit, priceProblem } from '../src/definition/policy/prices.js';

/** The models of a mode, and the one among them that this attempt goes to. */
export class Models {
  readonly route: Route;
  readonly #host: Host;
  readonly #guard: Guard;
  readonly #offer: Offer;
  readonly #mode: string | null;
  readonly #targets: readonly Target[];

  constructor(host: Host, guard: Guard & { readonly mode: string | null }, offer: Offer, route: Route) {
    const mode = offer.resolve(guard.mode);
    this.#host = host;
    this.#guard = guard;
    this.#offer = offer;
    this.#mode = guard.mode;
    this.#targets = [mode, ...mode.fallbacks];
    this.route = route.index < this.#targets.length ? route : firstRoute(0);
  }

  get target(): Target {
    return present(this.#targets[this.route.index], 'model');
  }

  /** The number of the fallback in use, counted from 1. Undefined for the mode's own model. */
  get fallback(): number | undefined {
    return this.route.index || undefined;
  }

  /** Gives the client for a request. It rejects if a budget in dollars could not count that request. */
  async client(): Promise<InferenceClient> {
    const { parent } = await originOf(this.#host, this.#guard.nonce);
    const isLimited = hasCostLimit(this.#offer.resolve(this.#mode).limits) || parent?.cost !== undefined;
    const problem = isLimited ? priceProblem(this.target.model) : undefined;
    if (problem !== undefined) throw new LongloopError('invalid_definition', `${problem}.`);
    try {
      return await this.#host.clients.get(this.target.client, this.#guard.nonce, () =>
        bindingOf(this.#host, this.#guard, this.#offer),
      );
    } catch (error) {
      // A fallback that has no client must not use up the attempts of the other models.
      if (this.fallback && error instanceof ClientLookupError) throw new InferenceError('retryable', error.message);
      throw error;
    }
  }

  /** The provider has turned the request down for good, perhaps for its key. */
  forgetClient(): void {
    this.#host.clients.forget(this.target.client, this.#guard.nonce);
  }

  /** Says where the attempt after this failure goes, and if it may start at once. Undefined if no model is left. */
  after(error: InferenceError, attemptsLeft: number): { route: Route; atOnce: boolean } | undefined {
    const route = nextRoute(this.route, error, this.#targets.length, attemptsLeft);
    return route && { route, atOnce: isFresh(route, this.#targets.length) };
  }
}

/** True if another attempt, or another model, may succeed where this one failed. */
export function isProviderFault(error: InferenceError): boolean {
  return error.kind === 'retryable' || error.quotaSpent || error.modelGone;
}
