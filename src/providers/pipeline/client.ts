import {
  InferenceError,
  withoutForeignReplay,
  type ContextMessage,
  type InferenceClient,
  type InferenceOptions,
  type InferenceRequest,
  type InferenceResult,
  type Model,
} from '../../messages/inference.js';
import { wellFormedJson } from '../../messages/text.js';
import { toConversation } from './conversation.js';
import { TurnDraft } from './draft.js';
import { rejectsReplay, toInferenceError } from './failure.js';
import type { Protocol, Transport } from './protocol.js';
import { hasReplay, prefixNote, withoutRejectedReplay, withoutReplay } from './replay.js';
import { CallClock, type TimeLimits } from './time-limits.js';

export interface Adapter {
  readonly protocol: Protocol;
  readonly transport: Transport;
}

/** The steps that every adapter shares. `connect` loads the SDK at the first request, and again only if it failed. */
export function createClient(
  name: string,
  limits: TimeLimits | undefined,
  connect: () => Promise<Adapter>,
): InferenceClient {
  let adapter: Adapter | undefined;
  return {
    async infer({ model, ...request }, options) {
      if (!model) {
        throw new InferenceError(
          'permanent',
          `${name}() cannot choose a model, and the request names none. Select a runtime with an explicit model, or use fromAiSdk().`,
        );
      }
      try {
        adapter ??= await connect();
        return await timedCall(adapter, { ...request, model }, options, limits);
      } catch (error) {
        options.signal.throwIfAborted();
        throw toInferenceError(error, adapter?.transport.secrets() ?? []);
      }
    },
  };
}

type ModelRequest = InferenceRequest & { readonly model: Model };

async function timedCall(
  adapter: Adapter,
  request: ModelRequest,
  options: InferenceOptions,
  limits: TimeLimits | undefined,
): Promise<InferenceResult> {
  options.signal.throwIfAborted();
  const clock = new CallClock(options.signal, limits);
  try {
    // An SDK that is busy fetching a token does not watch the signal.
    return await Promise.race([clock.expired, call(adapter, request, options, clock)]);
  } finally {
    clock.stop();
  }
}

async function call(
  { protocol, transport }: Adapter,
  request: ModelRequest,
  { onProgress }: InferenceOptions,
  clock: CallClock,
): Promise<InferenceResult> {
  const { model } = request;

  async function open(messages: readonly ContextMessage[], replayDropped: boolean): Promise<Opened> {
    const { body, binding } = protocol.encode(wellFormedJson(toConversation({ ...request, messages }, protocol)));
    const events = await transport.send(body, { model, signal: clock.signal, onData: clock.onData });
    return { events, prefix: prefixNote({ binding, replayDropped }) };
  }

  const messages = withoutRejectedReplay(withoutForeignReplay(request.messages, model));
  // Signed reasoning goes stale in ways that only the provider can see. Nothing has been generated at this point.
  const { events, prefix } = await open(messages, false).catch((error: unknown) => {
    if (!rejectsReplay(error) || !messages.some(hasReplay)) throw error;
    return open(messages.map(withoutReplay), true);
  });

  const draft = new TurnDraft(protocol.provider(model), clock, onProgress);
  const result = draft.finish(await protocol.decode(events, draft));
  return { ...result, model: { provider: model.provider, name: model.name }, ...(prefix !== '' && { prefix }) };
}

interface Opened {
  readonly events: AsyncIterable<unknown>;
  readonly prefix: string;
}
