import { Context } from '@temporalio/activity';
import type { Span } from '@opentelemetry/api';
import { ClientLookupError } from '../src/definition/loop/client-source.js';
import { AgentError } from '../src/definition/loop/harness.js';
import type { Offer } from '../src/definition/loop/offer.js';
import {
  InferenceError,
  type InferenceClient,
  type InferenceRequest,
  type InferenceResult,
  type Model,
} from '../src/messages/inference.js';
import { errorText } from '../src/messages/text.js';
import type { Progress } from '../src/messages/values.js';
import type { ContextRange, Guard } from '../src/session/protocol/activity-inputs.js';
import type { ConversationItem } from '../src/context/conversation.js';
import type { CheckedEntry, Loss, Refusal } from '../src/session/log/entries.js';
import type { LogEntry } from '../src/session/log/log-entry.js';
import { LongloopError } from '../src/session/errors.js';
import { REMEMBERED_LOSSES } from '../src/session/frozen/thresholds.js';
import type { Aborted, Failed, ModelCallFacts } from '../src/session/protocol/outcomes.js';
import { present } from '../src/session/present.js';
import { ProgressWindow, type Heartbeat } from '../src/session/protocol/progress.js';
import { firstRoute, type Route } from '../src/session/protocol/route.js';
import { RULES } from '../src/session/frozen/rules.js';
import { INTERNAL } from '../src/session/protocol/names.js';
import {
  plusRequest,
  plusRequests,
  usesUp,
  type Allowance,
  type ModelUsage,
  type Spending,
} from '../src/session/state/spending.js';
import type { TraceRef } from '../src/session/views/trace.js';
import { failureOf, retryableFailure, unlessCancelled } from './attempt.js';
import { checkMessages } from './check-messages.js';
import type { Checks } from './checks.js';
import { USUAL_HEARTBEAT_MS } from './heartbeats.js';
import { ownLog, ownRun, spanOwner, type Host } from './host.js';
import { parseResult } from '../src/messages/inference-result.js';
import { isProviderFault, Models } from './models.js';
import { Meter } from '../src/definition/policy/meter.js';
import { requestAttributes, requestContent, resultAttributes, resultContent } from './span-attributes.js';
import { failSpan, inSpan, usageAttributes } from './spans.js';
import { tracesContent } from './tool-span.js';
import { ownFiles } from './attachments.js';

const LONGEST_PROVIDER_DELAY_MS = 300_000;
const ABORT_GRACE_MS = 250;
const REPORT_MS = 2_000;

/** Ends the activity as an abort does. The session then logs what was spent, and finds its budget reached. */
class BudgetReached extends Error {}

export interface ModelCallInput extends Guard, ContextRange {
  readonly mode: string | null;
  /** Someone was watching when the call was scheduled. */
  readonly watched?: true;
  readonly trace?: TraceRef;
  /** The fallback that the exchange is on, and the activity's attempts. Both are given only where they matter. */
  readonly fallback?: number;
  readonly attempts?: number;
  /** No request is made once the activity's earlier ones have used this up. */
  readonly left?: Allowance;
}

/** One attempt of an activity that calls a model. It heartbeats progress, and passes its route and its spending on. */
export class ModelCall {
  /** For a harness, which makes its own requests: gives those that no turn accounts for. */
  unlogged: () => readonly ModelUsage[] = () => [];
  readonly #context = Context.current();
  readonly #window = new ProgressWindow();
  readonly #host: Host;
  readonly #input: ModelCallInput;
  /** Progress is sent at the worker's pace once someone watches, and until then only with the usual heartbeats. */
  #isWatched: boolean;
  #text = '';
  #facts: Omit<ModelCallFacts, keyof Spending> = {};
  #spending: Spending;
  #route: Route;
  #models: Models | undefined;
  #entries: readonly LogEntry[] = [];
  /** That of the request in flight. */
  #meter: Meter | undefined;
  #unsent = false;
  #sentAt = -Infinity;

  private constructor(host: Host, input: ModelCallInput) {
    this.#host = host;
    this.#input = input;
    this.#isWatched = input.watched ?? false;
    const { spent, spentBy, route } = (this.#context.info.heartbeatDetails ?? {}) as Partial<Heartbeat>;
    this.#spending = { spent, spentBy };
    this.#route = route ?? firstRoute(input.fallback ?? 0);
  }

  /** Runs `work`, and turns what it throws into an outcome or into a failure that Temporal retries. */
  static async run<T>(
    host: Host,
    input: ModelCallInput,
    work: (call: ModelCall) => Promise<T>,
  ): Promise<(T | Failed | Aborted) & ModelCallFacts> {
    const call = new ModelCall(host, input);
    const timer = setInterval(() => {
      call.#isWatched ||= host.nudges.isWatched(input.nonce);
      if (call.#isWatched && call.#unsent) call.#heartbeat();
    }, host.progressPaceMs);
    const beatIfSilent = (): void => {
      if (performance.now() - call.#sentAt > host.progressPaceMs / 2) call.#heartbeat();
    };
    try {
      const outcome = await host.nudges.beating(input.nonce, beatIfSilent, () => call.#attempt(work));
      return { ...outcome, ...call.#allSpending, ...call.#facts };
    } finally {
      clearInterval(timer);
    }
  }

  async #attempt<T>(work: (call: ModelCall) => Promise<T>): Promise<T | Failed | Aborted> {
    const aborted = (): Aborted => ({ kind: 'aborted' });
    const inherited = this.#spending.spent?.totalTokens;
    try {
      return await unlessCancelled<T | Aborted>(work(this), ABORT_GRACE_MS, aborted);
    } catch (error) {
      if (this.#context.cancellationSignal.aborted || error instanceof BudgetReached) return aborted();
      if (this.#allSpending.spent?.totalTokens !== inherited) await this.#reportSpending().catch(() => undefined);
      return this.#failOrRetry(error);
    }
  }

  /** Tells the session what has been spent, in case it is interrupted before the next attempt. */
  async #reportSpending(): Promise<void> {
    if (this.#input.rules !== RULES) return;
    const [{ client }, { workflowId, runId }] = [this.#context, ownRun()];
    const report = { after: this.#input.last.digest, ...this.#allSpending };
    const send = (): Promise<void> => client.workflow.getHandle(workflowId, runId).signal(INTERNAL.spent, report);
    await client.withDeadline(Date.now() + REPORT_MS, send);
  }

  #failOrRetry(error: unknown): Failed {
    const attemptsLeft = (this.#input.attempts ?? Infinity) - this.#context.info.attempt;
    const next =
      error instanceof InferenceError && isProviderFault(error) ? this.#models?.after(error, attemptsLeft) : undefined;
    if (!next && isFinal(error)) return failedCall(error);
    this.#route = next?.route ?? this.#route;
    if (attemptsLeft > 0) this.#heartbeat();
    const asked = error instanceof InferenceError ? error.retryAfterMs : undefined;
    const retryAfterMs =
      asked !== undefined && asked > 0 ? Math.min(Math.ceil(asked), LONGEST_PROVIDER_DELAY_MS) : undefined;
    const code =
      error instanceof InferenceError || error instanceof ClientLookupError ? 'provider_unavailable' : 'internal';
    throw retryableFailure(
      {
        error: failureOf(error, error instanceof AgentError ? 'agent_failed' : code),
        ...this.#allSpending,
        retryAfterMs,
      },
      next?.atOnce ? 1 : retryAfterMs,
    );
  }

  /** Chooses the model for this attempt. It comes before any request. */
  chooseModel(offer: Offer): Models {
    return (this.#models = new Models(this.#host, this.#input, offer, this.#route));
  }

  get model(): Model | undefined {
    return this.#models?.target.model;
  }

  /** The text that watchers could have seen of this attempt. */
  get text(): string {
    return this.#text;
  }

  /** The log that `readContext` read. */
  get entries(): readonly LogEntry[] {
    return this.#entries;
  }

  /** What the model may see of the log, or undefined if the checks allow no request. Losses go with the outcome. */
  async readContext(
    checks: Checks,
    resultBytes: number,
    from = this.#input.from,
  ): Promise<ConversationItem[] | undefined> {
    const source = ownLog(this.#host, this.#input.nonce);
    const { entries, lost } = await this.#host.cache.context(
      source,
      { from, last: this.#input.last },
      resultBytes,
      checks.has('result'),
    );
    this.#entries = entries;
    if (lost.length > 0) this.#facts = { lost: lost.slice(0, REMEMBERED_LOSSES) };
    const { items, checked, refusal } = await checkMessages(
      checks,
      source,
      { entries, lost },
      resultBytes,
      ownFiles(this.#host, this.#input.nonce),
    );
    this.noteVerdicts(checked, refusal);
    return items;
  }

  /** Puts on the record that the object of an attachment is gone. */
  noteLoss(loss: Loss): void {
    this.#facts = { ...this.#facts, lost: [...(this.#facts.lost ?? []), loss].slice(0, REMEMBERED_LOSSES) };
  }

  /** These go with the outcome, whatever that turns out to be. */
  noteVerdicts(checked: readonly CheckedEntry[], refusal: Refusal | undefined): void {
    if (checked.length > 0)
      this.#facts = { ...this.#facts, checked: [...(this.#facts.checked ?? []), ...checked], refusal };
  }

  /** Passes progress on to watchers. */
  show(progress: Progress): void {
    this.#window.add(progress);
    if (progress.type === 'text' || progress.type === 'refusal') this.#text += progress.text;
    this.#unsent = true;
  }

  /** Counts a response that will not become a turn. */
  spend({ usage, model }: Pick<InferenceResult, 'usage' | 'model'>): void {
    this.#spending = plusRequest(this.#spending, usage, this.model ?? model);
  }

  /** What earlier attempts and failed or discarded requests used, and what the one in flight has used so far. */
  get #allSpending(): Spending {
    return plusRequests(plusRequest(this.#spending, this.#meter?.soFar, this.model), this.unlogged());
  }

  /** The usage of a result is the caller's to account for. Only the progress of a `shown` request reaches watchers. */
  async request(request: InferenceRequest, shown: boolean): Promise<InferenceResult> {
    if (usesUp(this.#spending, this.#input.left)) throw new BudgetReached();
    const models = present(this.#models, 'model');
    const client = await models.client();
    const owner = await spanOwner(this.#host, this.#input);
    return inSpan(owner, 'chat', request.model?.name, async (span) => {
      const hasContent = tracesContent(this.#host, owner) && span.isRecording();
      span.setAttributes({ ...requestAttributes(request), ...(hasContent && requestContent(request)) });
      span.setAttribute('longloop.attempt', this.#context.info.attempt);
      try {
        const result = await this.#send(client, request, shown);
        span.setAttributes({ ...resultAttributes(result), ...(hasContent && shown && resultContent(result)) });
        return result;
      } catch (error) {
        const failure = error instanceof InferenceError ? error : new InferenceError('retryable', errorText(error));
        if (failure.kind === 'permanent') models.forgetClient();
        this.#countFailure(span, failure);
        throw failure;
      } finally {
        this.#meter = undefined;
      }
    });
  }

  async #send(client: InferenceClient, request: InferenceRequest, shown: boolean): Promise<InferenceResult> {
    const signal = this.#context.cancellationSignal;
    const meter = (this.#meter = new Meter(request));
    const onProgress = (progress: Progress): void => {
      meter.add(progress);
      if (shown) this.show(progress);
      this.#unsent ||= progress.type === 'usage';
    };
    signal.throwIfAborted();
    const result = parseResult(await client.infer(request, { signal, onProgress }));
    return { ...result, usage: meter.total(result) };
  }

  #countFailure(span: Span, failure: InferenceError): void {
    const usage = this.#meter?.soFar;
    const code = failure.kind === 'retryable' ? 'provider_unavailable' : failedCall(failure).error.code;
    this.spend({ usage });
    failSpan(
      span.setAttributes(usageAttributes(usage)),
      this.#context.cancellationSignal.aborted ? 'interrupted' : code,
    );
  }

  #heartbeat(): void {
    const { start, items } = this.#window;
    const { attempt } = this.#context.info;
    const route = this.#input.attempts === undefined ? undefined : this.#route;
    const paceMs = this.#isWatched ? this.#host.progressPaceMs : USUAL_HEARTBEAT_MS;
    const details: Heartbeat = { v: 1, attempt, paceMs, start, items: [...items], ...this.#allSpending, route };
    this.#context.heartbeat(details);
    this.#unsent = false;
    this.#sentAt = performance.now();
  }
}

export function failedCall(error: unknown): Failed {
  const overflow = error instanceof InferenceError && error.kind === 'context_overflow';
  return { kind: 'failed', error: failureOf(error, overflow ? 'context_overflow' : 'provider_error') };
}

function isFinal(error: unknown): boolean {
  if (error instanceof InferenceError) return error.kind !== 'retryable';
  return (
    error instanceof LongloopError &&
    ['too_large', 'log_lost', 'invalid_input', 'invalid_definition'].includes(error.code)
  );
}
