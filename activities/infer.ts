import { InferenceError, withoutForeignReplay, type InferenceResult } from '../src/messages/inference.js';
import { COMPACT_AT, sizeAfter, tokensIn } from '../src/context/compaction.js';
import { forRequest, suspects } from '../src/context/context.js';
import type { ConversationItem } from '../src/context/conversation.js';
import { withLoaded } from '../src/context/loaded.js';
import type { Drifted, InferOutcome } from '../src/session/protocol/outcomes.js';
import type { StayInput } from './agent-stay.js';
import { agentStep } from './agent-step.js';
import { checkAnswer } from './check-answer.js';
import { Checks } from './checks.js';
import { drifted, pinnedOffer, type Host } from './host.js';
import { stampNow } from './liveness.js';
import { failedCall, ModelCall, type ModelCallInput } from './model-call.js';
import { isProviderFault } from './models.js';
import { settingsOf } from './restore.js';
import { cutOffTurn, turnEntry } from './turn-entry.js';
import { hasAnsweredAttachments, hasAttachments, isTooHeavy, type Fitting } from '../src/context/fit.js';
import { fitRequest } from '../src/store/request-fitting.js';
import { ownShelf } from './attachments.js';

export interface InferInput extends ModelCallInput, StayInput {
  /** A compaction has just made room, so the request is made whatever its size seems to be. */
  readonly compacted?: true;
  /** Compaction has had its tries, so another overflow fails the exchange. */
  readonly lastTry?: true;
  /** The digest of the settings that the session is assuming. If they are not the worker's, no request is made. */
  readonly settings?: string;
}

/** Asks the model for its next turn. */
export async function infer(host: Host, input: InferInput): Promise<InferOutcome | Drifted> {
  let current = undefined as ModelCall | undefined;
  const outcome = await ModelCall.run(host, input, (call) => {
    current = call;
    return nextTurn(host, input, call);
  });
  if (outcome.kind !== 'aborted' || !current?.text) return outcome;
  return { ...outcome, turn: await cutOffTurn(host, input, current.model, current.text).catch(() => undefined) };
}

async function nextTurn(host: Host, input: InferInput, call: ModelCall): Promise<InferOutcome | Drifted> {
  const offer = await pinnedOffer(host, input);
  if (!offer) return drifted(host, input);
  if (input.settings !== undefined && input.settings !== settingsOf(host, offer, input.mode).digest)
    return { kind: 'stale' };
  if (offer.driver) return agentStep(host, input, offer, call);
  const mode = offer.resolve(input.mode);
  const checks = new Checks(host, input, offer);
  const models = call.chooseModel(offer);
  const { target, fallback } = models;
  const { model } = target;
  const context = await call.readContext(checks, mode.limits.resultBytes);
  if (!context) return { kind: 'checked' };
  const isSmaller = target.contextTokens < mode.contextTokens;
  const isFull = (isSmaller && tokensIn(context) >= target.contextTokens * COMPACT_AT) || isTooHeavy(context);
  if (isFull && offer.compaction && !input.compacted) return { kind: 'overflow', fallback };
  const mayCompact = !!offer.compaction && !input.lastTry;
  const loaded = withLoaded(context, mode.tools, mode.loadable, mode.limits.resultBytes);
  const fixed = {
    model,
    system: mode.system.toWellFormed(),
    tools: loaded.tools,
    outputSchema: offer.output?.jsonSchema,
    cacheKey: input.nonce,
  };
  const shelf = ownShelf(host, input.nonce, offer.pin, call.noteLoss.bind(call));

  // Only what the last request carried can be to blame. To hide any other attachment would only take it from tools.
  let items: readonly ConversationItem[] = context;
  const respond = async (without?: Fitting['without']): Promise<InferenceResult> => {
    items = await fitRequest(loaded.context, { request: fixed, client: () => models.client(), without }, shelf);
    const messages = model ? withoutForeignReplay(items.map(forRequest), model) : items.map(forRequest);
    const request = { ...fixed, messages };
    const result = withTrueStop(await call.request(request, !checks.has('answer')));
    const window = Math.min(target.contextTokens, mode.contextTokens);
    return { ...result, contextTokens: sizeAfter({ entries: call.entries, context, request, result }, window) };
  };

  // With no compaction to make room, the old attachments go, and then the new ones. Hiding one would take it from tools too.
  const retryWithout = (without: Fitting['without'], hasSome: typeof hasAttachments) => (error: unknown) => {
    const isOverflow = error instanceof InferenceError && error.kind === 'context_overflow';
    if (isOverflow && !mayCompact && hasSome(context)) return respond(without);
    throw error;
  };

  let response: InferenceResult;
  try {
    response = await respond()
      .catch(retryWithout('answered', hasAnsweredAttachments))
      .catch(retryWithout('any', hasAttachments));
  } catch (error) {
    if (!(error instanceof InferenceError) || isProviderFault(error)) throw error;
    const overflow = error.kind === 'context_overflow';
    if (overflow && mayCompact) return { kind: 'overflow', fallback };
    const hide = overflow || error.contentRejected ? suspects(items, overflow ? undefined : error.message) : undefined;
    return { ...failedCall(error), hide };
  }

  try {
    // A filter that blocked the prompt would block every later request that held it.
    const hide = response.stop === 'content_filter' && response.turn.text === '' ? suspects(items) : undefined;
    const { result, answer, checked, refusal, objection } = await checkAnswer(checks, offer, response, input.last);
    // Asking the model again cannot mend a schema that makes a value which JSON cannot hold.
    const error = answer && 'unkept' in answer ? { code: 'invalid_output', message: answer.unkept } : undefined;
    const turn = { ...(await turnEntry(host, input, model, result, answer)), objection, fallback };
    call.noteVerdicts(checked, refusal);
    return { kind: 'turn', turn, hide, error, stamp: stampNow() };
  } catch (error) {
    call.spend(response);
    throw error;
  }
}

/** Some providers say "stop" after a turn with calls, or the reverse, so the calls decide. */
function withTrueStop(result: InferenceResult): InferenceResult {
  if (!['answer', 'needs_tools'].includes(result.stop)) return result;
  return { ...result, stop: result.turn.calls.length > 0 ? 'needs_tools' : 'answer' };
}
