import { z } from 'zod';
import type { StreamEnd, TurnDraft } from '../pipeline/draft.js';
import { Fault } from '../pipeline/fault.js';
import { lenient } from '../pipeline/json.js';
import { DONE } from '../pipeline/sse.js';
import { blockDelta, blockStart, ContentBlocks } from './blocks.js';
import { UsageMeter, usageReport } from './usage.js';

const text = z.string().nullish();

const anyEvent = z.looseObject({ type: z.string().default('') });
const messageState = z.object({ stop_reason: text, container: lenient(z.object({ id: z.string() })) });
const messageStart = z.object({
  message: messageState.extend({
    id: text,
    model: lenient(z.string()),
    content: lenient(z.array(blockStart)),
    usage: usageReport.nullish(),
  }),
});
const messageDelta = z.object({ delta: messageState, usage: usageReport.nullish() });
const startEvent = z.object({ index: z.number(), content_block: blockStart });
const deltaEvent = z.object({ index: z.number(), delta: blockDelta });

const REASONS = new Map<string, StreamEnd['reason']>([
  ['end_turn', 'finished'],
  ['stop_sequence', 'finished'],
  ['tool_use', 'finished'],
  ['pause_turn', 'paused'],
  ['compaction', 'paused'],
  ['max_tokens', 'output_limit'],
  ['model_context_window_exceeded', 'output_limit'],
  ['refusal', 'content_filter'],
]);

export async function decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<StreamEnd> {
  const blocks = new ContentBlocks(draft);
  const meter = new UsageMeter();
  let responseId: string | null | undefined;
  let responseModel: string | undefined;
  let stop: string | null | undefined;
  let container: string | undefined;

  function update(state: z.infer<typeof messageState>, usage: z.infer<typeof messageDelta>['usage']): void {
    stop = state.stop_reason ?? stop;
    container = state.container?.id ?? container;
    if (usage) draft.count(meter.add(usage, blocks.hostedTokens));
  }

  for await (const json of events) {
    if (json === DONE) break;
    const event = anyEvent.parse(json);
    if (event.type === 'error' || event.error) throw new Fault(event);
    if (event.type === 'message_stop') break;
    switch (event.type) {
      case 'message_start': {
        const { message } = messageStart.parse(event);
        responseId = message.id;
        responseModel = message.model;
        // When the model's code makes its next call, the whole response is in this event. These blocks have no index
        // of their own, so they get negative ones, which no later event can use.
        for (const [index, block] of (message.content ?? []).entries()) blocks.open(-1 - index, block);
        update(message, message.usage);
        break;
      }
      case 'content_block_start': {
        const { index, content_block } = startEvent.parse(event);
        blocks.open(index, content_block);
        break;
      }
      case 'content_block_delta': {
        const { index, delta } = deltaEvent.parse(event);
        blocks.add(index, delta);
        break;
      }
      case 'message_delta': {
        const { delta, usage } = messageDelta.parse(event);
        update(delta, usage);
        break;
      }
      case 'content_block_stop':
      case 'ping':
        break;
      default:
        draft.skip(event.type);
    }
  }

  if (!stop) return { reason: 'cut' };
  if (stop === 'schema_enforcement_failed') throw new Fault('The response could not be held to its schema.');
  return { reason: REASONS.get(stop) ?? 'unknown', responseId, responseModel, blocks: blocks.finish(), container };
}
