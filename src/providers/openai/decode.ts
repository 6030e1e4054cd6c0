import { z } from 'zod';
import { billedCost } from '../pipeline/billed.js';
import type { StreamEnd, TurnDraft } from '../pipeline/draft.js';
import { unanswerable } from '../pipeline/failure.js';
import { Fault } from '../pipeline/fault.js';
import { lenient } from '../pipeline/json.js';
import { DONE } from '../pipeline/sse.js';
import { outputItem, OutputItems } from './output.js';

const text = z.string().nullish();
const count = z.number().nullish();

const anyEvent = z.looseObject({ type: z.string().default('') });
const itemEvent = z.object({ output_index: count, item: outputItem });
const deltaEvent = z.object({ output_index: count, item_id: text, summary_index: count, delta: z.string() });

const finalEvent = z.object({
  response: z.object({
    id: text,
    model: lenient(z.string()),
    service_tier: lenient(z.string()),
    tool_usage: lenient(z.object({ web_search: z.object({ num_requests: z.number() }) })),
    error: z.unknown().optional(),
    incomplete_details: z.object({ reason: text }).nullish(),
    output: z.array(outputItem).nullish(),
    usage: z
      .looseObject({
        input_tokens: count,
        output_tokens: count,
        input_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
        output_tokens_details: z.object({ reasoning_tokens: count }).nullish(),
      })
      .nullish(),
  }),
});

/** Events that only repeat what others say. */
const FRAMING =
  /^response\.(created|queued|in_progress|(content_part|reasoning_summary_part)\.\w+|\w+\.done)$|^keepalive$/;

export async function decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<StreamEnd> {
  const output = new OutputItems(draft);
  for await (const json of events) {
    if (json === DONE) break;
    const event = anyEvent.parse(json);
    if (event.type === 'error' || event.error) throw new Fault(event);
    switch (event.type) {
      case 'response.output_item.added':
      case 'response.output_item.done': {
        const { item, ...address } = itemEvent.parse(event);
        if (event.type.endsWith('added')) output.open(address, item);
        else output.close(address, item);
        break;
      }
      case 'response.output_text.delta':
      case 'response.refusal.delta': {
        const { delta, ...address } = deltaEvent.parse(event);
        output.writeText(address, event.type.includes('refusal') ? 'refusal' : 'text', delta);
        break;
      }
      case 'response.function_call_arguments.delta': {
        const { delta, ...address } = deltaEvent.parse(event);
        const call = output.find(address, 'function_call')?.call;
        if (call) draft.writeArguments(call, delta);
        break;
      }
      case 'response.reasoning_summary_text.delta':
      case 'response.reasoning_text.delta': {
        const { summary_index, delta, ...address } = deltaEvent.parse(event);
        const index = address.output_index ?? output.find(address, 'reasoning')?.index ?? 0;
        draft.write('reasoning', `${index}.${summary_index ?? 0}`, delta);
        // The thinking goes on, unseen, between the parts of a summary.
        if (summary_index != null) draft.beginHiddenReasoning();
        break;
      }
      case 'response.completed':
      case 'response.incomplete':
      case 'response.failed':
      case 'response.cancelled':
        return end(event, output, draft);
      default:
        if (!FRAMING.test(event.type)) draft.skip(event.type);
    }
  }
  return { reason: 'cut' };
}

/** A call that the limit cut off gets its `done` events too, so only this last event says whether calls may run. */
function end(event: z.infer<typeof anyEvent>, output: OutputItems, draft: TurnDraft): StreamEnd {
  const { response } = finalEvent.parse(event);
  const { id: responseId, model: responseModel, usage, error, incomplete_details, output: items } = response;
  const hasFailed = event.type === 'response.failed' || event.type === 'response.cancelled';
  if (!hasFailed) output.closeAll(items ?? []);
  if (usage) {
    draft.bill({ tier: response.service_tier, uses: output.uses() });
    draft.count({
      input: usage.input_tokens ?? 0,
      output: usage.output_tokens ?? 0,
      cacheRead: usage.input_tokens_details?.cached_tokens,
      cacheWrite: usage.input_tokens_details?.cache_write_tokens,
      thought: usage.output_tokens_details?.reasoning_tokens,
      cost: billedCost(usage),
      billing: { uses: { web_searches: response.tool_usage?.web_search.num_requests ?? 0 } },
    });
  }
  if (hasFailed) throw new Fault(error ?? event.type);
  const ending = { responseId, responseModel, blocks: output.blocks() };
  if (event.type === 'response.incomplete') {
    return { reason: REASONS.get(incomplete_details?.reason ?? 'max_output_tokens') ?? 'unknown', ...ending };
  }
  const waiting = output.unanswerable();
  if (waiting) throw unanswerable(waiting);
  return { reason: output.endsWithProgramOutput() ? 'paused' : 'finished', ...ending };
}

const REASONS = new Map<string, StreamEnd['reason']>([
  ['max_output_tokens', 'output_limit'],
  ['content_filter', 'content_filter'],
]);
