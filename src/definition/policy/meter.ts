import { requestTokens, textTokens, turnTokens } from '../../messages/estimate.js';
import { usageShape } from '../../messages/inference-result.js';
import type { InferenceRequest, InferenceResult } from '../../messages/inference.js';
import { NO_USAGE, type Progress, type ReportedUsage, type Usage } from '../../messages/values.js';
import { priced } from './prices.js';

/** Follows one request, and says what it used and cost. What the provider leaves out, or gives as zero, is estimated. */
export class Meter {
  readonly #request: InferenceRequest;
  #inputGuess?: number;
  #reported?: ReportedUsage;
  /** A guess at the tokens that have streamed, and at how many of them had when the last report came. */
  #streamed = 0;
  #streamedAtReport = 0;

  constructor(request: InferenceRequest) {
    this.#request = request;
  }

  add(progress: Progress): void {
    if ('text' in progress) this.#streamed += textTokens(progress.text);
    if (progress.type !== 'usage') return;
    this.#reported = usageShape.safeParse(progress.usage).data;
    this.#streamedAtReport = this.#streamed;
  }

  /** What a request has used that is still running or has failed. Undefined if the model has shown no sign of work. */
  get soFar(): Usage | undefined {
    const reported = this.#reported ?? NO_USAGE;
    if (reported.totalTokens === 0 && this.#streamed === 0) return undefined;
    const uncounted = this.#streamed - (reported.outputTokens > 0 ? this.#streamedAtReport : 0);
    return priced(this.#completed(reported, uncounted), this.#request.model);
  }

  /** What the request used, now that it has this result. */
  total({ usage, unmetered, turn, model, responseModel }: InferenceResult): Usage | undefined {
    if (unmetered && !usage) return undefined;
    const reported = usage ?? this.#reported ?? NO_USAGE;
    const uncounted = reported.outputTokens > 0 ? 0 : Math.max(this.#streamed, turnTokens(turn));
    return priced(this.#completed(reported, uncounted), this.#request.model ?? model, responseModel);
  }

  #completed(reported: ReportedUsage, uncountedOutput: number): ReportedUsage {
    const { cacheReadTokens = 0, cacheWriteTokens = 0, billing } = reported;
    const isInputCounted = reported.inputTokens + cacheReadTokens + cacheWriteTokens > 0;
    const input = isInputCounted ? 0 : (this.#inputGuess ??= Math.ceil(requestTokens(this.#request)));
    const output = Math.ceil(uncountedOutput);
    const inputTokens = reported.inputTokens + input;
    const outputTokens = reported.outputTokens + output;
    const totalTokens = Math.max(reported.totalTokens, inputTokens + outputTokens);
    if (input + output === 0) return { ...reported, totalTokens };
    const estimatedTokens = (reported.estimatedTokens ?? 0) + input + output;
    // The provider's split into runs no longer adds up to the whole.
    const whole = billing && { billing: { ...billing, runs: undefined } };
    return { ...reported, inputTokens, outputTokens, totalTokens, estimatedTokens, ...whole };
  }
}
