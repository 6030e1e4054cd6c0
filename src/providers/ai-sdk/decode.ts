import { z } from 'zod';
import type { DraftCall, StreamEnd, TurnDraft } from '../pipeline/draft.js';
import { unanswerable } from '../pipeline/failure.js';
import { Fault } from '../pipeline/fault.js';
import { isFields, lenient, merge, type Fields } from '../pipeline/json.js';
import { countsOf, usageShape } from './usage.js';

const text = z.string().nullish();

const anyPart = z.looseObject({ type: z.string(), providerMetadata: z.custom<Fields>(isFields).nullish() });
const blockPart = z.object({ id: z.string(), delta: text, toolName: text, providerExecuted: z.boolean().nullish() });
const callPart = z.object({
  toolCallId: z.string(),
  toolName: z.string(),
  input: z.string(),
  providerExecuted: z.boolean().nullish(),
});

const label = lenient(z.string());
const sourcePart = z.object({ url: label, title: label, filename: label });

/** The second form of the reason is that of specification v2. */
const finishPart = z.object({
  finishReason: z.union([
    z
      .object({ unified: z.string(), raw: text })
      .transform(({ unified, raw }) => (unified === 'other' && !raw ? 'unknown' : unified)),
    z.string(),
  ]),
  usage: usageShape,
});

/** A model finishes with `unknown` when its stream ends without a reason. */
const REASONS = new Map<string, StreamEnd['reason']>([
  ['stop', 'finished'],
  ['tool-calls', 'finished'],
  ['length', 'output_limit'],
  ['content-filter', 'content_filter'],
  ['unknown', 'cut'],
  ['interrupted', 'cut'],
]);

const FRAMING = ['stream-start', 'tool-input-end', 'raw'];

interface Block {
  readonly type: 'text' | 'reasoning' | 'tool-call';
  text?: string;
  /** The part's `providerMetadata`, under the name that it has in a request. */
  providerOptions?: Fields;
}

export async function decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<StreamEnd> {
  const blocks: Block[] = [];
  const open = new Map<string, Block>();
  const calls = new Map<string, DraftCall>();
  let responseId: string | null | undefined;
  let responseModel: string | undefined;

  function blockOf(type: Block['type'], id: string, metadata: Fields | null | undefined): Block {
    const block = open.get(`${type} ${id}`) ?? { type };
    if (!blocks.includes(block)) blocks.push(block);
    open.set(`${type} ${id}`, block);
    if (metadata) block.providerOptions = merge(block.providerOptions ?? {}, metadata);
    return block;
  }

  for await (const json of events) {
    const part = anyPart.parse(json);
    if (/^(text|reasoning)-(start|delta|end)$/.test(part.type)) {
      const type = part.type.startsWith('text') ? 'text' : 'reasoning';
      const { id, delta } = blockPart.parse(part);
      const block = blockOf(type, id, part.providerMetadata);
      block.text = (block.text ?? '') + (delta ?? '');
      if (part.type === 'reasoning-start') draft.beginHiddenReasoning();
      draft.write(type, id, delta);
      if (part.type.endsWith('end')) open.delete(`${type} ${id}`);
    } else if (part.type === 'tool-input-start' || part.type === 'tool-input-delta') {
      const { id, delta, toolName, providerExecuted } = blockPart.parse(part);
      if (toolName != null && !providerExecuted) calls.set(id, draft.openCall(id, toolName));
      const call = calls.get(id);
      if (!call) continue;
      blockOf('tool-call', call.id, part.providerMetadata);
      draft.writeArguments(call, delta);
    } else if (part.type === 'tool-call' && !part.providerExecuted) {
      const { toolCallId, toolName, input } = callPart.parse(part);
      const call = calls.get(toolCallId) ?? draft.openCall(toolCallId, toolName);
      calls.delete(toolCallId);
      blockOf('tool-call', call.id, part.providerMetadata);
      if (call.arguments === '') draft.writeArguments(call, input);
      call.arguments = input;
    } else if (part.type === 'source') {
      const { url, title, filename } = sourcePart.parse(part);
      draft.cite({ url, title: title ?? filename });
    } else if (part.type === 'tool-approval-request') {
      throw unanswerable(part.type);
    } else if (part.type === 'response-metadata') {
      responseId = text.parse(part.id);
      responseModel = label.parse(part.modelId);
    } else if (part.type === 'finish') {
      const { finishReason, usage } = finishPart.parse(part);
      draft.count(countsOf(usage, part.providerMetadata));
      if (finishReason === 'error') throw new Fault('The response ended with an error.');
      const isPlain = blocks.every((block) => block.type !== 'reasoning' && !block.providerOptions);
      return {
        reason: REASONS.get(finishReason) ?? 'unknown',
        responseId,
        responseModel,
        blocks: isPlain ? undefined : blocks.map((block) => ({ ...block })),
      };
    } else if (!FRAMING.includes(part.type)) draft.skip(part.type);
  }
  return { reason: 'cut' };
}
