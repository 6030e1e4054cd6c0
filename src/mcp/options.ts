import type { Duration } from '@temporalio/common';
import { z } from 'zod';
import { byName, durationMs, label, parseDefinition, titled, toolName } from '../definition/fields.js';
import { handlingFields, type ToolHandling } from '../definition/tool.js';
import type { JsonObject } from '../messages/values.js';

interface CommonOptions {
  /** Stands for the server in errors, which never show its URL or its command line. */
  readonly name: string;
  /** For connecting and listing the tools. Default: 15 s. */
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

interface HttpOptions extends CommonOptions {
  /** A Streamable HTTP endpoint. */
  readonly url: string | URL;
  readonly headers?: Readonly<Record<string, string>>;
}

export type McpServerOptions = StdioOptions | HttpOptions;

/** Tools go by the server's own names here, without the prefix. */
export interface McpToolsOptions<Context = unknown> {
  /** Default: every tool that the server lists. */
  readonly allow?: readonly string[];
  /** Put before each name, as written. */
  readonly prefix?: string;
  /** Lets the server's annotations decide `idempotent` and `approval`, where these options do not. Default: false. */
  readonly trustHints?: boolean;
  /** For every tool. */
  readonly defaults?: ToolHandling<JsonObject, Context>;
  /** For single tools, over `defaults`. */
  readonly overrides?: Readonly<Record<string, ToolHandling<JsonObject, Context>>>;
}

const commonFields = { name: label, connectTimeout: durationMs.default(15_000) };

const stdioFields = z.strictObject({
  ...commonFields,
  command: z.string({ error: 'expected a command to run, or else a url' }).min(1),
  args: z.array(z.string()).default([]),
  env: z.record(z.string(), z.string().optional()).default({}),
  cwd: z.string().optional(),
  stderr: z.enum(['inherit', 'ignore']).default('inherit'),
});

const httpFields = z.strictObject({
  ...commonFields,
  url: z.coerce
    .string()
    .pipe(z.url({ protocol: /^https?$/, error: 'expected an http or https URL' }))
    .transform((url) => new URL(url))
    .refine((url) => !url.username && !url.password, 'a user name or a password belongs in headers'),
  headers: z.record(z.string(), z.string().regex(/^[\t\x20-\xff]*$/, 'not a valid header value')).default({}),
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
