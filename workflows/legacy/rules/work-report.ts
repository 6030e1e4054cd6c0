import { z } from 'zod';
import type { Json } from '../../../src/messages/values.js';
import { jsonValue } from './inputs.js';

/** What the workflow that runs a wait's workflow or activity tells the session. `id` is the wait's. */
export const workReport = z.object({
  id: z.string(),
  cause: z.enum(['finished', 'failed', 'unknown']),
  value: jsonValue.optional(),
});
export type WorkReport = Omit<z.infer<typeof workReport>, 'value'> & { readonly value?: Json };
