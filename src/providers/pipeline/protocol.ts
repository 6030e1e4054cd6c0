import type { Model } from '../../messages/inference.js';
import type { Provider } from '../../messages/values.js';
import type { Conversation, Media } from './conversation.js';
import type { Ending, TurnDraft } from './draft.js';
import type { Fields } from './json.js';

/** The pure half of an adapter: how a protocol writes a request and reads a response. */
export interface Protocol {
  /** The label of its turns. Replay data is read only from turns with the same one. */
  provider(model: Model): Provider;
  accepts(part: Media): boolean;
  /** Deterministic and append-only: more messages never change how the earlier ones are written. */
  encode(conversation: Conversation): Encoded;
  /** Throws a `Fault` for an error inside the stream. */
  decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<Ending>;
}

export interface Encoded {
  readonly body: Fields;
  /** A digest of what the answer's signed reasoning will be bound to. */
  readonly binding?: string;
}

export interface Sending {
  readonly model: Model;
  readonly signal: AbortSignal;
  /** To be called whenever anything arrives, pings included. */
  readonly onData: () => void;
}

/** The other half: a vendor's SDK, which knows the endpoint and how to authenticate. */
export interface Transport {
  /** Credentials and endpoints, to be kept out of error text. Whatever is not a string is skipped. */
  secrets(): readonly unknown[];
  /** Makes exactly one request. Throws a `Fault` for an HTTP error. */
  send(body: Fields, sending: Sending): Promise<AsyncIterable<unknown>>;
}
