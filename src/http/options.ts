import { z } from 'zod';
import type { SessionClient } from '../client/session-client.js';
import { parseInput } from '../session/errors.js';

/** What a request wants to do. Later releases may add actions, so list the ones that you allow. */
export type Action =
  | 'send'
  | 'read'
  | 'decide'
  | 'answer'
  | 'settle'
  | 'notify'
  | 'cancelWait'
  | 'interrupt'
  | 'resume'
  | 'adopt'
  | 'close'
  | 'start'
  | 'fork'
  | 'list'
  | 'inspect'
  | 'readMemory'
  | 'writeMemory'
  | 'console';

/** What `authorize` returns to let a request through. An empty object allows it with no conditions. */
export interface Grant {
  /** Who acts, for the session's log. */
  readonly actor?: string;
  /** A new session gets this loop and context. A session that has others is refused. */
  readonly loop?: string;
  readonly context?: unknown;
  /** A new session gets these labels. A listing shows only the sessions that have them all, and have `loop` and `context`. */
  readonly labels?: readonly string[];
  /** The scope of memory that the caller may use. `readMemory` and `writeMemory` are refused for any other, and without it. */
  readonly scope?: string;
}

export interface Access {
  readonly action: Action;
  /** Undefined for `list`, `console` and the actions on memory. */
  readonly sessionId?: string;
  /** For `readMemory` and `writeMemory`: the scope that the caller asks for. */
  readonly scope?: string;
  /** For `start`: what the caller asks for. It is used only if `authorize` returns it. */
  readonly requested?: Omit<Grant, 'actor' | 'scope'>;
  /** Set when the console only asks whether to show a control. Nothing is done, and the body is `{}`. */
  readonly dryRun?: true;
}

type Denial = false | null | undefined | '' | 0;

export interface HandlerOptions {
  readonly sessions: SessionClient;
  /** Decides each request, and may read its body. Anything but a plain object is a 403. If it throws, that is a 500. */
  readonly authorize: (request: Request, access: Access) => Grant | Denial | Promise<Grant | Denial>;
  /** The path under which the routes are, such as `/api`. Default: none. */
  readonly basePath?: string;
  /** Other origins whose pages may post, such as `https://app.example.com`. Default: none. */
  readonly origins?: readonly string[];
  /** A larger JSON body is a 413. A file in it counts at its own size, not at that of its base64. Default: 10 MB. */
  readonly maxBodyBytes?: number;
  /**
   * What the chat routes do about the text of a failed attempt, which AI SDK 6 cannot take back. `continue` streams
   * only what the next attempt adds to it. `reset` removes it, and needs AI SDK 7. `hold` streams no text before its
   * turn is stored. Default: `continue`.
   */
  readonly retriedText?: 'continue' | 'reset' | 'hold';
  /** Serves the console at `<basePath>/console`. Default: false. */
  readonly console?: boolean;
  /** Is told the cause of each 500, which the caller is not. Default: `console.error`. */
  readonly onError?: (error: unknown) => void;
}

export type Settings = Required<HandlerOptions>;

const aFunction = <T>(): z.ZodType<T> => z.custom<T>((value) => typeof value === 'function', 'must be a function');

const handlerOptions = z.strictObject({
  sessions: z.custom<SessionClient>(
    (value) => typeof (value as Partial<SessionClient> | undefined)?.session === 'function',
    'must be a SessionClient',
  ),
  authorize: aFunction<Settings['authorize']>(),
  basePath: z
    .string()
    .regex(/^(\/[\w.~@-]+)*\/?$/, 'must be a path such as /api')
    .transform((path) => path.replace(/\/$/, ''))
    .default(''),
  origins: z.array(z.url({ protocol: /^https?$/ }).transform((url) => new URL(url).origin)).default([]),
  maxBodyBytes: z
    .int()
    .positive()
    .default(10 * 1024 * 1024),
  retriedText: z.enum(['continue', 'reset', 'hold']).default('continue'),
  console: z.boolean().default(false),
  onError: aFunction<Settings['onError']>().optional(),
});

export function settingsOf(options: HandlerOptions): Settings {
  const { onError = console.error, ...settings } = parseInput('handler options', handlerOptions, options);
  return { ...settings, onError };
}
