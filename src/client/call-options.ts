import { z } from 'zod';
import { identifier } from '../session/protocol/inputs.js';
import { messageValue } from './write/sending.js';

// The checks on the options of `Session` and its methods. Those on an operator's commands are in write/command-inputs.ts.

const offset = z.int().nonnegative().optional();
const signal = z
  .custom<AbortSignal>((value) => typeof value === 'object' && value !== null && 'aborted' in value)
  .optional();
export const waitOptions = z.strictObject({ signal });
export const sendOptions = z.strictObject({
  signal,
  id: identifier.optional(),
  whenBusy: z.enum(['queue', 'steer', 'reject']).optional(),
  actor: z.string().optional(),
  watch: z.boolean().optional(),
});
export const logOptions = z
  .strictObject({ from: offset, to: offset, last: offset })
  .refine(
    ({ from, to, last }) => last === undefined || (from ?? to) === undefined,
    'give last, or from and to, but not both',
  );
export const watchOptions = z.strictObject({ from: offset, signal });
export const atOptions = z.strictObject({ at: offset });
export const deleteOptions = z.strictObject({ timeoutMs: z.number().nonnegative().optional() });
/** The options that are Temporal's, with its limits. The others are checked as the workflow's input. */
export const temporalOptions = z.strictObject({
  priority: z
    .strictObject({
      priorityKey: z.int().positive().optional(),
      fairnessKey: z
        .string()
        .refine((key) => key.isWellFormed() && Buffer.byteLength(key) <= 64, 'must be text of at most 64 bytes')
        .optional(),
      fairnessWeight: z.number().min(0.001).max(1_000).optional(),
    })
    .optional(),
});
export const startOptions = z.strictObject({ messages: z.array(messageValue).optional() });
export const importText = z
  .string()
  .regex(/\S/, 'there is nothing to import: it is empty, as a failed export leaves it');
