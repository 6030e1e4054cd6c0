import type { InferenceClient } from '../../messages/inference.js';
import { createClient } from '../pipeline/client.js';
import { checkOptions, clientOptions, requireKey, type ClientOptions } from '../pipeline/options.js';
import type { Protocol } from '../pipeline/protocol.js';
import { stainlessTransport, type StainlessClient, type StainlessResource } from '../pipeline/stainless.js';
import { decode } from './decode.js';
import { accepts, encode } from './encode.js';

/** `sdk` is an `Anthropic`, or its Bedrock or Vertex counterpart. */
export type AnthropicOptions = ClientOptions<StainlessClient & { readonly messages: StainlessResource }>;

const protocol: Protocol = { provider: () => ({ kind: 'anthropic' }), accepts, hasTextDocuments: true, encode, decode };

/** Anthropic's Messages API. `ANTHROPIC_API_KEY` and `ANTHROPIC_BASE_URL` are the defaults, read at the first request. */
export function anthropic(options: AnthropicOptions = {}): InferenceClient {
  checkOptions('anthropic', clientOptions('messages'), options);
  return createClient('anthropic', options, async () => {
    const sdk = options.sdk ?? (await createSdk(options));
    return { protocol, transport: stainlessTransport(sdk, sdk.messages) };
  });
}

async function createSdk({ baseURL, apiKey }: AnthropicOptions): Promise<NonNullable<AnthropicOptions['sdk']>> {
  const key = requireKey('anthropic', apiKey, ['ANTHROPIC_API_KEY', 'ANTHROPIC_AUTH_TOKEN']);
  const isToken = apiKey === undefined && key !== process.env.ANTHROPIC_API_KEY?.trim();
  const { Anthropic } = await import('@anthropic-ai/sdk');
  return new Anthropic({ baseURL, [isToken ? 'authToken' : 'apiKey']: key, streamIdleTimeout: null });
}
