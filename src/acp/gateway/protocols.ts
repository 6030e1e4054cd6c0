import type { Protocol } from '../../providers/pipeline/protocol.js';
import { isFields, type Fields } from '../../providers/pipeline/json.js';
import { decode as decodeAnthropic } from '../../providers/anthropic/decode.js';
import { decode as decodeGoogle } from '../../providers/google/decode.js';
import { decode as decodeOpenAI } from '../../providers/openai/decode.js';

export const PROVIDERS = ['anthropic', 'google', 'openai'] as const;
export type ProviderName = (typeof PROVIDERS)[number];

/** An inference request, as the gateway will send it on. */
export interface Route {
  readonly path: string;
  readonly model: unknown;
  readonly isStream: boolean;
}

/** What the gateway must know of a provider's protocol. */
export interface Dialect {
  readonly defaultURL: string;
  /** The worker's variables that hold the defaults. The agent finds the gateway under the same names. */
  readonly urlVariable: string;
  readonly keyVariables: readonly [string, ...string[]];
  /** What the agent's base URL ends with. */
  readonly basePath: string;
  /** The headers of a request that are sent on. */
  readonly headers: readonly string[];
  authorization(key: string): Record<string, string>;
  /** Undefined unless the path is one for inference. */
  route(url: URL, body: Fields): Route | undefined;
  /** Names the tools that the provider would run itself. */
  hostedTools(body: Fields): string[];
  /** The fields that would bring in another model, or tools and content that the provider has stored. */
  readonly forbidden: RegExp;
  /** The fields that hold the conversation. */
  readonly content: RegExp;
  /** True of a piece of content that the provider would fetch. */
  isRemote(part: Fields): boolean;
  /** The one event that stands for a response that was not streamed. */
  asEvent(response: unknown): unknown;
  readonly decode: Protocol['decode'];
}

/** Google takes one item where a list is due. */
function listOf(value: unknown): Fields[] {
  return [value].flat().filter(isFields);
}

function typesOf(tools: unknown, isOwn: (type: string, tool: Fields) => boolean): string[] {
  return listOf(tools).flatMap((tool) => {
    const type = typeof tool.type === 'string' ? tool.type : 'custom';
    if (type === 'namespace') return typesOf(tool.tools, isOwn);
    return isOwn(type, tool) ? [] : [type.replace(/_\d{8}$/, '')];
  });
}

function isLink(value: unknown): boolean {
  return value != null && !(typeof value === 'string' && value.startsWith('data:'));
}

export const DIALECTS: Readonly<Record<ProviderName, Dialect>> = {
  anthropic: {
    defaultURL: 'https://api.anthropic.com',
    urlVariable: 'ANTHROPIC_BASE_URL',
    keyVariables: ['ANTHROPIC_API_KEY'],
    basePath: '',
    headers: ['anthropic-version', 'anthropic-beta'],
    authorization: (key) => ({ 'x-api-key': key }),
    route: ({ pathname, searchParams }, { model, stream }) =>
      pathname === '/v1/messages'
        ? { path: pathname + (searchParams.has('beta') ? '?beta=true' : ''), model, isStream: stream === true }
        : undefined,
    hostedTools: ({ tools }) => typesOf(tools, (type) => /^(custom$|(bash|text_editor|computer|memory)_\d)/.test(type)),
    forbidden: /^(mcp_servers|container|models|fallbacks)$/,
    content: /^(messages|system)$/,
    isRemote: ({ source }) => isFields(source) && (source.type === 'url' || source.type === 'file'),
    asEvent: (message) => ({ type: 'message_start', message }),
    decode: decodeAnthropic,
  },
  google: {
    defaultURL: 'https://generativelanguage.googleapis.com',
    urlVariable: 'GOOGLE_GEMINI_BASE_URL',
    keyVariables: ['GEMINI_API_KEY', 'GOOGLE_API_KEY'],
    basePath: '',
    headers: ['x-goog-api-client'],
    authorization: (key) => ({ 'x-goog-api-key': key }),
    route({ pathname }) {
      const [, model, method] =
        /^\/v1(?:beta)?\/models\/([\w.-]+):(streamGenerateContent|generateContent)$/.exec(pathname) ?? [];
      const isStream = method === 'streamGenerateContent';
      return method ? { path: pathname + (isStream ? '?alt=sse' : ''), model, isStream } : undefined;
    },
    hostedTools: ({ tools }) =>
      listOf(tools)
        .flatMap(Object.keys)
        .filter((key) => !/^function_?declarations$/i.test(key)),
    forbidden: /^(cached_?content|model)$/i,
    content: /^(contents|system_?instruction)$/i,
    isRemote: (part) => isFields(part.fileData ?? part.file_data),
    asEvent: (chunk) => chunk,
    decode: decodeGoogle,
  },
  openai: {
    defaultURL: 'https://api.openai.com/v1',
    urlVariable: 'OPENAI_BASE_URL',
    keyVariables: ['OPENAI_API_KEY'],
    basePath: '/v1',
    headers: ['openai-beta', 'originator', 'session_id'],
    authorization: (key) => ({ authorization: `Bearer ${key}` }),
    route: ({ pathname }, { model, stream }) =>
      pathname === '/v1/responses' ? { path: '/responses', model, isStream: stream === true } : undefined,
    hostedTools: ({ tools, input }) =>
      typesOf(
        // An item of the input may declare tools too.
        [tools, ...listOf(input).map((item) => item.tools)].flat(),
        (type, { execution }) =>
          /^(function|custom|local_shell|apply_patch)$/.test(type) ||
          (type === 'tool_search' && execution === 'client'),
      ),
    forbidden: /^(background|previous_response_id|conversation|prompt|models)$/,
    content: /^(input|instructions)$/,
    isRemote: ({ type, image_url, file_url, file_id }) =>
      type === 'item_reference' || [image_url, file_url, file_id].some(isLink),
    asEvent: (response) => ({ type: 'response.completed', response }),
    decode: decodeOpenAI,
  },
};
