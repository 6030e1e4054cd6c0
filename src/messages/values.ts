export type Json = null | boolean | number | string | readonly Json[] | JsonObject;
export interface JsonObject {
  readonly [key: string]: Json;
}

/** How deeply arguments, results, outputs and state may be nested. */
export const DEEPEST_JSON = 64;

export type Provider =
  { readonly kind: 'openai' | 'anthropic' | 'google' } | { readonly kind: 'custom'; readonly name: string };

/** An image or a file that a log names, and whose bytes are elsewhere. No model client is ever given one. */
export interface AttachmentPart {
  readonly type: 'attachment';
  /** Absent where it follows from the part's place in the log. */
  readonly id?: string;
  /** Empty for an inline image. */
  readonly name: string;
  readonly mimeType: string;
  readonly size: number;
  /** Over HTTP: the path that serves it. */
  readonly url?: string;
  /** The object that holds it, if it is in a file store. */
  readonly file?: { readonly store: string; readonly object: string; readonly digest: string };
  /** Its bytes in base64, if they are at hand. */
  readonly data?: string;
  /** It only points to the attachment that has its `id`, which may have been erased. */
  readonly again?: true;
}

/** An image or a file of a session, as tools and clients get it. */
export interface Attachment {
  readonly id: string;
  readonly name: string;
  readonly mimeType: string;
  /** In bytes. */
  readonly size: number;
  readonly read: () => Promise<Uint8Array>;
  /** Gives the bytes a piece at a time. */
  readonly stream: () => AsyncIterable<Uint8Array>;
}

/** One part of a message. Later releases may add variants. `data` is base64. */
export type Content =
  | { readonly type: 'text'; readonly text: string }
  | { readonly type: 'imageUrl'; readonly url: string }
  | { readonly type: 'inlineImage'; readonly mimeType: string; readonly data: string }
  | { readonly type: 'inlineFile'; readonly mimeType: string; readonly fileName: string; readonly data: string }
  | AttachmentPart;

export interface ToolCall {
  /** Unique within its turn only: some providers number every turn's calls from zero. */
  readonly id: string;
  readonly name: string;
  /** Exactly as the model produced it, so not always valid JSON. */
  readonly arguments: string;
  readonly providerId?: string;
  readonly providerState?: string;
}

export interface AssistantTurn {
  /** Absent when the application wrote the turn. */
  readonly provider?: Provider;
  readonly text: string;
  readonly calls: readonly ToolCall[];
  readonly responseId?: string;
  /** Opaque replay data, such as signed reasoning. */
  readonly providerData?: string;
}

/** Later releases may add variants. */
export type Message =
  | { readonly role: 'system'; readonly text: string }
  | { readonly role: 'user'; readonly text: string }
  | { readonly role: 'user'; readonly parts: readonly Content[] }
  | { readonly role: 'assistant'; readonly turn: AssistantTurn }
  | { readonly role: 'assistant'; readonly parts: readonly Content[] }
  | { readonly role: 'tool'; readonly callId: string; readonly content: string };

/** Input includes cached tokens, and output includes thought tokens. */
export interface Usage {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly totalTokens: number;
  readonly cacheReadTokens?: number;
  readonly cacheWriteTokens?: number;
  readonly thoughtTokens?: number;
  /** In US dollars. It is absent, and never zero, if no price is known. */
  readonly cost?: number;
  /** Set if only some of the tokens have a known price: the number of those that `cost` leaves out. */
  readonly unpricedTokens?: number;
  /** Set if `cost` leaves out charges whose price is not known, such as the fee for a hosted tool: how many. */
  readonly unpricedCharges?: number;
  /** Set if the provider did not count all the tokens: the number of those that are an estimate. */
  readonly estimatedTokens?: number;
}

/** Those of a run's tokens that have a price of their own, by the names that the price table has for them. */
export type SpecialTokens = Readonly<Partial<Record<(typeof SPECIAL_TOKENS)[number], number>>>;

export const SPECIAL_TOKENS = [
  'cache_write_1h_tokens',
  'input_audio_tokens',
  'cache_audio_read_tokens',
  'output_audio_tokens',
  'output_image_tokens',
] as const;

/** One run of a model. A response may take several, as when the provider consults an advisor. */
export interface ModelRun extends Pick<Usage, 'inputTokens' | 'outputTokens' | 'cacheReadTokens' | 'cacheWriteTokens'> {
  /** Default: the model of the response. */
  readonly model?: string;
  readonly special?: SpecialTokens;
}

/** What a response says about its price, beyond its totals. */
export interface Billing {
  /** The service tier or speed that served it, such as `priority`, `flex` or `fast`. */
  readonly tier?: string;
  /** Where inference was confined to, such as `us`. */
  readonly region?: string;
  /** How often each hosted tool with a fee was used. The price table knows `web_searches` and `storage_searches`. */
  readonly uses?: Readonly<Record<string, number>>;
  readonly special?: SpecialTokens;
  /** If given, these are priced in place of the totals. */
  readonly runs?: readonly ModelRun[];
}

/** Usage as a client gives it. A `cost` is what the provider billed. Without one, the worker prices the request. */
export interface ReportedUsage extends Usage {
  readonly billing?: Billing;
}

/** What a model call reports while it runs. Later releases may add variants. */
export type Progress =
  | { readonly type: 'text' | 'refusal' | 'reasoning'; readonly blockId: string; readonly text: string }
  | { readonly type: 'toolArguments'; readonly callId: string; readonly text: string }
  /** Replaces the call's earlier reports. */
  | { readonly type: 'usage'; readonly usage: ReportedUsage }
  | { readonly type: 'extension'; readonly provider: string; readonly event: string };

export function providerName(provider: Provider): string {
  return provider.kind === 'custom' ? provider.name : provider.kind;
}

/** A call with no provider data. */
export function toolCall(id: string, name: string, argumentsJson: string): ToolCall {
  return { id, name, arguments: argumentsJson };
}

export function toolResult(callId: string, content: string): Message {
  return { role: 'tool', callId, content };
}

export const NO_USAGE: Usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };

const USAGE_COUNTS = [
  'inputTokens',
  'outputTokens',
  'totalTokens',
  'cacheReadTokens',
  'cacheWriteTokens',
  'thoughtTokens',
] as const;

/** These say that a usage is not exact, so they are absent when they are zero. */
const USAGE_MARKS = ['unpricedCharges', 'estimatedTokens'] as const;

/** A count that neither side reports stays absent. A `sign` of -1 subtracts. */
export function addUsage(total: Usage, more: Usage | undefined, sign: 1 | -1 = 1): Usage {
  const { unpricedCharges, estimatedTokens, ...unmarked } = total;
  const sum: { -readonly [Key in keyof Usage]: Usage[Key] } = unmarked;
  for (const count of USAGE_COUNTS) {
    if (more?.[count] !== undefined) sum[count] = (sum[count] ?? 0) + sign * more[count];
  }
  for (const mark of USAGE_MARKS) {
    const count = (total[mark] ?? 0) + sign * (more?.[mark] ?? 0);
    if (count > 0) sum[mark] = count;
  }
  if (!more || (total.cost ?? more.cost) === undefined) return sum;
  const { cost, unpricedTokens, ...counts } = sum;
  const unpriced = unpricedIn(total) + sign * unpricedIn(more);
  return {
    ...counts,
    cost: addDollars(total.cost ?? 0, sign * (more.cost ?? 0)),
    ...(unpriced > 0 && { unpricedTokens: unpriced }),
  };
}

/** Marks a figure of this usage, as in `~120`, if some of its tokens are an estimate. */
export function markEstimate(figure: string | number, { estimatedTokens }: Partial<Usage>): string {
  return `${estimatedTokens ? '~' : ''}${figure}`;
}

/** Marks the cost of this usage in the same way, and with a `+` after it if it leaves out something with no known price. */
export function markCost(figure: string, usage: Partial<Usage>): string {
  return markEstimate(figure, usage) + ((usage.unpricedTokens ?? usage.unpricedCharges) ? '+' : '');
}

function unpricedIn({ cost, totalTokens, unpricedTokens = 0 }: Usage): number {
  return cost === undefined ? totalTokens : unpricedTokens;
}

const NANOS = 1e9;

/** Adds whole billionths of a dollar, so that no rounding error builds up. */
export function addDollars(a: number, b: number): number {
  return (Math.round(a * NANOS) + Math.round(b * NANOS)) / NANOS;
}
