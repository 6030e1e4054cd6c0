import type { Duration } from '@temporalio/common';
import { z } from 'zod';
import { byName, callback, durationMs, label, parseDefinition, titled, toolName } from '../definition/fields.js';
import type { UntypedState } from '../definition/loop/state.js';
import { handlingFields, type ToolHandling } from '../definition/tools/tool.js';
import type { JsonObject } from '../messages/values.js';

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

export type HeaderValues = Readonly<Record<string, string>>;
type HeadersFunction<Context> = (facts: { readonly context: Context }) => HeaderValues | Promise<HeaderValues>;

interface CommonOptions {
  /** Stands for the server in errors, which never show its URL or its command line. */
  readonly name: string;
  /** How long connecting, listing the tools and getting the headers may each take. Default: 15 s. */
  readonly connectTimeout?: Duration;
}

interface StdioOptions extends CommonOptions {
  /** An absolute path, or a name on the `PATH` of `env`. No shell is involved. */
  readonly command: string;
  readonly args?: readonly string[];
  /** The server's whole environment: it inherits nothing, not even `PATH`. */
  readonly env?: Readonly<Record<string, string | undefined>>;
  readonly cwd?: string;
  /** Default: `inherit`, which shows it in the worker's. */
  readonly stderr?: 'inherit' | 'ignore';
}

interface HttpOptions<Context> extends CommonOptions {
  /** A Streamable HTTP endpoint. */
  readonly url: string | URL;
  /**
   * A function gives headers that expire or depend on the session's context. It runs before each call and listing, so
   * it should cache its tokens. Sessions with the same context share a connection.
   */
  readonly headers?: HeaderValues | HeadersFunction<Context>;
}

export type McpServerOptions<Context = unknown> = StdioOptions | HttpOptions<Context>;

/** Tools go by the server's own names here, without the prefix. */
export interface McpToolsOptions<Context = unknown, State = UntypedState> {
  /** Default: every tool that the server lists. */
  readonly allow?: readonly string[];
  /** Put before each name, as written. */
  readonly prefix?: string;
  /** Lets the server's annotations decide `idempotent` and `approval`, where these options do not. Default: false. */
  readonly trustHints?: boolean;
  /** Settings for every tool. */
  readonly defaults?: ToolHandling<JsonObject, Context, State>;
  /** Settings for single tools, which override `defaults`. */
  readonly overrides?: Readonly<Record<string, ToolHandling<JsonObject, Context, State>>>;
}

const commonFields = {
  name: label,
  connectTimeout: durationMs.transform((ms) => Math.min(ms, LONGEST_TIMER_MS)).default(15_000),
};

const stdioFields = z.strictObject({
  ...commonFields,
  command: z.string({ error: 'expected a command to run, or else a url' }).min(1),
  args: z.array(z.string()).default([]),
  env: z.record(z.string(), z.string().optional()).default({}),
  cwd: z.string().optional(),
  stderr: z.enum(['inherit', 'ignore']).default('inherit'),
});

export const headerFields = z.record(
  z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/),
  z.string().regex(/^[\t\x20-\xff]*$/, 'not a valid header value'),
);

const httpFields = z.strictObject({
  ...commonFields,
  url: z.coerce
    .string()
    .pipe(z.url({ protocol: /^https?$/, error: 'expected an http or https URL' }))
    .transform((url) => new URL(url))
    .refine((url) => !url.username && !url.password, 'a user name or a password belongs in headers'),
  headers: z.union([headerFields, callback<HeadersFunction<unknown>>()]).default({}),
});

export type StdioEndpoint = z.output<typeof stdioFields>;
export type HttpEndpoint = z.output<typeof httpFields>;
export type Endpoint = StdioEndpoint | HttpEndpoint;

export function parseEndpoint(options: unknown): Endpoint {
  const isHttp = typeof options === 'object' && options !== null && 'url' in options;
  return parseDefinition<Endpoint>(titled('MCP server', options), isHttp ? httpFields : stdioFields, options);
}

export const selectionFields = z
  .strictObject({
    allow: z.array(z.string()).optional(),
    prefix: toolName.max(32).optional(),
    trustHints: z.boolean().default(false),
    defaults: handlingFields.optional(),
    overrides: byName(z.string(), handlingFields).prefault({}),
  })
  .superRefine(
    ({ allow, overrides }, context) => {
      for (const name of overrides.keys()) {
        if (allow?.includes(name) ?? true) continue;
        context.addIssue({ code: 'custom', path: ['overrides', name], message: 'is not in allow' });
      }
    },
    { when: ({ issues }) => issues.length === 0 },
  );

export type Selection = z.output<typeof selectionFields>;
