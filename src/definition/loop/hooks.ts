import type { Pending, Reply } from '../../session/log/entries.js';
import type { UntypedState } from './state.js';

/** Gives the model the facts that change, at the start of each exchange. If it throws, the exchange fails. */
export type Briefing<Context = unknown, State = UntypedState> = (facts: {
  readonly context: Context;
  readonly state: State;
  readonly now: Date;
}) => string | Promise<string>;

/** What `onReply` and `onRequest` are told about one delivery. */
export interface DeliveryOptions<Context = unknown> {
  readonly sessionId: string;
  readonly context: Context;
  /** This key is the same each time that one delivery is tried, and different for every other. */
  readonly idempotencyKey: string;
  /** Aborts when the attempt times out. */
  readonly signal: AbortSignal;
}

export type OnReply<Context = unknown, Output = unknown> = (
  reply: Reply<Output>,
  options: DeliveryOptions<Context>,
) => unknown;

export type OnRequest<Context = unknown> = (request: Pending, options: DeliveryOptions<Context>) => unknown;
