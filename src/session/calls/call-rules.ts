import { REASON, WHY, WORKSPACE_TEXT } from '../frozen/texts.js';
import type { Entry } from '../log/entries.js';
import { present } from '../present.js';
import type { CallOutcome } from '../protocol/outcomes.js';
import { checkedEntries } from '../rules/check-rules.js';
import { spentEntries } from '../rules/step-rules.js';
import { approvalBasis, hasChecks, offersTool, toolPolicy } from '../state/pin.js';
import { settingsOfTool, type Settings } from '../state/settings.js';
import { exchangeOf, type SessionState } from '../state/state.js';
import { nextRequestId, notRun, resultOf, unknownOutcome } from './results.js';
import { placeOf, type Call } from './table.js';
import { filesToShow, hasLostWhatWasShown } from './workspace-rules.js';

/** Work on one call, which runs beside the work on its siblings. */
export interface CallAction {
  readonly kind: 'screen' | 'run' | 'wake' | 'check' | 'delegate' | 'dismiss';
  readonly call: number;
}

/** What to do about a call that has nothing in flight. Undefined while it waits for someone or something. */
export function nextForCall(state: SessionState, settings: Settings, call: Call): CallAction | Entry | undefined {
  const action = (kind: CallAction['kind']): CallAction => ({ kind, call: call.ref });
  if (call.phase === 'checking') return action('check');
  if (call.phase === 'woken') return action('wake');
  if (call.phase !== 'ready') return undefined;

  const pin = present(state.pin, 'pin');
  const isDelegate = pin.manifest.delegates.includes(call.tool) && !call.doubt && !call.lastWait;
  const limit = call.lastWait ? undefined : limitOn(state, settings, call, isDelegate);
  if (limit !== undefined) return notRun(state, call, limit);
  const mustAsk = isApprovalStale(state, call) || repeatsUnknown(state, call);
  if (isDelegate) return action(mustAsk ? 'screen' : 'delegate');

  const policy = toolPolicy(pin, call.tool);
  if (!policy || !offersTool(pin, placeOf(state, call).mode, call.tool))
    return notRun(state, call, WHY.noSuchTool, 'failed');
  if (call.doubt === 'lost' && policy.retry !== 'idempotent')
    return unknownOutcome(state, call, WHY.lostAndNoLongerIdempotent);
  return action(!mustAsk && (policy.approval === 'never' || hasConsent(state, call)) ? 'run' : 'screen');
}

/** The exchange's limits apply when a call first runs, and not to its wakes. */
function limitOn(state: SessionState, settings: Settings, call: Call, isDelegate: boolean): string | undefined {
  const { step, delegates } = exchangeOf(state);
  const { limits } = settings;
  if (present(step, 'step').callsBefore + call.ref >= limits.calls) return WHY.callLimit(limits.calls);
  if (!isDelegate) return undefined;
  if (delegates >= limits.delegates) return WHY.delegateLimit(limits.delegates);
  const depth = maxDepth(state, settings);
  return (state.origin.parent?.depth ?? 0) >= depth ? WHY.depthLimit(depth) : undefined;
}

export function maxDepth(state: SessionState, settings: Settings): number {
  return Math.min(settings.limits.depth, state.origin.parent?.maxDepth ?? Infinity);
}

/**
 * True if a person or the tool's predicate has let the call run. A predicate must be asked again if the pin has changed,
 * or if the loop's state has changed before the call's first attempt.
 */
function hasConsent({ pin, valuesAt }: SessionState, { consent, wake, doubt }: Call): boolean {
  if (consent?.kind !== 'waived') return consent !== undefined;
  return (
    consent.fingerprint === pin?.fingerprints.restore &&
    ((wake ?? doubt) !== undefined || consent.valuesAt === valuesAt)
  );
}

/** True if the tool, the call or what it works on has changed since approval was asked for. It must be asked again. */
export function isApprovalStale(state: SessionState, call: Call): boolean {
  const { consent, tool } = call;
  if (consent?.kind !== 'asked') return false;
  const basis = approvalBasis(present(state.pin, 'pin'), tool);
  return consent.withdrawn !== undefined || consent.basis !== basis || hasLostWhatWasShown(state, call);
}

/** True if the same call has an unknown outcome in this exchange, and no person has been asked about this one yet. */
function repeatsUnknown({ exchange }: SessionState, { signature, consent, doubt, lastWait }: Call): boolean {
  return consent?.kind !== 'asked' && !doubt && !lastWait && exchange?.unknown.includes(signature) === true;
}

/** True if only a person can let the call run, whatever its tool's predicate says. */
export function needsPerson(state: SessionState, call: Call): boolean {
  return call.consent?.kind === 'asked' || repeatsUnknown(state, call);
}

/** True if the action runs a predicate, a call check or a tool, each of which may read the loop's state. */
export function readsValues({ pin }: SessionState, { tool }: Call, { kind }: CallAction): boolean {
  if (kind === 'screen' && pin && toolPolicy(pin, tool)?.approval === 'conditional') return true;
  return kind === 'run' || ((kind === 'screen' || kind === 'delegate') && hasChecks(pin, 'call'));
}

/** The entries for what an activity has answered about a call. */
export function afterCall(state: SessionState, call: Call, outcome: CallOutcome): Entry[] {
  const lost: Entry[] =
    outcome.kind === 'screened' && outcome.retried ? [{ type: 'attempt_lost', call: call.ref }] : [];
  const checked = checkedEntries(outcome.checked, call.tool, call.ref);
  return [...spentEntries(outcome), ...checked, ...lost, entryFor(state, call, outcome)];
}

function entryFor(state: SessionState, call: Call, outcome: CallOutcome): Entry {
  const { ref, tool } = call;
  switch (outcome.kind) {
    case 'result':
      if (call.phase === 'checking') return resultOf(state, call, { status: call.status, body: outcome.body });
      if (outcome.status === 'failed' && call.doubt === 'lost') return unknownOutcome(state, call, WHY.lostThenFailed);
      return resultOf(state, call, {
        status: outcome.status,
        body: outcome.body,
        state: outcome.state,
        snapshot: outcome.snapshot,
        ranMs: outcome.ranMs,
      });
    case 'not_run': {
      const isRefused = outcome.checked?.some(({ on, verdict }) => on === 'call' && verdict === 'refuse');
      return notRun(state, call, outcome.why, isRefused ? 'denied' : 'failed');
    }
    case 'unknown':
      return unknownOutcome(state, call, outcome.why);
    case 'screened': {
      if (!outcome.needsApproval && !needsPerson(state, call)) return { type: 'approval_waived', call: ref };
      const { approvalTimeoutMs: timeoutMs, fromFactory } = settingsOfTool(state.settings, tool);
      const reason = [
        repeatsUnknown(state, call) && REASON.repeatOfUnknown,
        hasLostWhatWasShown(state, call) && WORKSPACE_TEXT.askedAgain,
        fromFactory && state.untoldReplacement && WORKSPACE_TEXT.startedAfresh,
        outcome.reason,
      ]
        .filter(Boolean)
        .join('\n');
      const id = nextRequestId(state, call);
      return {
        type: 'approval_requested',
        call: ref,
        id,
        tool,
        timeoutMs,
        input: outcome.input,
        reason: reason || undefined,
        workspace: filesToShow(state, call),
      };
    }
  }
}
