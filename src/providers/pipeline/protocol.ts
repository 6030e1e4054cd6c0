import type { Model } from '../../messages/inference.js';
import type { Provider } from '../../messages/values.js';
import type { Prompt, Media } from './prompt.js';
import type { StreamEnd, TurnDraft } from './draft.js';
import type { Fields } from './json.js';

/** The pure half of an adapter: how a protocol writes a request and reads a response. */
export interface Protocol {
  /** The provider that its turns are stored under. Replay data is read only from turns with the same provider. */
  provider(model: Model): Provider;
  accepts(part: Media): boolean;
  /** It takes a text file as a document, which the model can cite. Any other protocol gets the file as text. */
  readonly hasTextDocuments?: boolean;
  /** Must write earlier messages the same way in every request, or the provider's prompt cache would miss. */
  encode(prompt: Prompt): Encoded;
  /** Throws a `Fault` for an error inside the stream. */
  decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<StreamEnd>;
}

export interface Encoded {
  readonly body: Fields;
  /** A digest of what the answer's signed reasoning will be bound to. */
  readonly binding?: string;
}

export interface Sending {
  readonly model: Model;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal: AbortSignal;
  /** The transport calls this whenever anything arrives, pings included. */
  readonly onData: () => void;
}

/** The other half: a vendor's SDK, which knows the endpoint and how to authenticate. */
export interface Transport {
  /** Returns the credentials and endpoints that error text must not show. Values that are not strings are ignored. */
  secrets(): readonly unknown[];
  /** Makes exactly one request. Throws a `Fault` for an HTTP error. */
  send(body: Fields, sending: Sending): Promise<AsyncIterable<unknown>>;
}
