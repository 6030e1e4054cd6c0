import { LRUCache } from 'lru-cache';
import pTimeout, { TimeoutError } from 'p-timeout';
import { z } from 'zod';
import { InferenceError, type InferenceClient } from '../../messages/inference.js';
import { stackFrames } from '../../messages/text.js';

/** The session that a client is wanted for. A delegate has the id of the session that the application started. */
export interface ClientFacts<Context = unknown> {
  readonly sessionId: string;
  readonly context: Context;
}

type ClientLookup<Context = unknown> = (facts: ClientFacts<Context>) => InferenceClient | Promise<InferenceClient>;

/** A client, or a function that gives one for a session, such as with its tenant's own key. */
export type ClientSource<Context = unknown> = InferenceClient | ClientLookup<Context>;

const LOOKUP_MS = 30_000;
/** A client is kept for so long and no longer, so that a key that has been replaced falls out of use. */
const KEPT = { max: 1_000, ttl: 300_000 };

function isClient(value: unknown): value is InferenceClient {
  return typeof (value as Partial<InferenceClient> | null | undefined)?.infer === 'function';
}

export const clientSource = z.custom<ClientSource>(
  (value) => isClient(value) || typeof value === 'function',
  "expected an inference client, such as anthropic() from 'longloop/providers', or a function that returns one",
);

/** A client function threw or was slow. Like an outage that may pass, but it is no reason to turn to a fallback. */
export class ClientLookupError extends Error {}

async function lookUp(source: ClientLookup, { sessionId, context }: ClientFacts): Promise<InferenceClient> {
  let client: unknown;
  try {
    client = await pTimeout(Promise.resolve(source({ sessionId, context })), { milliseconds: LOOKUP_MS });
  } catch (error) {
    if (error instanceof InferenceError) throw error;
    // The message is stored in history, and the function's own may quote a key. So we say only where it threw.
    const [frame = 'at an unknown place'] = stackFrames(error);
    const what = error instanceof TimeoutError ? 'did not finish within 30 s' : `threw ${frame.trim()}`;
    throw new ClientLookupError(`The loop's client function ${what}.`);
  }
  if (isClient(client)) return client;
  throw new InferenceError('permanent', "The loop's client function must return an inference client.");
}

/** Gives a client at once. If the source is a function, each model call asks it. */
export function lazyClient(source: ClientSource, facts: ClientFacts): InferenceClient {
  if (isClient(source)) return source;
  return { infer: async (request, options) => (await lookUp(source, facts)).infer(request, options) };
}

/** The clients that functions have given lately. `session` must tell a session from an earlier one with its id. */
export class Clients {
  readonly #kept = new Map<ClientSource, LRUCache<string, InferenceClient>>();

  async get(source: ClientSource, session: string, facts: () => Promise<ClientFacts>): Promise<InferenceClient> {
    if (isClient(source)) return source;
    const kept = this.#kept.get(source) ?? new LRUCache<string, InferenceClient>(KEPT);
    this.#kept.set(source, kept);
    const known = kept.get(session);
    if (known) return known;
    const client = await lookUp(source, await facts());
    kept.set(session, client);
    return client;
  }

  /** Makes the next `get` ask the function again, as it should once the provider has turned a key down. */
  forget(source: ClientSource, session: string): void {
    this.#kept.get(source)?.delete(session);
  }
}
