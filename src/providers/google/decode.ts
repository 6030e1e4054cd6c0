import { canonicalJson } from '../../messages/digest.js';
import { z } from 'zod';
import { InferenceError } from '../../messages/inference.js';
import { wellFormedJson } from '../../messages/text.js';
import type { Ending, TurnDraft } from '../pipeline/draft.js';
import { Fault } from '../pipeline/failure.js';
import { DONE } from '../pipeline/sse.js';

const text = z.string().nullish();
const count = z.number().nullish();

const contentPart = z.looseObject({
  text,
  thought: z.boolean().nullish(),
  functionCall: z.looseObject({ id: text, name: z.string(), args: z.unknown().optional() }).nullish(),
  thoughtSignature: text,
});
type Part = z.infer<typeof contentPart>;

const candidate = z.object({
  index: count,
  content: z.object({ parts: z.array(contentPart).nullish() }).nullish(),
  finishReason: text,
});

const chunk = z.object({
  responseId: text,
  error: z.unknown().optional(),
  candidates: z.array(candidate).nullish(),
  promptFeedback: z.object({ blockReason: text }).nullish(),
  usageMetadata: z
    .object({
      promptTokenCount: count,
      candidatesTokenCount: count,
      thoughtsTokenCount: count,
      cachedContentTokenCount: count,
    })
    .nullish(),
});

const FILTERED = /^(IMAGE_)?(SAFETY|RECITATION|PROHIBITED_CONTENT)$|^(BLOCKLIST|SPII|ESCALATION)$/;
const BAD_GENERATION = /^(MALFORMED_\w+|UNEXPECTED_TOOL_CALL|TOO_MANY_TOOL_CALLS|NO_IMAGE|IMAGE_OTHER)$/;
const BAD_REQUEST = /^(MISSING_THOUGHT_SIGNATURE|LANGUAGE|PUP_LIMITED_DISABLED)$/;

export async function decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<Ending> {
  const parts: Part[] = [];
  let responseId: string | null | undefined;
  let finish: string | null | undefined;
  // The stream has no end marker, and content or an error may follow a finish reason.
  for await (const json of events) {
    if (json === DONE) break;
    const { error, candidates, promptFeedback, usageMetadata: usage, responseId: id } = chunk.parse(json);
    if (usage?.promptTokenCount != null) {
      draft.count({
        input: usage.promptTokenCount,
        output: (usage.candidatesTokenCount ?? 0) + (usage.thoughtsTokenCount ?? 0),
        cacheRead: usage.cachedContentTokenCount,
        thought: usage.thoughtsTokenCount,
      });
    }
    if (error) throw new Fault(error);
    responseId = id ?? responseId;
    if (promptFeedback?.blockReason) return { reason: 'content_filter', responseId };
    const first = candidates?.find(({ index }) => !index);
    const added = first?.content?.parts ?? [];
    for (const part of added) addPart(parts, part, draft);
    // More content reopens a response that had finished.
    finish = first?.finishReason ?? (added.some((part) => part.text !== '') ? undefined : finish);
  }
  return { reason: reasonOf(finish), responseId, blocks: parts.every(isPlainText) ? undefined : parts };
}

function reasonOf(finish: string | null | undefined): Ending['reason'] {
  if (!finish) return 'cut';
  if (finish === 'STOP') return 'finished';
  if (finish === 'MAX_TOKENS' || finish === 'CONTINUATION') return 'output_limit';
  if (FILTERED.test(finish)) return 'content_filter';
  if (!BAD_GENERATION.test(finish) && !BAD_REQUEST.test(finish)) return 'unknown';
  throw new InferenceError(BAD_REQUEST.test(finish) ? 'permanent' : 'retryable', `The response ended with ${finish}.`);
}

function isPlainText(part: Part): part is Part & { text: string } {
  return typeof part.text === 'string' && Object.keys(part).every((key) => key === 'text' || key === 'thought');
}

/** A signature must go back on the part that carried it, so only unsigned text is joined. */
function addPart(parts: Part[], part: Part, draft: TurnDraft): void {
  const last = parts.at(-1);
  if (last && isPlainText(last) && isPlainText(part) && last.thought === part.thought) last.text += part.text;
  else parts.push(part);

  if (part.functionCall) {
    const call = draft.openCall(part.functionCall.id, part.functionCall.name);
    if (part.thoughtSignature) call.providerState = part.thoughtSignature;
    draft.writeArguments(call, canonicalJson(wellFormedJson(part.functionCall.args ?? {})));
  } else if (part.text != null) {
    const type = part.thought ? 'reasoning' : 'text';
    draft.write(type, type, part.text);
  } else draft.skip(Object.keys(part).find((key) => key !== 'thoughtSignature') ?? 'thoughtSignature');
}
