import { z } from 'zod';
import { callback } from '../fields.js';

type Scope<Context> = (facts: { readonly context: Context; readonly sessionId: string }) => string | Promise<string>;

export interface MemoryOptions<Context = unknown> {
  /** Names the memory that a session uses. Sessions of any loop share it if they give the same name. */
  readonly scope: Scope<Context>;
}

export const memoryFields = z.strictObject({ scope: callback<Scope<unknown>>() }).readonly();
