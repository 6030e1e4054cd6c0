import { InferenceError, type Citation, type InferenceResult, type Stop } from '../../messages/inference.js';
import { head, safeText } from '../../messages/text.js';
import {
  providerName,
  type Billing,
  type Progress,
  type Provider,
  type ReportedUsage,
  type ToolCall,
} from '../../messages/values.js';
import { isFields, parseJson, type Fields } from './json.js';
import { writeBlocks } from './replay.js';
import type { CallClock } from './time-limits.js';

/** How a response ended, as a decoder reports it. */
export interface StreamEnd {
  /** `cut`: the provider never said that it had finished. `unknown`: it gave a reason that we do not know. */
  readonly reason: 'finished' | 'paused' | 'output_limit' | 'content_filter' | 'unknown' | 'cut';
  readonly responseId?: string | null;
  readonly responseModel?: string;
  /** Replay data. Leave it out when the turn's text and calls say it all, or they would be stored twice. */
  readonly blocks?: readonly Fields[];
  /** The container that the next request must name. */
  readonly container?: string;
}

export interface DraftCall {
  readonly id: string;
  readonly providerId?: string;
  name: string;
  arguments: string;
  providerState?: string;
}

/** The tokens that a response used in all. */
export interface Counts {
  readonly input: number;
  readonly output: number;
  readonly cacheRead?: number | null;
  readonly cacheWrite?: number | null;
  readonly thought?: number | null;
  /** The size of the context after the response, if that may differ from `input` plus `output`. */
  readonly context?: number;
  /** What the provider says that it billed, in US dollars. */
  readonly cost?: number;
  readonly billing?: Billing;
}

/** Some servers quote a whole page with each citation. */
const QUOTE_BYTES = 2_000;

type Prose = Extract<Progress, { blockId: string }>;

/** The turn that a stream is building. All output goes through it, so progress and the result cannot disagree. */
export class TurnDraft {
  readonly #calls: DraftCall[] = [];
  readonly #citations: Citation[] = [];
  #text = '';
  #refused = false;
  #usage?: ReportedUsage;
  #billing: Billing = {};
  #contextTokens?: number;
  /** Half of a surrogate pair that ended a delta. It is held for the other half, so that every delta is valid text. */
  #held?: Prose;

  constructor(
    private readonly provider: Provider,
    private readonly clock: CallClock,
    private readonly onProgress: (progress: Progress) => void,
  ) {}

  get text(): string {
    return this.#text;
  }

  write(type: Prose['type'], blockId: string, delta: string | null | undefined): void {
    if (!delta) return;
    if (type !== 'reasoning') this.#text += delta;
    if (type === 'refusal') this.#refused = true;
    if (this.#held?.type !== type) this.#releaseHeld();
    const text = (this.#held?.text ?? '') + delta;
    const whole = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.slice(0, -1) : text;
    this.#held = whole === text ? undefined : { type, blockId, text: text.slice(-1) };
    if (whole !== '') this.#report({ type, blockId, text: whole });
    this.clock.onOutput();
  }

  /** A call with no id, or with one that this turn has used, is named after its position. */
  openCall(providerId: string | null | undefined, name: string): DraftCall {
    let id = providerId ?? '';
    for (let n = this.#calls.length; id === '' || this.#calls.some((call) => call.id === id); n++) id = `call_${n}`;
    const call = { id, name, arguments: '', ...(providerId ? { providerId } : {}) };
    this.#calls.push(call);
    this.clock.onOutput();
    return call;
  }

  writeArguments(call: DraftCall, delta: string | null | undefined): void {
    if (!delta) return;
    call.arguments += delta;
    this.#report({ type: 'toolArguments', callId: call.id, text: delta });
  }

  /** A span that is empty or lies outside the text so far is left out, and the source is kept. */
  cite({ url, title, quote, start = 0, end = 0, raw }: Citation): void {
    const isSpan =
      Number.isInteger(start) && Number.isInteger(end) && 0 <= start && start < end && end <= this.#text.length;
    this.#citations.push({
      ...(url && { url }),
      ...(title && { title }),
      ...(quote && { quote: head(quote, QUOTE_BYTES) }),
      ...(isSpan && { start, end }),
      ...(raw && { raw }),
    });
  }

  beginHiddenReasoning(): void {
    this.clock.onHiddenReasoning();
  }

  /** Notes facts about the price, which go with the next `count`. One that is undefined or empty changes nothing. */
  bill({ tier, region, uses = {}, special, runs }: Billing = {}): void {
    const used = Object.entries(uses).filter(([, count]) => count > 0);
    this.#billing = {
      ...this.#billing,
      ...(tier && { tier: safeText(tier, 256) }),
      ...(region && { region: safeText(region, 256) }),
      ...(used.length > 0 && { uses: { ...this.#billing.uses, ...Object.fromEntries(used) } }),
      ...(special && { special }),
      ...(runs && { runs }),
    };
  }

  count({ cacheRead, cacheWrite, thought, context, cost = this.#usage?.cost, billing, ...counts }: Counts): void {
    this.bill(billing);
    // Some servers write -1 for a count that they lack, and some end with a report of zeros.
    const input = counts.input > 0 ? counts.input : (this.#usage?.inputTokens ?? 0);
    const output = counts.output > 0 ? counts.output : (this.#usage?.outputTokens ?? 0);
    this.#contextTokens = counts.input > 0 && context !== input + output ? context : undefined;
    this.#usage = {
      inputTokens: input,
      outputTokens: output,
      totalTokens: input + output,
      ...(cacheRead != null && cacheRead >= 0 && { cacheReadTokens: cacheRead }),
      ...(cacheWrite != null && cacheWrite >= 0 && { cacheWriteTokens: cacheWrite }),
      ...(thought != null && thought >= 0 && { thoughtTokens: thought }),
      ...(cost !== undefined && { cost }),
      ...(Object.keys(this.#billing).length > 0 && { billing: this.#billing }),
    };
    this.#report({ type: 'usage', usage: this.#usage });
  }

  /** Reports an event or a block that has no neutral meaning. */
  skip(event: string): void {
    this.#report({ type: 'extension', provider: providerName(this.provider), event: safeText(event, 200) });
  }

  finish({ reason, responseId, responseModel, blocks }: StreamEnd): InferenceResult {
    if (reason === 'cut') throw new InferenceError('retryable', "The provider's stream ended before its response did.");
    this.#releaseHeld();
    const stop = this.#stop(reason);
    const calls = this.#calls.map((call): ToolCall =>
      call.arguments.trim() === '' && stop === 'needs_tools' ? { ...call, arguments: '{}' } : call,
    );
    const turn = {
      provider: this.provider,
      text: this.#text,
      calls,
      ...(responseId ? { responseId } : {}),
      ...(blocks && { providerData: writeBlocks(blocks) }),
    };
    return {
      turn,
      stop,
      ...(responseModel && { responseModel: safeText(responseModel, 256) }),
      ...(this.#usage && { usage: this.#usage }),
      ...(this.#contextTokens !== undefined && { contextTokens: this.#contextTokens }),
      ...(this.#citations.length > 0 && { citations: this.#citations }),
    };
  }

  /** The calls decide whether tools are wanted, because servers say "stop" after calls and invent new reasons. */
  #stop(reason: Exclude<StreamEnd['reason'], 'cut'>): Stop {
    if (reason === 'output_limit' || reason === 'content_filter') return reason;
    if (this.#refused) return 'refusal';
    if (reason === 'paused') return this.#calls.length > 0 ? 'needs_tools' : 'paused';
    if (reason === 'finished') return this.#calls.length > 0 ? 'needs_tools' : 'answer';
    const whole = this.#calls.length > 0 && this.#calls.every((call) => isFields(parseJson(call.arguments)));
    return whole ? 'needs_tools' : 'output_limit';
  }

  #releaseHeld(): void {
    if (this.#held) this.#report(this.#held);
    this.#held = undefined;
  }

  #report(progress: Progress): void {
    this.clock.signal.throwIfAborted();
    this.onProgress(progress);
  }
}
