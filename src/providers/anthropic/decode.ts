import { z } from 'zod';
import type { DraftCall, Ending, TurnDraft } from '../pipeline/draft.js';
import { Fault } from '../pipeline/failure.js';
import { isFields, parseJson, type Fields } from '../pipeline/json.js';
import { DONE } from '../pipeline/sse.js';

const text = z.string().nullish();
const count = z.number().nullish();

const usage = z.object({
  input_tokens: count,
  output_tokens: count,
  cache_read_input_tokens: count,
  cache_creation_input_tokens: count,
  output_tokens_details: z.object({ thinking_tokens: count }).nullish(),
});
type Usage = z.infer<typeof usage>;

const anyEvent = z.looseObject({ type: z.string().default('') });
const messageStart = z.object({ message: z.object({ id: text, usage: usage.nullish() }) });
const messageDelta = z.object({ delta: z.object({ stop_reason: text }), usage: usage.nullish() });

const blockStart = z.object({
  index: z.number(),
  content_block: z.looseObject({ type: z.string(), id: text, name: text, text, thinking: text, signature: text }),
});

const blockDelta = z.object({
  index: z.number(),
  delta: z.object({ type: z.string(), text, thinking: text, signature: text, partial_json: text }),
});

interface Block {
  readonly start: z.infer<typeof blockStart>['content_block'];
  readonly call?: DraftCall;
  /** Its text, its thinking, or the input of a hosted tool. */
  content: string;
  signature: string;
}

const REASONS = new Map<string, Ending['reason']>([
  ['end_turn', 'finished'],
  ['stop_sequence', 'finished'],
  ['tool_use', 'finished'],
  ['max_tokens', 'output_limit'],
  ['model_context_window_exceeded', 'output_limit'],
  ['refusal', 'content_filter'],
]);

export async function decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<Ending> {
  const blocks = new Map<number, Block>();
  let responseId: string | null | undefined;
  let stop: string | null | undefined;
  let counts: Usage = {};

  for await (const json of events) {
    if (json === DONE) break;
    const event = anyEvent.parse(json);
    if (event.type === 'error' || event.error) throw new Fault(event);
    if (event.type === 'message_stop') break;
    switch (event.type) {
      case 'message_start': {
        const { message } = messageStart.parse(event);
        responseId = message.id;
        if (message.usage) counts = countUsage(counts, message.usage, draft);
        break;
      }
      case 'content_block_start': {
        const { index, content_block } = blockStart.parse(event);
        blocks.set(index, openBlock(index, content_block, draft));
        break;
      }
      case 'content_block_delta': {
        const { index, delta } = blockDelta.parse(event);
        const block = blocks.get(index);
        if (!block) throw new Fault('The stream continued a block that it had not started.');
        addToBlock(index, block, delta, draft);
        break;
      }
      case 'message_delta': {
        const { delta, usage: update } = messageDelta.parse(event);
        stop = delta.stop_reason ?? stop;
        if (update) counts = countUsage(counts, update, draft);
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
  const all = [...blocks.values()];
  for (const { call, start } of all) {
    // Some gateways put a call's whole input in its start event.
    const given = isFields(start.input) && Object.keys(start.input).length > 0;
    if (call?.arguments === '' && given) draft.writeArguments(call, JSON.stringify(start.input));
  }
  const isPlain = all.every(({ start }) => start.type === 'text' || start.type === 'tool_use');
  return { reason: REASONS.get(stop) ?? 'unknown', responseId, blocks: isPlain ? undefined : all.flatMap(toStored) };
}

/** Counts are cumulative, and a later report may revise any of them. `input_tokens` leaves out cached tokens. */
function countUsage(before: Usage, update: Usage, draft: TurnDraft): Usage {
  const counts: Usage = {
    ...before,
    ...Object.fromEntries(Object.entries(update).filter(([, value]) => value != null)),
  };
  const { cache_read_input_tokens: cacheRead, cache_creation_input_tokens: cacheWrite } = counts;
  draft.count({
    input: (counts.input_tokens ?? 0) + (cacheRead ?? 0) + (cacheWrite ?? 0),
    output: counts.output_tokens ?? 0,
    cacheRead,
    cacheWrite,
    thought: counts.output_tokens_details?.thinking_tokens,
  });
  return counts;
}

function openBlock(index: number, start: Block['start'], draft: TurnDraft): Block {
  const call = start.type === 'tool_use' ? draft.openCall(start.id, start.name ?? '') : undefined;
  const block = { start, call, content: '', signature: '' };
  if (start.type === 'thinking' || start.type === 'redacted_thinking') draft.beginHiddenReasoning();
  else if (start.type !== 'text' && !call) draft.skip(start.type);
  addToBlock(index, block, start, draft);
  return block;
}

function addToBlock(index: number, block: Block, delta: z.infer<typeof blockDelta>['delta'], draft: TurnDraft): void {
  block.signature += delta.signature ?? '';
  if (block.call) draft.writeArguments(block.call, delta.partial_json);
  else block.content += delta.text ?? delta.thinking ?? delta.partial_json ?? '';
  if (block.start.type === 'text') draft.write('text', String(index), delta.text);
  if (block.start.type === 'thinking') draft.write('reasoning', String(index), delta.thinking);
}

function toStored({ start, call, content, signature }: Block): Fields[] {
  const { type } = start;
  if (call) return [{ type, id: call.id, name: call.name }];
  if (type === 'text') return content === '' ? [] : [{ type, text: content }];
  if (type === 'thinking') return [{ type, thinking: content, signature }];
  return ['input' in start ? { ...start, input: parseJson(content) ?? start.input } : start];
}
