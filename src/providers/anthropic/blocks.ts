import { z } from 'zod';
import type { JsonObject } from '../../messages/values.js';
import type { DraftCall, TurnDraft } from '../pipeline/draft.js';
import { unmarkNumbers } from '../pipeline/exact-numbers.js';
import { Fault } from '../pipeline/fault.js';
import { isFields, lenient, parseJson, type Fields } from '../pipeline/json.js';
import { estimateTokens } from '../pipeline/request-facts.js';

const text = z.string().nullish();
const record = z.custom<JsonObject>(isFields);
const pieces = z.looseObject({ type: z.string(), text, thinking: text, signature: text });

export const blockStart = pieces.extend({ id: text, name: text, citations: lenient(z.array(record)) });
export const blockDelta = pieces.extend({ partial_json: text, citation: lenient(record) });
type BlockStart = z.infer<typeof blockStart>;
type BlockDelta = z.infer<typeof blockDelta>;

const label = lenient(z.string());
const citedSource = z.object({ url: label, source: label, title: label, document_title: label, cited_text: label });

interface Block {
  /** The block as its start event gave it. A compaction's deltas fill it in. */
  readonly start: BlockStart;
  readonly call?: DraftCall;
  /** Where its text begins in the turn's text. */
  readonly offset: number;
  readonly citations: JsonObject[];
  /** Its text, its thinking, or the input of a hosted tool. */
  content: string;
  signature: string;
}

/** Collects the content blocks of one response, and writes their text and calls to the draft. */
export class ContentBlocks {
  readonly #blocks = new Map<number, Block>();
  /** An estimate of the tokens in the results of the provider's own tools. */
  hostedTokens = 0;

  constructor(private readonly draft: TurnDraft) {}

  open(index: number, start: BlockStart): void {
    const { draft } = this;
    const call = start.type === 'tool_use' ? draft.openCall(start.id, start.name ?? '') : undefined;
    const citations = [...(start.citations ?? [])];
    this.#blocks.set(index, { start, call, offset: draft.text.length, citations, content: '', signature: '' });
    if (start.type !== 'text' && !call) {
      // The stream may be silent for minutes while the model thinks, a hosted tool runs or a summary is written.
      draft.beginHiddenReasoning();
      if (!start.type.endsWith('thinking')) draft.skip(start.type);
    }
    // A container is billed by the hour, and no response says for how long.
    if (start.type === 'server_tool_use' && start.name?.endsWith('code_execution'))
      draft.bill({ uses: { containers: 1 } });
    if ('tool_use_id' in start) this.hostedTokens += estimateTokens(JSON.stringify(start));
    this.add(index, { type: start.type, text: start.text, thinking: start.thinking, signature: start.signature });
  }

  add(index: number, delta: BlockDelta): void {
    const block = this.#blocks.get(index);
    if (!block) throw new Fault('The stream continued a block that it had not started.');
    if (delta.type === 'compaction_delta') addToCompaction(block.start, delta);
    if (delta.citation) block.citations.push(delta.citation);
    block.signature += delta.signature ?? '';
    if (block.call) this.draft.writeArguments(block.call, delta.partial_json);
    else block.content += delta.text ?? delta.thinking ?? delta.partial_json ?? '';
    if (block.start.type === 'text') this.draft.write('text', String(index), delta.text);
    if (block.start.type === 'thinking') this.draft.write('reasoning', String(index), delta.thinking);
  }

  /** Completes the draft, and returns the turn's replay data unless its text and calls say it all. */
  finish(): Fields[] | undefined {
    const blocks = [...this.#blocks.values()];
    for (const { call, start, citations, offset, content } of blocks) {
      // A call from the model's code has its whole input in its start event, and some gateways do the same.
      const given = isFields(start.input) && Object.keys(start.input).length > 0;
      if (call?.arguments === '' && given) this.draft.writeArguments(call, unmarkNumbers(JSON.stringify(start.input)));
      for (const raw of citations) {
        const { url, source, title, document_title, cited_text } = citedSource.parse(raw);
        const span = { start: offset, end: offset + content.length };
        this.draft.cite({ url: url ?? source, title: title ?? document_title, quote: cited_text, ...span, raw });
      }
    }
    return blocks.every(isPlain) ? undefined : blocks.flatMap(toStored);
  }
}

function addToCompaction(start: BlockStart, { content, encrypted_content }: BlockDelta): void {
  if (typeof content === 'string') start.content = (typeof start.content === 'string' ? start.content : '') + content;
  if (encrypted_content != null) start.encrypted_content = encrypted_content;
}

/** The fields of a call that must go back with it. `caller` names the code that made the call, if the model did not. */
function callLinks({ caller, toolset_name }: BlockStart): Fields {
  return {
    ...(isFields(caller) && caller.type !== 'direct' && { caller }),
    ...(toolset_name != null && { toolset_name }),
  };
}

/** A text block with citations is not plain, because they go back on a block with the same bounds. */
function isPlain({ start, call, citations }: Block): boolean {
  return call ? Object.keys(callLinks(start)).length === 0 : start.type === 'text' && citations.length === 0;
}

function toStored({ start, call, content, signature }: Block): Fields[] {
  const { type } = start;
  if (call) return [{ type, id: call.id, name: call.name, ...callLinks(start) }];
  if (type === 'text') return content === '' ? [] : [{ type, text: content }];
  if (type === 'thinking') return [{ type, thinking: content, signature }];
  return [
    {
      ...start,
      ...('input' in start && { input: parseJson(content) ?? start.input }),
      ...(signature && { signature }),
    },
  ];
}
