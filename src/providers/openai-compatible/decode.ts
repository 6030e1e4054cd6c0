import { z } from 'zod';
import { billedCost } from '../pipeline/billed.js';
import type { DraftCall, StreamEnd, TurnDraft } from '../pipeline/draft.js';
import { unmarkNumbers } from '../pipeline/exact-numbers.js';
import { unanswerable } from '../pipeline/failure.js';
import { Fault } from '../pipeline/fault.js';
import { isFields, lenient, parseJson } from '../pipeline/json.js';
import { DONE } from '../pipeline/sse.js';
import { addDetail, reasoningDetail, type Echo } from './echo.js';
import { annotationList, sourceLists, Sources } from './sources.js';
import { ContentWriter } from './think-tags.js';

const text = z.string().nullish();
const count = z
  .number()
  .transform((given) => Math.max(0, given))
  .nullish();

const usage = z.looseObject({
  prompt_tokens: count,
  completion_tokens: count,
  total_tokens: count,
  prompt_cache_hit_tokens: count,
  prompt_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count, audio_tokens: count }).nullish(),
  completion_tokens_details: z.object({ reasoning_tokens: count, audio_tokens: count }).nullish(),
});

const callFragment = z.object({
  index: count,
  id: text,
  type: text,
  function: z.object({ name: text, arguments: z.unknown().optional() }).nullish(),
  extra_content: z.unknown().optional(),
});

/** Mistral's reasoning models send a list of these as `content`. */
const contentChunk = z.object({ text, thinking: z.array(z.object({ text })).nullish() });

const delta = z.object({
  content: z.union([z.string(), z.array(contentChunk)]).nullish(),
  refusal: text,
  reasoning: text,
  reasoning_content: text,
  reasoning_details: z.array(reasoningDetail).nullish(),
  extra_content: z.unknown().optional(),
  tool_calls: z.array(callFragment).nullish(),
  function_call: z.object({ name: text }).nullish(),
  annotations: annotationList,
  /** Groq's hosted tools. */
  executed_tools: lenient(z.array(z.unknown())),
});

const chunk = sourceLists.extend({
  id: text,
  model: lenient(z.string()),
  service_tier: lenient(z.string()),
  error: z.unknown().optional(),
  choices: z
    .array(
      z.object({
        index: count,
        delta: delta.nullish(),
        message: delta.nullish(),
        finish_reason: text,
        error: z.unknown().optional(),
      }),
    )
    .nullish(),
  usage: usage.nullish(),
  x_groq: z.object({ usage: usage.nullish() }).nullish(),
});

/** Servers have many words for an ordinary end, so any other reason counts as one. */
function reasonOf(finish: string): StreamEnd['reason'] {
  if (/length|limit|max_?\w*tokens?|context_window|truncat/i.test(finish)) return 'output_limit';
  return finish === 'content_filter' ? finish : 'finished';
}
const FAILED = /error|abort|cancel|insufficient_system_resource|malformed/i;

export async function decode(events: AsyncIterable<unknown>, draft: TurnDraft): Promise<StreamEnd> {
  const message = new ChatMessage(draft);
  const sources = new Sources();
  let responseId: string | undefined;
  let responseModel: string | undefined;
  let finish: string | undefined;
  let endedWithUsage = false;
  // An error or the usage may come after the finish reason.
  for await (const json of events) {
    if (json === DONE) {
      // Some gateways never send a finish reason, and some close a cut stream this way. Final usage tells them apart.
      if (endedWithUsage && message.looksWhole()) finish ??= 'stop';
      break;
    }
    const { id, model, service_tier, error, choices, usage: counts, x_groq, ...lists } = chunk.parse(json);
    const choice = choices?.find(({ index }) => !index);
    const reported = counts ?? x_groq?.usage;
    endedWithUsage = Boolean(reported);
    const { annotations, executed_tools } = choice?.delta ?? choice?.message ?? {};
    // A search is not reported, but a page that the answer cites shows that there was one.
    const web_searches = Number(annotations?.some(({ url_citation }) => url_citation) ?? false);
    draft.bill({ tier: service_tier, uses: { web_searches, hosted_tools: executed_tools?.length ?? 0 } });
    if (reported) countUsage(reported, draft);
    if (error ?? choice?.error) throw new Fault(error ?? choice?.error);
    // A server that ignores `stream` sends the whole message at once.
    const addition = choice?.delta ?? (message.started ? undefined : choice?.message);
    if (addition) message.add(addition);
    sources.add(lists, addition?.annotations);
    if (id) responseId = id;
    if (model) responseModel = model;
    if (choice?.finish_reason) finish = choice.finish_reason;
  }
  if (finish === undefined) return { reason: 'cut' };
  if (FAILED.test(finish)) throw new Fault(`The response ended with the reason "${finish}".`);
  const reason = reasonOf(finish);
  const blocks = message.finish(reason);
  sources.citeAll(draft);
  return { reason, responseId, responseModel, blocks };
}

function countUsage(counts: z.infer<typeof usage>, draft: TurnDraft): void {
  const { prompt_tokens, completion_tokens, total_tokens, prompt_tokens_details: details } = counts;
  const cost = billedCost(counts);
  if ((prompt_tokens ?? completion_tokens ?? total_tokens ?? cost) == null) return;
  // Some tokens are in the total alone. They are Mistral's audio, an input that is not given, or else xAI's reasoning.
  const uncounted = Math.max(0, (total_tokens ?? 0) - (prompt_tokens ?? 0) - (completion_tokens ?? 0));
  const input_audio_tokens = details?.audio_tokens ?? 0;
  const output_audio_tokens = counts.completion_tokens_details?.audio_tokens ?? 0;
  const moreInput = prompt_tokens ? Math.min(uncounted, input_audio_tokens) : uncounted;
  const special = { input_audio_tokens, output_audio_tokens, cache_audio_read_tokens: 0 };
  draft.count({
    input: (prompt_tokens ?? 0) + moreInput,
    output: (completion_tokens ?? 0) + uncounted - moreInput,
    cacheRead: details?.cached_tokens ?? counts.prompt_cache_hit_tokens,
    cacheWrite: details?.cache_write_tokens,
    thought: counts.completion_tokens_details?.reasoning_tokens,
    cost,
    billing: { special: input_audio_tokens + output_audio_tokens > 0 ? special : undefined },
  });
}

interface Slot {
  readonly index?: number | null;
  readonly call: DraftCall;
  extraContent?: unknown;
}

/** Collects the deltas of one response, and writes their text and calls to the draft. */
class ChatMessage {
  started = false;
  readonly #echo: Echo = {};
  readonly #slots: Slot[] = [];
  readonly #content: ContentWriter;

  constructor(private readonly draft: TurnDraft) {
    this.#content = new ContentWriter(draft);
  }

  add({
    content,
    refusal,
    reasoning,
    reasoning_content,
    reasoning_details,
    extra_content,
    tool_calls,
    function_call,
  }: z.infer<typeof delta>): void {
    if (function_call?.name) throw unanswerable('function_call');
    this.started ||= Boolean(content?.length) || Boolean(refusal) || Boolean(tool_calls?.length);
    this.draft.write('reasoning', 'reasoning', [reasoning_content, reasoning].find(Boolean));
    for (const part of typeof content === 'string' ? [{ text: content }] : (content ?? [])) {
      for (const thought of part.thinking ?? []) this.draft.write('reasoning', 'reasoning', thought.text);
      this.#content.write(part.text ?? '');
    }
    this.draft.write('refusal', 'refusal', refusal);
    for (const fragment of tool_calls ?? []) this.#addToCall(fragment);

    if (reasoning_content != null)
      this.#echo.reasoning_content = (this.#echo.reasoning_content ?? '') + reasoning_content;
    for (const detail of reasoning_details ?? []) addDetail((this.#echo.reasoning_details ??= []), detail);
    if (extra_content) this.#echo.extra_content = extra_content;
  }

  looksWhole(): boolean {
    return this.started && this.#slots.every(({ call }) => isFields(parseJson(call.arguments)));
  }

  /** Completes the draft, and returns the turn's replay data if it has any. */
  finish(reason: StreamEnd['reason']): Echo[] | undefined {
    this.#content.end(reason === 'finished' && this.#slots.length === 0);
    if (this.#content.thinking) this.#echo.thinking = this.#content.thinking;
    const extras = this.#slots.map((slot) => slot.extraContent);
    const echo = { ...this.#echo, ...(extras.some(Boolean) && { calls_extra_content: extras }) };
    return Object.keys(echo).length > 0 ? [echo] : undefined;
  }

  /**
   * The index may be missing, or 0 for every call. The id may be missing, empty, or new on every fragment. So a name
   * opens a call, unless it repeats what the call at that index already has.
   */
  #addToCall({ index, id, type, function: named, extra_content }: z.infer<typeof callFragment>): void {
    if (type && type !== 'function' && !named) throw unanswerable(`${type} tool call`);
    const name = named?.name ?? '';
    const given = named?.arguments;
    const fragment = isFields(given) ? unmarkNumbers(JSON.stringify(given)) : typeof given === 'string' ? given : '';
    const candidates = this.#slots.filter((slot) => index == null || slot.index === index);
    let slot = candidates.findLast(({ call }) => id && call.providerId === id) ?? candidates.at(-1);
    if (!slot || (name !== '' && opensAnother(slot.call, id, name, fragment))) {
      slot = { index, call: this.draft.openCall(id, name) };
      this.#slots.push(slot);
    }
    slot.call.name ||= name;
    slot.extraContent ??= extra_content;
    this.draft.writeArguments(slot.call, fragment);
  }
}

function opensAnother(call: DraftCall, id: string | null | undefined, name: string, fragment: string): boolean {
  if (call.name === '') return false;
  if (name !== call.name || (id && id !== call.providerId)) return true;
  return fragment.startsWith('{') && isFields(parseJson(call.arguments));
}
