import type { InferenceClient } from '../../messages/inference.js';
import { loadOpenAI, regionOf } from '../openai/sdk.js';
import { createClient } from '../pipeline/client.js';
import { checkOptions, clientOptions, type ClientOptions } from '../pipeline/options.js';
import type { Protocol } from '../pipeline/protocol.js';
import { stainlessTransport, type StainlessClient, type StainlessResource } from '../pipeline/stainless.js';
import { decode } from './decode.js';
import { encode } from './encode.js';

type ChatSdk = StainlessClient & { readonly chat: { readonly completions: StainlessResource } };

/** `sdk` is an `OpenAI` or an `AzureOpenAI`. */
export type OpenAICompatibleOptions = ClientOptions<ChatSdk> &
  ({ readonly baseURL: string } | { readonly sdk: ChatSdk });

const protocol: Protocol = {
  provider: (model) => ({ kind: 'custom', name: model.provider }),
  accepts: () => true,
  encode,
  decode,
};

const optionsSchema = clientOptions('chat').refine(({ baseURL, sdk }) => (baseURL ?? sdk) !== undefined, {
  path: ['baseURL'],
  error: 'Required, such as http://localhost:11434/v1',
});

/** Any server that speaks Chat Completions. It is sent nothing from the environment, which is meant for OpenAI. */
export function openaiCompatible(options: OpenAICompatibleOptions): InferenceClient {
  checkOptions('openaiCompatible', optionsSchema, options);
  return createClient('openaiCompatible', options, async () => {
    const sdk = options.sdk ?? (await createSdk(options));
    return { protocol, transport: stainlessTransport(sdk, sdk.chat.completions), region: regionOf(sdk.baseURL) };
  });
}

async function createSdk({ baseURL, apiKey = '' }: OpenAICompatibleOptions): Promise<ChatSdk> {
  const OpenAI = await loadOpenAI();
  const key = apiKey.trim();

  class CompatibleClient extends OpenAI {
    constructor() {
      // The SDK insists on a key, and looks in the environment for whatever is not set here.
      super({
        baseURL,
        apiKey: key || 'no-key-given',
        adminAPIKey: null,
        organization: null,
        project: null,
        webhookSecret: null,
      });
      // This also drops OPENAI_CUSTOM_HEADERS, which no option turns off.
      this._options.defaultHeaders = key ? {} : { Authorization: null };
    }
  }
  return new CompatibleClient();
}
