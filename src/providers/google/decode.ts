import { z } from 'zod';
import { InferenceError } from '../../messages/inference.js';
import type { Counts, StreamEnd, TurnDraft } from '../pipeline/draft.js';
import { Fault } from '../pipeline/fault.js';
import { lenient } from '../pipeline/json.js';
import { DONE } from '../pipeline/sse.js';
import { Grounding, groundingFields } from './grounding.js';
import { contentPart, ContentParts } from './parts.js';
import { countsOf, usageMetadata } from './usage.js';

const text = z.string().nullish();
const count = z.number().nullish();

const candidate = groundingFields.extend({
  index: count,
  content: z.object({ parts: z.array(contentPart).nullish() }).nullish(),
  finishReason: text,
});

const chunk = z.object({
  responseId: text,
  error: z.unknown().optional(),
  candidates: z.array(candidate).nullish(),
  promptFeedback: z.object({ blockReason: text }).nullish(),
  usageMetadata: usageMetadata.nullish(),
  modelVersion: lenient(z.string()),
});

const FILTERED = /^(IMAGE_)?(SAFETY|RECITATION|PROHIBITED_CONTENT)$|^(BLOCKLIST|SPII|ESCALATION)$/;
const BAD_GENERATION = /^(MALFORMED_\w+|UNEXPECTED_TOOL_CALL|TOO_MANY_TOOL_CALLS|NO_IMAGE|IMAGE_OTHER)$/;
const BAD_REQUEST = /^(MISSING_THOUGHT_SIGNATURE|LANGUAGE|PUP_LIMITED_DISABLED)$/;

export async function decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<StreamEnd> {
  const parts = new ContentParts(draft);
  const grounding = new Grounding();
  let responseId: string | null | undefined;
  let responseModel: string | undefined;
  let counts: Counts | undefined;
  let finish: string | null | undefined;
  // The stream has no end marker, and content or an error may follow a finish reason.
  for await (const json of events) {
    if (json === DONE) break;
    const { error, candidates, promptFeedback, usageMetadata: usage, responseId: id, modelVersion } = chunk.parse(json);
    const first = candidates?.find(({ index }) => !index);
    if (first) grounding.add(first);
    const added = first?.content?.parts ?? [];
    for (const part of added) parts.add(part);
    draft.bill({ uses: grounding.uses() });
    if (usage && (usage.promptTokenCount ?? usage.candidatesTokenCount) != null) counts = countsOf(usage);
    if (counts && (usage ?? first?.groundingMetadata)) draft.count(counts);
    if (error) throw new Fault(error);
    responseId = id ?? responseId;
    responseModel = modelVersion ?? responseModel;
    if (promptFeedback?.blockReason) return { reason: 'content_filter', responseId, responseModel };
    // More content reopens a response that had finished.
    finish = first?.finishReason ?? (added.some((part) => part.text !== '') ? undefined : finish);
  }
  const reason = reasonOf(finish);
  if (parts.isMidArgument && (reason === 'finished' || reason === 'unknown')) return { reason: 'cut' };
  grounding.citeAll(draft);
  return { reason, responseId, responseModel, blocks: parts.finish() };
}

function reasonOf(finish: string | null | undefined): StreamEnd['reason'] {
  if (!finish) return 'cut';
  if (finish === 'STOP') return 'finished';
  if (finish === 'MAX_TOKENS' || finish === 'CONTINUATION') return 'output_limit';
  if (FILTERED.test(finish)) return 'content_filter';
  if (!BAD_GENERATION.test(finish) && !BAD_REQUEST.test(finish)) return 'unknown';
  throw new InferenceError(BAD_REQUEST.test(finish) ? 'permanent' : 'retryable', `The response ended with ${finish}.`);
}
