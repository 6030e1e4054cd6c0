import { z } from 'zod';
import type { DraftCall, Ending, TurnDraft } from '../pipeline/draft.js';
import { Fault } from '../pipeline/failure.js';
import type { Fields } from '../pipeline/json.js';
import { DONE } from '../pipeline/sse.js';

const text = z.string().nullish();
const count = z.number().nullish();

const anyEvent = z.looseObject({ type: z.string().default('') });
const outputItem = z.looseObject({ type: z.string() });
const itemEvent = z.object({ output_index: z.number(), item: outputItem });
const deltaEvent = z.object({ output_index: z.number(), summary_index: count, delta: z.string() });
const callItem = z.object({ call_id: text, name: z.string(), arguments: text });
const messageItem = z.object({ content: z.array(z.object({ text, refusal: text })).nullish() });

const finalEvent = z.object({
  response: z.object({
    id: text,
    error: z.unknown().optional(),
    incomplete_details: z.object({ reason: text }).nullish(),
    output: z.array(outputItem).nullish(),
    usage: z
      .object({
        input_tokens: z.number(),
        output_tokens: z.number(),
        input_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
        output_tokens_details: z.object({ reasoning_tokens: count }).nullish(),
      })
      .nullish(),
  }),
});

type OutputItem = z.infer<typeof outputItem>;

interface Slot {
  item: OutputItem;
  done: boolean;
  text: string;
  call?: DraftCall;
}

/** Events that only repeat what others say. */
const FRAMING =
  /^response\.(created|queued|in_progress|(content_part|reasoning_summary_part)\.\w+|\w+\.done)$|^keepalive$/;

export async function decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<Ending> {
  const output = new Output(draft);
  for await (const json of events) {
    if (json === DONE) break;
    const event = anyEvent.parse(json);
    if (event.type === 'error' || event.error) throw new Fault(event);
    switch (event.type) {
      case 'response.output_item.added':
      case 'response.output_item.done': {
        const { output_index, item } = itemEvent.parse(event);
        if (event.type.endsWith('added')) output.open(output_index, item);
        else output.close(output_index, item);
        break;
      }
      case 'response.output_text.delta':
      case 'response.refusal.delta': {
        const { output_index, delta } = deltaEvent.parse(event);
        output.write(output_index, event.type.includes('refusal') ? 'refusal' : 'text', delta);
        break;
      }
      case 'response.function_call_arguments.delta': {
        const { output_index, delta } = deltaEvent.parse(event);
        const call = output.slots.get(output_index)?.call;
        if (call) draft.writeArguments(call, delta);
        break;
      }
      case 'response.reasoning_summary_text.delta':
      case 'response.reasoning_text.delta': {
        const { output_index, summary_index, delta } = deltaEvent.parse(event);
        draft.write('reasoning', `${output_index}.${summary_index ?? 0}`, delta);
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
function end(event: z.infer<typeof anyEvent>, output: Output, draft: TurnDraft): Ending {
  const { id, usage, error, incomplete_details, output: items } = finalEvent.parse(event).response;
  if (usage) {
    draft.count({
      input: usage.input_tokens,
      output: usage.output_tokens,
      cacheRead: usage.input_tokens_details?.cached_tokens,
      cacheWrite: usage.input_tokens_details?.cache_write_tokens,
      thought: usage.output_tokens_details?.reasoning_tokens,
    });
  }
  if (event.type === 'response.failed' || event.type === 'response.cancelled') throw new Fault(error ?? event.type);
  for (const [index, item] of (items ?? []).entries()) {
    const streamed = [...output.slots.values()].some((slot) => slot.done && slot.item.id === item.id);
    if (!streamed && !output.slots.get(index)?.done) output.close(index, item);
  }
  const why = event.type === 'response.completed' ? 'completed' : (incomplete_details?.reason ?? 'max_output_tokens');
  return { reason: REASONS.get(why) ?? 'unknown', responseId: id, blocks: output.blocks() };
}

const REASONS = new Map<string, Ending['reason']>([
  ['completed', 'finished'],
  ['max_output_tokens', 'output_limit'],
  ['content_filter', 'content_filter'],
]);

/** The response's items, by output index. */
class Output {
  readonly slots = new Map<number, Slot>();

  constructor(private readonly draft: TurnDraft) {}

  open(index: number, item: OutputItem): Slot {
    const slot: Slot = { item, done: false, text: '' };
    this.slots.set(index, slot);
    if (item.type === 'function_call') {
      const { call_id, name } = callItem.parse(item);
      slot.call = this.draft.openCall(call_id, name);
    } else if (item.type === 'reasoning') this.draft.beginHiddenReasoning();
    else if (item.type !== 'message') this.draft.skip(item.type);
    return slot;
  }

  write(index: number, type: 'text' | 'refusal', delta: string): void {
    const slot = this.slots.get(index) ?? this.open(index, { type: 'message' });
    slot.text += delta;
    this.draft.write(type, String(index), delta);
  }

  /** The finished item has the whole ciphertext, and whatever text the deltas left out. */
  close(index: number, item: OutputItem): void {
    const slot = Object.assign(this.slots.get(index) ?? this.open(index, item), { item, done: true });
    const rest = (whole: string, sent: string): string => (whole.startsWith(sent) ? whole.slice(sent.length) : '');
    if (slot.call) {
      this.draft.writeArguments(slot.call, rest(callItem.parse(item).arguments ?? '', slot.call.arguments));
    } else if (item.type === 'message') {
      const parts = messageItem.parse(item).content ?? [];
      const whole = parts.map((part) => part.text ?? part.refusal ?? '').join('');
      this.write(index, parts.at(-1)?.refusal ? 'refusal' : 'text', rest(whole, slot.text));
    }
  }

  /** As they are sent back: without item ids, which a server that stores nothing cannot find. */
  blocks(): Fields[] | undefined {
    const blocks = [...this.slots.values()].flatMap(({ item, done, text, call }): Fields[] => {
      const { type, phase, summary, encrypted_content } = item;
      if (call) return [{ type, call_id: call.id, name: call.name }];
      if (type === 'message')
        return text === '' ? [] : [{ type, role: 'assistant', content: text, phase: phase ?? undefined }];
      if (type !== 'reasoning') return done ? [item] : [];
      return done && encrypted_content ? [{ type, summary: summary ?? [], encrypted_content }] : [];
    });
    return blocks.some(({ type, phase }) => phase !== undefined || (type !== 'message' && type !== 'function_call'))
      ? blocks
      : undefined;
  }
}
