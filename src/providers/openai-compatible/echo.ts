import { z } from 'zod';

export const reasoningDetail = z.looseObject({ type: z.string().nullish(), index: z.number().nullish() });
type ReasoningDetail = z.infer<typeof reasoningDetail>;

/**
 * A turn's one block of replay data: the fields that a server sent and wants back. `reasoning` is not among them, since
 * no server needs it and some refuse it.
 */
export const echo = z.object({
  /** DeepSeek, llama.cpp. */
  reasoning_content: z.string().optional(),
  /** Thinking that came in tags at the start of the content. */
  thinking: z.string().optional(),
  /** OpenRouter. */
  reasoning_details: z.array(reasoningDetail).optional(),
  /** Gemini's thought signatures, on the message and on each call. */
  extra_content: z.unknown().optional(),
  calls_extra_content: z.array(z.unknown()).optional(),
});
export type Echo = z.infer<typeof echo>;

/** Text and summaries arrive in fragments, with the signature last. An encrypted entry arrives whole. */
export function addDetail(details: ReasoningDetail[], fragment: ReasoningDetail): void {
  const last = details.at(-1);
  const continues = last?.type === fragment.type && last?.index === fragment.index && !('data' in fragment);
  if (!last || !continues || (last.signature && fragment.text)) {
    details.push(fragment);
    return;
  }
  for (const [key, value] of Object.entries(fragment)) {
    const sofar = last[key];
    const joins = (key === 'text' || key === 'summary') && typeof sofar === 'string' && typeof value === 'string';
    if (joins) last[key] = sofar + value;
    else if (value) last[key] = value;
  }
}
