import {
  InferenceError,
  withoutForeignReplay,
  type ContextMessage,
  type InferenceClient,
  type InferenceOptions,
  type InferenceResult,
} from '../../messages/inference.js';
import { wellFormedJson } from '../../messages/text.js';
import { rejectsReplay } from './classify.js';
import { TurnDraft } from './draft.js';
import { toInferenceError } from './failure.js';
import { Fault, readFault } from './fault.js';
import type { SharedOptions } from './options.js';
import type { ModelRequest } from './prompt.js';
import type { Protocol, Transport } from './protocol.js';
import { hasReplay, withoutRejectedReplay, withoutReplay } from './replay.js';
import { CallClock } from './time-limits.js';
import { toPrompt } from './to-prompt.js';
import { writeNote, type TurnNote } from './turn-note.js';
import { adapterLimits } from '../../messages/request-limits.js';

export interface Adapter {
  readonly protocol: Protocol;
  readonly transport: Transport;
  /** The region that the endpoint is confined to, if that affects the price. */
  readonly region?: string;
}

/** Builds a client from an adapter. `load` runs at the first request, and runs again only if it failed. */
export function createClient(name: string, shared: SharedOptions, load: () => Promise<Adapter>): InferenceClient {
  let adapter: Adapter | undefined;
  // A provider may quote the token of "Bearer <token>" alone.
  const headerSecrets = Object.values(shared.headers ?? {}).map((value) =>
    value.trim().replace(/^(Bearer|Basic) +/i, ''),
  );
  return {
    limits: (model) => adapterLimits(name, model, 'sdk' in shared && shared.sdk !== undefined),
    async infer({ model, ...request }, options) {
      if (!model) {
        throw new InferenceError(
          'permanent',
          `${name}() cannot choose a model, and the request names none. Select a runtime with an explicit model, or use fromAiSdk().`,
        );
      }
      try {
        adapter ??= await load();
        return await timedCall(adapter, { ...request, model }, options, shared);
      } catch (error) {
        options.signal.throwIfAborted();
        throw toInferenceError(error, { ...request, model }, [
          ...headerSecrets,
          ...(adapter?.transport.secrets() ?? []),
        ]);
      }
    },
  };
}

async function timedCall(
  adapter: Adapter,
  request: ModelRequest,
  options: InferenceOptions,
  { timeLimits, headers }: SharedOptions,
): Promise<InferenceResult> {
  options.signal.throwIfAborted();
  const clock = new CallClock(options.signal, timeLimits);
  try {
    // The race is needed because an SDK ignores the signal while it fetches an access token.
    return await Promise.race([clock.expired, call(adapter, request, options, clock, headers)]);
  } finally {
    clock.stop();
  }
}

async function call(
  { protocol, transport, region }: Adapter,
  request: ModelRequest,
  { onProgress }: InferenceOptions,
  clock: CallClock,
  headers: SharedOptions['headers'],
): Promise<InferenceResult> {
  const { model } = request;

  async function open(messages: readonly ContextMessage[], replayDropped: boolean): Promise<Opened> {
    const { body, binding } = protocol.encode(wellFormedJson(toPrompt({ ...request, messages }, protocol)));
    const events = await transport.send(body, { model, headers, signal: clock.signal, onData: clock.onData });
    return { events, note: { binding, replayDropped } };
  }

  const messages = withoutRejectedReplay(withoutForeignReplay(request.messages, model));
  // Replay data can go stale in ways that only the provider sees, so a refusal of it is answered by one more request
  // without it. That doubles nothing, because the refused request generated nothing.
  const { events, note } = await open(messages, false).catch((error: unknown) => {
    const isStale = error instanceof Fault && rejectsReplay(readFault(error));
    if (!isStale || !messages.some(hasReplay)) throw error;
    return open(messages.map(withoutReplay), true);
  });

  const draft = new TurnDraft(protocol.provider(model), clock, onProgress);
  draft.bill({ region });
  const end = await protocol.decode(events, draft);
  const result = draft.finish(end);
  const prefix = writeNote({ ...note, paused: result.stop === 'paused', container: end.container });
  return { ...result, model: { provider: model.provider, name: model.name }, ...(prefix !== '' && { prefix }) };
}

interface Opened {
  readonly events: AsyncIterable<unknown>;
  readonly note: TurnNote;
}
