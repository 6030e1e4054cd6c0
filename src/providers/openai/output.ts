import { z } from 'zod';
import type { JsonObject } from '../../messages/values.js';
import type { DraftCall, TurnDraft } from '../pipeline/draft.js';
import { isFields, lenient, type Fields } from '../pipeline/json.js';
import { citeAnnotation } from './annotations.js';

const text = z.string().nullish();

export const outputItem = z.looseObject({ type: z.string() });
type OutputItem = z.infer<typeof outputItem>;

const callItem = z.object({ call_id: text, name: z.string(), arguments: text });
const messagePart = z.object({ text, refusal: text, annotations: lenient(z.array(z.custom<JsonObject>(isFields))) });
const messageItem = z.object({ content: z.array(messagePart).nullish() });

/** How an event says which item it is about. llama.cpp and some gateways send no index. */
export interface ItemAddress {
  readonly output_index?: number | null;
  readonly item_id?: unknown;
}

interface Slot {
  readonly index: number;
  item: OutputItem;
  done: boolean;
  text: string;
  /** Where its text begins in the turn's text. */
  offset?: number;
  call?: DraftCall;
}

/** The hosted tools that have a fee. Each is named as in the price table, if it is there. */
const FEES = new Map([
  ['web_search_call', 'web_searches'],
  ['file_search_call', 'storage_searches'],
  ['code_interpreter_call', 'containers'],
  ['shell_call', 'containers'],
  ['image_generation_call', 'images'],
]);

const idsOf = ({ id, call_id }: OutputItem): unknown[] => [id, call_id].filter(Boolean);
const isSameItem = (one: OutputItem, other: OutputItem): boolean =>
  one.type === other.type && idsOf(one).some((id) => idsOf(other).includes(id));

/** Collects the output items of one response, and writes their text and calls to the draft. */
export class OutputItems {
  readonly #slots: Slot[] = [];

  constructor(private readonly draft: TurnDraft) {}

  open({ output_index }: ItemAddress, item: OutputItem): Slot {
    const slot: Slot = { index: output_index ?? this.#slots.length, item, done: false, text: '' };
    this.#slots.push(slot);
    if (item.type === 'function_call') {
      const { call_id, name } = callItem.parse(item);
      slot.call = this.draft.openCall(call_id, name);
    } else if (item.type !== 'message') {
      // The stream may be silent for minutes while the model thinks or a hosted tool runs.
      this.draft.beginHiddenReasoning();
      if (item.type !== 'reasoning') this.draft.skip(item.type);
    }
    return slot;
  }

  /** Finds an item by its index, or else by its id, or else takes the latest open item of its type. */
  find({ output_index, item_id }: ItemAddress, type: string): Slot | undefined {
    const candidates = this.#slots.filter((slot) => slot.item.type === type);
    if (output_index != null) return candidates.findLast(({ index }) => index === output_index);
    const byId = candidates.findLast(({ item }) => idsOf(item).includes(item_id));
    return byId ?? candidates.findLast(({ done }) => !done);
  }

  writeText(address: ItemAddress, type: 'text' | 'refusal', delta: string): void {
    const slot = this.find(address, 'message') ?? this.open(address, { type: 'message', id: address.item_id });
    this.#append(slot, type, delta);
  }

  close({ output_index }: ItemAddress, item: OutputItem): void {
    const byId = this.#slots.findLast((slot) => isSameItem(slot.item, item));
    const slot = (output_index == null ? byId : undefined) ?? this.find({ output_index }, item.type);
    this.#complete(slot ?? this.open({ output_index }, item), item);
  }

  /** The last event lists every item again. Some servers leave items out of the stream, or give them new ids here. */
  closeAll(items: readonly OutputItem[]): void {
    const unmatched = new Set(this.#slots);
    const take = (matches: (slot: Slot) => boolean): Slot | undefined => {
      const slot = [...unmatched].find(matches);
      if (slot) unmatched.delete(slot);
      return slot;
    };
    const byId = items.map((item) => take((slot) => isSameItem(slot.item, item)));
    for (const [index, item] of items.entries()) {
      const slot = byId[index] ?? take((other) => other.item.type === item.type) ?? this.open({}, item);
      if (!slot.done) this.#complete(slot, item);
    }
  }

  /**
   * Returns the type of an item that waits for the client and is not a function call. That is a request, or a call that
   * has an id to answer to, when the response goes on with neither its output nor a message.
   */
  unanswerable(): string | undefined {
    const items = this.#slots.map(({ item }) => item);
    return items.find(({ type, call_id, execution }, index) => {
      if (type.endsWith('_request')) return true;
      if (type === 'function_call' || !type.endsWith('_call') || !call_id || execution === 'server') return false;
      return !items.slice(index + 1).some((later) => later.call_id === call_id || later.type === 'message');
    })?.type;
  }

  /** True if the model's program has finished, and its answer is left for the next response. */
  endsWithProgramOutput(): boolean {
    return this.#slots.findLast(({ item }) => item.type !== 'reasoning')?.item.type === 'program_output';
  }

  /** Counts the uses of hosted tools that have a fee. Opening a page, or looking in it, is no search. */
  uses(): Record<string, number> {
    const uses: Record<string, number> = {};
    for (const { type, action } of this.#slots.map(({ item }) => item)) {
      const fee = FEES.get(type);
      const isBrowsing = isFields(action) && /^(open_page|find)/.test(String(action.type));
      if (fee && !isBrowsing) uses[fee] = (uses[fee] ?? 0) + 1;
    }
    return uses;
  }

  /** Returns the turn's replay data, unless its text and calls say it all. */
  blocks(): Fields[] | undefined {
    const blocks = this.#slots.flatMap(toStored);
    const isPlain = ({ type, phase, namespace, caller }: Fields): boolean =>
      (type === 'message' || type === 'function_call') && (phase ?? namespace ?? caller) === undefined;
    return blocks.every(isPlain) ? undefined : blocks;
  }

  #append(slot: Slot, type: 'text' | 'refusal', delta: string): void {
    slot.offset ??= this.draft.text.length;
    slot.text += delta;
    this.draft.write(type, String(slot.index), delta);
  }

  /** The finished item has the whole ciphertext, the citations, and whatever text the deltas left out. */
  #complete(slot: Slot, item: OutputItem): void {
    const repeated = slot.done;
    slot.item = item;
    slot.done = true;
    const rest = (whole: string, sent: string): string => (whole.startsWith(sent) ? whole.slice(sent.length) : '');
    if (slot.call) {
      this.draft.writeArguments(slot.call, rest(callItem.parse(item).arguments ?? '', slot.call.arguments));
    } else if (item.type === 'message' && !repeated) {
      const parts = messageItem.parse(item).content ?? [];
      const whole = parts.map((part) => part.text ?? part.refusal ?? '').join('');
      this.#append(slot, parts.at(-1)?.refusal ? 'refusal' : 'text', rest(whole, slot.text));
      let offset = slot.offset ?? 0;
      for (const part of parts) {
        for (const annotation of part.annotations ?? []) citeAnnotation(this.draft, annotation, offset);
        offset += (part.text ?? part.refusal ?? '').length;
      }
    }
  }
}

/** Messages, calls and reasoning are stored without their item ids, which a server that stores nothing cannot find. */
function toStored({ item, done, text, call }: Slot): Fields[] {
  const { type, phase, summary, encrypted_content, namespace, caller } = item;
  if (call) {
    const byProgram = isFields(caller) && caller.type !== 'direct';
    return [
      { type, call_id: call.id, name: call.name, namespace: namespace ?? undefined, ...(byProgram && { caller }) },
    ];
  }
  if (type === 'message')
    return text === '' ? [] : [{ type, role: 'assistant', content: text, phase: phase ?? undefined }];
  if (type !== 'reasoning') return done ? [item] : [];
  return done && encrypted_content ? [{ type, summary: summary ?? [], encrypted_content }] : [];
}
