import { z } from 'zod';
import { EFFORTS, type Model } from '../../messages/inference.js';
import { label, quoted } from '../fields.js';
import { frozenJson } from '../frozen-json.js';

export const effort = z.enum(EFFORTS);

export const capacity = z.strictObject({ contextTokens: z.int().positive().optional() });

const sampling = z.strictObject({
  temperature: z.number().min(0).max(2).optional(),
  topP: z.number().min(0).max(1).optional(),
  maxOutputTokens: z.int().positive().optional(),
  stop: z.array(z.string().min(1)).optional(),
});

const dollars = z.number().nonnegative();
const price = z.strictObject({
  input: dollars,
  output: dollars,
  cacheRead: dollars.optional(),
  cacheWrite: dollars.optional(),
});

function homeOf(key: string): string {
  if (Object.hasOwn(sampling.shape, key)) return 'belongs in sampling';
  if (Object.hasOwn(capacity.shape, key)) return 'belongs in capacity';
  if (/key|token$|secret|auth|header|url|endpoint|host/i.test(key)) {
    return 'belongs to the client, which owns credentials and endpoints';
  }
  return 'is not one of provider, name, effort, sampling, capacity and price: what only one provider knows belongs in options';
}

export const modelDescriptor: z.ZodType<Model> = z
  .strictObject(
    {
      provider: label,
      name: label,
      effort: effort.optional(),
      sampling: sampling.optional(),
      capacity: capacity.optional(),
      price: price.optional(),
      options: z.record(z.string(), z.json()).optional(),
    },
    {
      error: (issue) =>
        issue.code === 'unrecognized_keys'
          ? issue.keys.map((key) => `${quoted([key])} ${homeOf(key)}`).join(', and ')
          : 'expected a model, as { provider, name }',
    },
  )
  .transform(frozenJson);
