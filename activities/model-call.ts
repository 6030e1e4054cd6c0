import { Context } from '@temporalio/activity';
import { z } from 'zod';
import {
  InferenceError,
  type InferenceClient,
  type InferenceRequest,
  type InferenceResult,
} from '../src/messages/inference.js';
import { addUsage, NO_USAGE, type Progress, type Usage } from '../src/messages/values.js';
import { errorText, issuesText } from '../src/messages/text.js';
import { LongloopError } from '../src/session/errors.js';
import type { Aborted, Drifted, Failed } from '../src/session/outcomes.js';
import { ProgressWindow, type Heartbeat } from '../src/session/progress.js';
import { failureOf, HEARTBEAT_MS, retryableFailure, unlessCancelled } from './attempt.js';
import { drifted } from './host.js';

const LONGEST_PROVIDER_DELAY_MS = 300_000;
const ABORT_GRACE_MS = 250;

const count = z.number().nonnegative();
const usageShape = z.object({
  inputTokens: count,
  outputTokens: count,
  totalTokens: count,
  cacheReadTokens: count.optional(),
  cacheWriteTokens: count.optional(),
  thoughtTokens: count.optional(),
});
const optionalText = z.string().optional();
const resultShape = z.object({
  turn: z.object({
    provider: z
      .union([
        z.object({ kind: z.enum(['openai', 'anthropic', 'google']) }),
        z.object({ kind: z.literal('custom'), name: z.string() }),
      ])
      .optional(),
    text: z.string(),
    calls: z.array(
      z.object({
        id: z.string(),
        name: z.string(),
        arguments: z.string(),
        providerId: optionalText,
        providerState: optionalText,
      }),
    ),
    responseId: optionalText,
    providerData: optionalText,
  }),
  stop: z.enum(['answer', 'needs_tools', 'output_limit', 'refusal', 'content_filter']),
  usage: usageShape.optional(),
  model: z.object({ provider: z.string().max(256), name: z.string().max(256) }).optional(),
  prefix: z.string().max(1_024).optional(),
});

/** One attempt of an activity that calls a model. It heartbeats progress, and counts tokens across attempts. */
export class ModelCall {
  readonly #context = Context.current();
  readonly #window = new ProgressWindow();
  readonly #paceMs: number;
  #spent: Usage | undefined;
  /** What the request in flight has reported. */
  #reported: Usage | undefined;
  #unsent = false;
  #sentAt = Date.now();

  private constructor(paceMs: number) {
    this.#paceMs = paceMs;
    this.#spent = (this.#context.info.heartbeatDetails as Heartbeat | undefined)?.spent;
  }

  /** Runs `work`, and turns what it throws into an outcome or into a failure that Temporal retries. */
  static async run<T>(paceMs: number, work: (call: ModelCall) => Promise<T>): Promise<T | Failed | Aborted> {
    const call = new ModelCall(paceMs);
    const timer = setInterval(
      () => {
        if (call.#unsent || Date.now() - call.#sentAt >= HEARTBEAT_MS / 2) call.#heartbeat();
      },
      Math.min(paceMs, HEARTBEAT_MS),
    );
    const aborted = (): Aborted => ({ kind: 'aborted', spent: call.spent });
    try {
      return await unlessCancelled<T | Aborted>(work(call), ABORT_GRACE_MS, aborted);
    } catch (error) {
      if (call.#context.cancellationSignal.aborted) return aborted();
      if (isFinal(error)) return call.failed(error);
      call.#heartbeat();
      const asked = error instanceof InferenceError ? error.retryAfterMs : undefined;
      const delay =
        asked !== undefined && asked > 0 ? Math.min(Math.ceil(asked), LONGEST_PROVIDER_DELAY_MS) : undefined;
      const code = error instanceof InferenceError ? 'provider_unavailable' : 'internal';
      throw retryableFailure({ error: failureOf(error, code), spent: call.spent }, delay);
    } finally {
      clearInterval(timer);
    }
  }

  /** Tokens that earlier attempts and failed or discarded requests used. */
  get spent(): Usage | undefined {
    return this.#reported ? addUsage(this.#spent ?? NO_USAGE, this.#reported) : this.#spent;
  }

  spend(usage: Usage | undefined): void {
    if (usage) this.#spent = addUsage(this.#spent ?? NO_USAGE, usage);
  }

  /** The usage of a result is the caller's to account for. Only the progress of a `shown` request reaches watchers. */
  async request(client: InferenceClient, request: InferenceRequest, shown: boolean): Promise<InferenceResult> {
    const signal = this.#context.cancellationSignal;
    const onProgress = (progress: Progress): void => {
      if (progress.type === 'usage') this.#reported = usageShape.safeParse(progress.usage).data;
      if (shown) this.#window.add(progress);
      this.#unsent = true;
    };
    try {
      signal.throwIfAborted();
      const parsed = resultShape.safeParse(await client.infer(request, { signal, onProgress }));
      if (!parsed.success) {
        throw new InferenceError(
          'permanent',
          `The inference client gave an invalid result: ${issuesText(parsed.error)}`,
        );
      }
      return { ...parsed.data, usage: parsed.data.usage ?? this.#reported };
    } catch (error) {
      this.spend(this.#reported);
      throw error instanceof InferenceError ? error : new InferenceError('retryable', errorText(error));
    } finally {
      this.#reported = undefined;
    }
  }

  drifted(): Drifted {
    return { ...drifted(), spent: this.spent };
  }

  failed(error: unknown): Failed {
    const overflow = error instanceof InferenceError && error.kind === 'context_overflow';
    return {
      kind: 'failed',
      error: failureOf(error, overflow ? 'context_overflow' : 'provider_error'),
      spent: this.spent,
    };
  }

  #heartbeat(): void {
    const { start, items } = this.#window;
    const { attempt } = this.#context.info;
    const details: Heartbeat = { v: 1, attempt, paceMs: this.#paceMs, start, items: [...items], spent: this.spent };
    this.#context.heartbeat(details);
    this.#unsent = false;
    this.#sentAt = Date.now();
  }
}

function isFinal(error: unknown): boolean {
  if (error instanceof InferenceError) return error.kind !== 'retryable';
  return error instanceof LongloopError && ['too_large', 'log_lost', 'invalid_input'].includes(error.code);
}
