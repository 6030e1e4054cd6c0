import type { InferenceClient } from '../../messages/inference.js';
import { createClient } from '../pipeline/client.js';
import { checkOptions, clientOptions, requireKey, type ClientOptions } from '../pipeline/options.js';
import type { Protocol } from '../pipeline/protocol.js';
import { stainlessTransport, type StainlessClient, type StainlessResource } from '../pipeline/stainless.js';
import { decode } from './decode.js';
import { encode } from './encode.js';
import { loadOpenAI, regionOf } from './sdk.js';

/** `sdk` is an `OpenAI` or an `AzureOpenAI`. */
export type OpenAIOptions = ClientOptions<StainlessClient & { readonly responses: StainlessResource }>;

const protocol: Protocol = { provider: () => ({ kind: 'openai' }), accepts: () => true, encode, decode };

/** OpenAI's Responses API. `OPENAI_API_KEY` and `OPENAI_BASE_URL` are the defaults, read at the first request. */
export function openai(options: OpenAIOptions = {}): InferenceClient {
  checkOptions('openai', clientOptions('responses'), options);
  return createClient('openai', options, async () => {
    const sdk = options.sdk ?? (await createSdk(options));
    return { protocol, transport: stainlessTransport(sdk, sdk.responses), region: regionOf(sdk.baseURL) };
  });
}

async function createSdk({ baseURL, apiKey }: OpenAIOptions): Promise<NonNullable<OpenAIOptions['sdk']>> {
  const key = requireKey('openai', apiKey, ['OPENAI_API_KEY']);
  const OpenAI = await loadOpenAI();
  return new OpenAI({ baseURL, apiKey: key });
}
