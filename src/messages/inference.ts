import { z } from 'zod';
import type { AssistantTurn, Content, JsonObject, Message, Progress, ReportedUsage } from './values.js';

export const EFFORTS = ['minimal', 'low', 'medium', 'high', 'xhigh', 'max'] as const;
export type Effort = (typeof EFFORTS)[number];

export interface ModelKey {
  readonly provider: string;
  readonly name: string;
}

export interface Sampling {
  /** 0 to 2. */
  readonly temperature?: number;
  /** 0 to 1. */
  readonly topP?: number;
  readonly maxOutputTokens?: number;
  readonly stop?: readonly string[];
}

/** The window of a model that states none. */
export const DEFAULT_CONTEXT_TOKENS = 128_000;

/** US dollars for a million tokens. A cached token with no price of its own costs what an input token does. */
export interface Price {
  readonly input: number;
  readonly output: number;
  readonly cacheRead?: number;
  readonly cacheWrite?: number;
}

/** Describes a model. Credentials and endpoints belong to the client. */
export interface Model extends ModelKey {
  readonly effort?: Effort;
  readonly sampling?: Sampling;
  /** `contextTokens` is the window that compaction keeps under. Default: 128,000. */
  readonly capacity?: { readonly contextTokens?: number };
  /** It is not fingerprinted. Default: the price in the worker's table, if the model is there. */
  readonly price?: Price;
  /** Passed to the provider as given, for what has no neutral name. */
  readonly options?: JsonObject;
}

/** A source that the model gave for its text. A provider fills in only the fields that it has. */
export interface Citation {
  readonly url?: string;
  /** The title of the page, or the name of the document. */
  readonly title?: string;
  /** The words of the source that are cited. */
  readonly quote?: string;
  /** The part of the turn's text that the source supports, as `text.slice(start, end)`. */
  readonly start?: number;
  readonly end?: number;
  /** The provider's own record, such as a page range or a file id. It goes back to a provider that needs it. */
  readonly raw?: JsonObject;
}

const offset = z.int().nonnegative().optional();

export const citationShape: z.ZodType<Citation> = z.object({
  url: z.string().optional(),
  title: z.string().optional(),
  quote: z.string().optional(),
  start: offset,
  end: offset,
  raw: z.record(z.string(), z.json()).optional(),
});

/** A message, with what the session knows about it beyond the message format. */
export interface ContextMessage {
  readonly message: Message;
  /** Of a turn: the model that produced it. Unknown for an imported turn. */
  readonly model?: ModelKey;
  /** Of a turn: the `prefix` that the client returned with it. */
  readonly prefix?: string;
  /** Of a turn: the `citations` that the client returned with it. */
  readonly citations?: readonly Citation[];
  /** Of a turn: the tokens in the context when it ended. Absent if that is unknown, or a compaction has come since. */
  readonly contextTokens?: number;
  /** Of a tool result: the call failed, was not run, or has an unknown outcome. */
  readonly isError?: boolean;
  /** Of a tool result: its images and files. Its text is the message's content. */
  readonly attachments?: readonly Content[];
}

export interface ToolDescription {
  readonly name: string;
  readonly description: string;
  /** JSON Schema with an object at the root. */
  readonly inputSchema: JsonObject;
}

export interface InferenceRequest {
  /** Absent under a harness-managed runtime, where the client chooses. */
  readonly model?: Model;
  readonly system: string;
  /** Every call is followed by exactly one result, in call order. */
  readonly messages: readonly ContextMessage[];
  readonly tools: readonly ToolDescription[];
  /** JSON Schema that the text of a final answer must satisfy. */
  readonly outputSchema?: JsonObject;
  /** The same for every request of one session, so that a provider can route them to one prompt cache. */
  readonly cacheKey?: string;
  /** Set when the request asks for a compaction's summary. It has no tools, so options about tools must be left out. */
  readonly purpose?: 'summary';
}

export interface InferenceOptions {
  /** Aborted on an interrupt. The client must then close its connection and reject. */
  readonly signal: AbortSignal;
  readonly onProgress: (progress: Progress) => void;
}

export const STOPS = ['answer', 'needs_tools', 'paused', 'output_limit', 'refusal', 'content_filter'] as const;

/**
 * Why a turn ended. Only the calls of a `needs_tools` turn are run. A `paused` turn has no calls and is not finished: the
 * provider broke off its own tools' work, and the session calls the model again with no new message.
 */
export type Stop = (typeof STOPS)[number];

export interface InferenceResult {
  /** A refusal's wording is the turn's text. */
  readonly turn: AssistantTurn;
  readonly stop: Stop;
  /** All that the response used, including the work that the provider did on its own side. What is missing is estimated. */
  readonly usage?: ReportedUsage;
  /** No model was run, as when the turn is scripted or cached, so there is no usage to estimate. */
  readonly unmetered?: boolean;
  /** The tokens in the context after this turn. Absent if that is the input plus the output of `usage`. */
  readonly contextTokens?: number;
  readonly citations?: readonly Citation[];
  /** The model that answered, when the request named none. */
  readonly model?: ModelKey;
  /** The name that the response gave its model, such as a dated version, or the one that a router chose. */
  readonly responseModel?: string;
  /** A note of up to 1,024 characters from the client to itself. The session stores it and hands it back with the turn. */
  readonly prefix?: string;
}

/** What one request may hold. An attachment that does not fit is replaced by a note, the oldest first. */
export interface RequestLimits {
  /** Of the whole request, with its attachments in base64. */
  readonly bytes: number;
  readonly images?: number;
  /** Of all its PDFs together. */
  readonly pages?: number;
  /** Of one image, in base64. */
  readonly imageBytes?: number;
  /** Of an image's longer side. `many` gives a lower limit for a request with more attachments than `over`. */
  readonly pixels?: number;
  readonly many?: { readonly over: number; readonly pixels: number };
  /** The MIME types that the model takes, beside text. Default: all. */
  readonly types?: RegExp;
}

/** Makes one model call and never retries it: retries belong to Temporal. */
export interface InferenceClient {
  /** Rejects with an `InferenceError`. Anything else that it throws counts as retryable. */
  infer(request: InferenceRequest, options: InferenceOptions): Promise<InferenceResult>;
  /** Default: those of the provider that the model names, or else 50 MB. */
  limits?(model: Model | undefined): RequestLimits;
}

export type FailureKind = 'retryable' | 'permanent' | 'context_overflow';

export interface InferenceErrorOptions {
  /** The delay that the provider asked for. */
  readonly retryAfterMs?: number;
  /** A permanent failure that the conversation's content may have caused, so that hiding it could help. */
  readonly contentRejected?: boolean;
  /** A permanent failure because the account's quota or credit is spent, so that a fallback model could help. */
  readonly quotaSpent?: boolean;
  /** A permanent failure because the provider has no such model, or no longer, so that a fallback model could help. */
  readonly modelGone?: boolean;
}

/**
 * A failed model call. Its message is stored, so it must hold no credential or endpoint. Tokens that the call used are
 * counted from its progress.
 */
export class InferenceError extends Error {
  override readonly name = 'InferenceError';
  readonly kind: FailureKind;
  readonly retryAfterMs?: number;
  readonly contentRejected: boolean;
  readonly quotaSpent: boolean;
  readonly modelGone: boolean;

  constructor(kind: FailureKind, message: string, options: InferenceErrorOptions = {}) {
    super(message);
    this.kind = kind;
    this.retryAfterMs = options.retryAfterMs;
    this.contentRejected = options.contentRejected ?? false;
    this.quotaSpent = options.quotaSpent ?? false;
    this.modelGone = options.modelGone ?? false;
  }

  /** `instanceof` checks the name, so that it also works in the workflow sandbox and with two installed copies. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return (value as Partial<Error> | null | undefined)?.name === 'InferenceError' && 'kind' in (value as Error);
  }
}

/** Reduces every turn that another model produced to its text and calls. */
export function withoutForeignReplay(messages: readonly ContextMessage[], model: ModelKey): ContextMessage[] {
  return messages.map((item) => {
    const { message, model: author } = item;
    if (!('turn' in message) || !author || (author.provider === model.provider && author.name === model.name)) {
      return item;
    }
    const calls = message.turn.calls.map((call) => ({ id: call.id, name: call.name, arguments: call.arguments }));
    return { message: { role: 'assistant', turn: { text: message.turn.text, calls } }, model: author };
  });
}
