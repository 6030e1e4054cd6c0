import { z } from 'zod';
import type { Billing } from '../../messages/values.js';
import type { Counts } from '../pipeline/draft.js';
import { lenient } from '../pipeline/json.js';

const count = z.number().nullish();
const byModality = lenient(z.array(z.object({ modality: lenient(z.string()), tokenCount: count })));

export const usageMetadata = z.object({
  promptTokenCount: count,
  toolUsePromptTokenCount: count,
  candidatesTokenCount: count,
  thoughtsTokenCount: count,
  cachedContentTokenCount: count,
  promptTokensDetails: byModality,
  cacheTokensDetails: byModality,
  candidatesTokensDetails: byModality,
  // The Gemini API gives the first, and Vertex AI the second.
  serviceTier: lenient(z.string()),
  trafficType: lenient(z.string()),
});
type UsageMetadata = z.infer<typeof usageMetadata>;

export function countsOf(usage: UsageMetadata): Counts {
  const prompt = usage.promptTokenCount ?? 0;
  const output = (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0);
  return {
    // What Google's own tools read is paid for as input, but it is not in the next request.
    input: prompt + (usage.toolUsePromptTokenCount ?? 0),
    output,
    context: prompt + output,
    cacheRead: usage.cachedContentTokenCount,
    thought: usage.thoughtsTokenCount,
    billing: billingOf(usage),
  };
}

export function billingOf(usage: UsageMetadata): Billing {
  const of = (details: z.infer<typeof byModality>, wanted: string): number =>
    details?.find(({ modality }) => modality === wanted)?.tokenCount ?? 0;
  const special = {
    input_audio_tokens: of(usage.promptTokensDetails, 'AUDIO'),
    cache_audio_read_tokens: of(usage.cacheTokensDetails, 'AUDIO'),
    output_audio_tokens: of(usage.candidatesTokensDetails, 'AUDIO'),
    output_image_tokens: of(usage.candidatesTokensDetails, 'IMAGE'),
  };
  const tier = (usage.serviceTier ?? usage.trafficType)?.toLowerCase();
  return {
    tier: tier?.replace(/^(service_tier|traffic_type|on_demand)_/, ''),
    special: Object.values(special).some(Boolean) ? special : undefined,
  };
}
