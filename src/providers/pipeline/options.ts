import { z } from 'zod';
import { InferenceError, type Model } from '../../messages/inference.js';
import { issuesText } from '../../messages/text.js';
import { isFields, merge, type Fields } from './json.js';
import { MAX_TIMER_MS, type TimeLimits } from './time-limits.js';

export interface ClientOptions<Sdk> {
  readonly baseURL?: string;
  readonly apiKey?: string;
  /** A ready client of the vendor's SDK, in place of `baseURL` and `apiKey`. Its retries are not used. */
  readonly sdk?: Sdk;
  readonly timeLimits?: TimeLimits;
}

const milliseconds = z.int().positive().max(MAX_TIMER_MS).optional();

export const sharedOptions = z.strictObject({
  timeLimits: z.strictObject({ callMs: milliseconds, firstTokenMs: milliseconds, silenceMs: milliseconds }).optional(),
});

/** `resource` is the property of the SDK's client that the adapter calls. */
export function clientOptions(resource: string): z.ZodType<ClientOptions<unknown>> {
  return sharedOptions
    .extend({
      baseURL: z.url({ protocol: /^https?$/, error: 'Expected a URL that starts with http:// or https://' }).optional(),
      apiKey: z.string().optional(),
      sdk: z.custom((sdk) => isFields(sdk) && resource in sdk, `Expected an SDK client with .${resource}`).optional(),
    })
    .refine(({ sdk, baseURL, apiKey }) => sdk === undefined || (baseURL ?? apiKey) === undefined, {
      error: 'A ready sdk has its own baseURL and apiKey, so set them there',
    });
}

export function checkOptions(client: string, schema: z.ZodType, options: unknown): void {
  const { error } = schema.safeParse(options);
  if (error) throw new TypeError(`${client}(): ${issuesText(error)}`);
}

/** The given key, or else the first of `variables` that is set. */
export function requireKey(client: string, apiKey: string | undefined, variables: readonly string[]): string {
  const key = (apiKey === undefined ? variables.map((name) => process.env[name]) : [apiKey]).find((value) =>
    value?.trim(),
  );
  if (key) return key.trim();
  throw new InferenceError(
    'permanent',
    `${client}() has no API key. Set ${variables.join(' or ')} in the worker's environment, or pass a non-empty apiKey.`,
  );
}

const OWNED_FIELDS = ['model', 'stream', 'messages', 'input', 'contents'];

/** Merges `model.options` into a request body. Its `tools`, such as the provider's hosted ones, join the loop's. */
export function withModelOptions(body: Fields, { options = {} }: Model): Fields {
  const owned = OWNED_FIELDS.find((field) => field in options);
  if (owned) throw new InferenceError('permanent', `model.options cannot set "${owned}": the adapter does. Remove it.`);
  return merge(body, {
    ...options,
    ...(Array.isArray(options.tools) && { tools: [body.tools ?? [], options.tools].flat() }),
  });
}
