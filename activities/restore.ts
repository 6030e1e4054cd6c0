import { changesBetween } from '../src/definition/policy/drift.js';
import type { Offer } from '../src/definition/loop/offer.js';
import { byteLength, errorText, jsonBytes } from '../src/messages/text.js';
import { toJson } from '../src/messages/to-json.js';
import type { JsonObject } from '../src/messages/values.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { COMPACT_AT } from '../src/context/compaction.js';
import { mayAdoptItself } from '../src/session/rules/drift-rules.js';
import { LongloopError, refuseOver } from '../src/session/errors.js';
import { shortDigest } from '../src/session/frozen/ids.js';
import type { Drifted, ProbeOutcome, RestoreOutcome } from '../src/session/protocol/outcomes.js';
import type { Change } from '../src/session/state/pin.js';
import {
  editsBetween,
  textDigests,
  textKey,
  textsOf,
  type TextIndex,
  type Texts,
} from '../src/session/log/policy-texts.js';
import { present } from '../src/session/present.js';
import type { Settings } from '../src/session/state/settings.js';
import { BRIEFING_BYTES, POLICY_TEXT_BYTES } from '../src/session/log/sizes.js';
import type { Origin } from '../src/session/state/state.js';
import { failureOf } from './attempt.js';
import { drifted, misfit, offerFor, originOf, ownRun, pinnedOffer, valuesOf, viewOf, type Host } from './host.js';

/** `fingerprint` is empty for a session that is not pinned yet. */
export interface RestoreInput extends Guard {
  readonly mode: string | null;
  /** Asks for the briefing, unless it still has this digest. */
  readonly briefing?: string;
}

/** Pins a new session or checks an old one, and gives it the worker's settings and the loop's briefing. */
export async function restore(host: Host, input: RestoreInput): Promise<RestoreOutcome | Drifted> {
  const origin = await originOf(host, input.nonce);
  const isNew = input.fingerprint === '';
  try {
    const offer = isNew ? await firstOffer(host, origin) : await pinnedOffer(host, input);
    if (!offer) return await drifted(host, input);
    const mode = isNew ? (origin.mode ?? offer.pin.manifest.initialMode) : input.mode;
    const settings = settingsOf(host, offer, mode);
    const context = offer.parseContext(origin.context);
    const briefing =
      input.briefing === undefined ? undefined : await brief(offer, context, await valuesOf(host, input));
    const texts = isNew && offer.recordsPolicy ? textsToLog(offer, recordedDigests(offer)) : undefined;
    const isNews = briefing !== undefined && shortDigest(briefing) !== input.briefing;
    return {
      kind: 'restored',
      settings,
      ...(isNews && { briefing }),
      ...(isNew && { pinned: { pin: { ...offer.pin, workerSince: host.since }, mode, texts } }),
    };
  } catch (error) {
    const failure = failureOf(error, 'briefing_failed');
    const isBadStart = isNew && ['unknown_loop', 'invalid_runtime', 'invalid_input'].includes(failure.code);
    return { kind: isBadStart ? 'refused' : 'failed', error: failure };
  }
}

/** Past this many, the texts of deferred tools would take up the start of every session, so only a changed one is logged. */
const RECORDED_DEFERRED_TOOLS = 100;

function recordedDigests({ pin }: Offer): string[] {
  const deferred = (pin.deferred ?? []).reduce((sum, { tools }) => sum + tools.length, 0);
  return [...textDigests(deferred > RECORDED_DEFERRED_TOOLS ? { ...pin, deferred: undefined } : pin).values()];
}

/** Gives those of these texts that the log lacks. One that does not fit beside the ones before it is left out whole. */
function textsToLog(offer: Offer, digests: readonly string[], logged: TextIndex = {}): Texts {
  const texts: Record<string, string> = {};
  let room = (offer.skills ? 2 : 1) * POLICY_TEXT_BYTES;
  for (const digest of digests.filter((one) => !(textKey(one) in logged))) {
    const text = present(offer.texts[digest], 'text');
    const bytes = jsonBytes({ [digest]: text });
    if (bytes > room || digest in texts) continue;
    texts[digest] = text;
    room -= bytes;
  }
  return texts;
}

async function firstOffer({ build }: Host, { loop, runtime, parent, context }: Origin): Promise<Offer> {
  return build.start(
    loop,
    runtime,
    parent && (await build.offerFor(parent.loop, parent.fingerprint, parent.runtime ?? null, () => context)),
    () => context,
  );
}

/** What the workflow needs to know of the worker's loop besides its pin. */
export function settingsOf(host: Host, offer: Offer, mode: string | null): Settings {
  const { limits, contextTokens } = offer.resolve(mode);
  const { tools, deferred, deferredDigest = '' } = offer.workflowSettings;
  const settings: Settings = {
    limits,
    compactAt: offer.compaction ? Math.floor(contextTokens * COMPACT_AT) : undefined,
    tools,
    housekeeping: host.housekeeping,
    ...(offer.briefing && { briefs: true }),
    ...(host.searchAttributes && { searchAttributes: true }),
    ...(offer.onReply && { onReply: true }),
    ...(offer.onRequest && { onRequest: true }),
    ...(offer.hasState && { stateDefaults: toJson(offer.parseState({})) as JsonObject }),
    ...(offer.workspace && { setupMs: offer.workspace.setupTimeout }),
    ...(offer.usesMemory && { usesMemory: true }),
    ...(host.testClock && { testClock: true }),
  };
  return { ...settings, ...(deferred && { deferred }), digest: shortDigest(JSON.stringify(settings) + deferredDigest) };
}

async function brief(offer: Offer, context: unknown, values: JsonObject): Promise<string | undefined> {
  try {
    const text: unknown = await offer.briefing?.({ context, state: offer.parseState(values), now: new Date() });
    if (text === undefined || text === '') return undefined;
    if (typeof text !== 'string') throw new Error('it must return a string');
    refuseOver(BRIEFING_BYTES, byteLength(text), 'its text', 'Give the model a tool for the rest.');
    return text;
  } catch (error) {
    throw new Error(`The loop's briefing failed: ${errorText(error)}`, { cause: error });
  }
}

/**
 * A session that adopted the old build in the middle of a rollout could never return to the new. So it adopts by itself
 * from a worker older than the one that pinned it only after it has been blocked for this long.
 */
const ROLLOUT_MS = 600_000;

export interface ProbeInput extends Guard {
  /** A fingerprint that an operator is adopting. */
  readonly wanted?: string;
}

/** Says whether this worker has the pinned loop, and if not, how its own differs. */
export async function probe(host: Host, input: ProbeInput): Promise<ProbeOutcome> {
  let offer: Offer | undefined;
  try {
    // A worker that retains the pinned loop may have the wanted one as well.
    offer = await offerFor(host, { ...input, fingerprint: input.wanted ?? input.fingerprint });
  } catch (error) {
    if (error instanceof LongloopError) return { kind: 'failed', error: failureOf(error, 'internal') };
    throw error;
  }
  const unusable = (change: Change): ProbeOutcome => ({
    kind: 'offer',
    fingerprint: '',
    changes: [change],
    allowed: false,
  });
  if (!offer) return unusable({ field: 'loop', was: (await originOf(host, input.nonce)).loop, now: null });
  const problem = await misfit(host, offer, input);
  if (problem) return unusable(problem);
  const fingerprint = offer.pin.fingerprints.restore;
  if (fingerprint === input.fingerprint) return { kind: 'match' };

  const { state } = await viewOf(ownRun());
  const pinned = present(state.pin, 'pin');
  const changes = changesBetween(pinned, offer.pin);
  const mayBeOnItsWayOut =
    host.since < (pinned.workerSince ?? 0) && Date.now() - (state.blocked?.since ?? Infinity) < ROLLOUT_MS;
  const allowed = offer.adopts(changes) && mayAdoptItself(state.left, fingerprint) && !mayBeOnItsWayOut;
  const pin = allowed || fingerprint === input.wanted ? { ...offer.pin, workerSince: host.since } : undefined;
  const offered = { kind: 'offer', fingerprint, changes, allowed, pin } as const;
  if (!offer.recordsPolicy || fingerprint !== (input.wanted ?? fingerprint)) return offered;

  // A blocked session needs only the changed texts, for a person to review.
  const allEdits = editsBetween(pinned, offer.pin);
  const named = new Set(changes.flatMap((change) => textsOf(change, allEdits)));
  const edits = allEdits.filter((edit) => named.has(edit));
  const digests = [...edits.flatMap(({ now }) => now ?? []), ...(pin ? recordedDigests(offer) : [])];
  return { ...offered, texts: textsToLog(offer, digests, state.textIndex), edits };
}

/** Says why the worker's loop would refuse this context or state in place of the session's own, if it would. */
export async function misfitOf(
  host: Host,
  input: Guard & { readonly context: unknown; readonly values: unknown },
): Promise<Change | null> {
  return (await offerFor(host, input))?.misfit(input.context, input.values) ?? null;
}
