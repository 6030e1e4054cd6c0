import { z } from 'zod';
import { jsonBytes } from '../../messages/text.js';
import { parseInput, refuseOver } from '../errors.js';
import { CONTEXT_BYTES } from '../frozen/thresholds.js';
import { identifier, jsonValue, labelList, runtimeChoice, spanIds } from './inputs.js';
import type { RuntimeChoice } from '../state/pin.js';

const startInput = z.strictObject({
  loop: identifier,
  message: z.string().min(1).optional(),
  messages: z.array(z.unknown()).optional(),
  mode: identifier.optional(),
  context: jsonValue.optional(),
  runtime: runtimeChoice.optional(),
  once: z.boolean().optional(),
  labels: labelList.optional(),
  parent: z
    .object({
      session: z.string(),
      loop: z.string(),
      fingerprint: z.string(),
      runtime: z.object(runtimeChoice.shape).optional(),
      root: z.string(),
      depth: z.int(),
      maxDepth: z.int(),
      tokens: z.number().optional(),
      cost: z.number().optional(),
      span: spanIds.optional(),
      workspace: z
        .object({
          snapshot: z.string(),
          store: z.string(),
          first: z.string(),
          owner: z.object({ session: z.string(), nonce: z.string() }),
        })
        .optional(),
    })
    .optional(),
  carried: z.unknown().optional(),
});

/** The input of `loopSession`. `messages` are in the stored JSON of `messageToJson`. */
export interface SessionInput {
  readonly loop: string;
  readonly message?: string;
  readonly messages?: readonly unknown[];
  readonly mode?: string;
  readonly context?: unknown;
  readonly runtime?: RuntimeChoice;
  readonly once?: boolean;
  readonly labels?: readonly string[];
}

export function parseStart(input: unknown): z.infer<typeof startInput> {
  const parsed = parseInput('session input', startInput, input);
  refuseOver(CONTEXT_BYTES, jsonBytes(parsed.context ?? null), 'The context', 'Keep ids in it, and look the rest up.');
  return parsed;
}
