import { activityInfo, getClient } from '@temporalio/activity';
import type { Build } from '../src/definition/loop/build.js';
import type { Clients } from '../src/definition/loop/client-source.js';
import type { BoundLoop } from '../src/definition/loop/loop.js';
import type { Offer } from '../src/definition/loop/offer.js';
import type { Binding } from '../src/definition/tools/tool.js';
import type { FileStore } from '../src/files/store.js';
import type { JsonObject } from '../src/messages/values.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import type { Drifted } from '../src/session/protocol/outcomes.js';
import type { Change } from '../src/session/state/pin.js';
import { present } from '../src/session/present.js';
import type { Housekeeping } from '../src/session/state/settings.js';
import type { Origin } from '../src/session/state/state.js';
import type { TraceRef } from '../src/session/views/trace.js';
import type { LogSource } from '../src/store/log-reader.js';
import { Segments } from '../src/store/segments.js';
import { hasIncarnationEnded } from '../src/store/incarnation.js';
import type { RunId } from '../src/store/history/events.js';
import { RunReader, type RunView } from '../src/store/history/run-reader.js';
import type { Admitted } from './admitted.js';
import type { WaitingAgents } from './agents.js';
import type { Bindings } from './bindings.js';
import type { OwnQueue } from './home.js';
import type { Folders } from '../src/workspace/folders.js';
import type { Nudges } from './heartbeats.js';
import type { LogCache } from '../src/store/log-cache.js';
import type { SpanOwner } from './spans.js';
import type { ValuesCache } from './values.js';

/** What a worker's activities share. */
export interface Host {
  readonly build: Build;
  readonly cache: LogCache;
  readonly files?: FileStore;
  readonly admitted: Admitted;
  /** Loops that are bound without their factories. Those that have run are in `home`. */
  readonly bindings: Bindings;
  readonly home: OwnQueue;
  /** Absent if no loop has a workspace. `watched` drops a folder when its session has ended. */
  readonly workspaces?: {
    readonly folders: Folders;
    readonly watched: Bindings<Pick<BoundLoop, 'dispose'>>;
    readonly agents: WaitingAgents;
  };
  readonly clients: Clients;
  readonly nudges: Nudges;
  readonly values: ValuesCache;
  /** When the worker was made, which tells a newer build from an older. */
  readonly since: number;
  readonly progressPaceMs: number;
  readonly housekeeping: Housekeeping;
  readonly searchAttributes: boolean;
  readonly traceContent: boolean;
  readonly testClock: boolean;
}

const READ_MS = 20_000;

/** The run that scheduled this activity. */
export function ownRun(): RunId {
  return present(activityInfo().workflowExecution, 'workflow');
}

/** Reads a run from its history. Activities need that only for what the workflow has not told this worker's caches. */
export async function viewOf(run: RunId): Promise<RunView> {
  const client = getClient();
  const reader = RunReader.of(client, run);
  await reader.refresh({ client, timeoutMs: READ_MS });
  const handle = client.workflow.getHandle(run.workflowId, run.runId);
  const ask = <T>(name: string, ...args: unknown[]): Promise<T> =>
    client.withDeadline(Date.now() + READ_MS, () => handle.query<T, unknown[]>(name, ...args));
  // A worker that has run ahead of a legacy run's history fails one query, and then drops its copy.
  return reader.view(<T>(name: string, ...args: unknown[]) => ask<T>(name, ...args).catch(() => ask<T>(name, ...args)));
}

export function logOf(host: Host, run: RunId, nonce: string): LogSource {
  const checkMs = host.housekeeping.segmentCheckMs;
  return {
    nonce,
    segments: new Segments(getClient(), activityInfo().taskQueue, { session: run.workflowId, nonce, checkMs }),
    readTail: async (range) => (await viewOf(run)).readTail(range),
  };
}

export function ownLog(host: Host, nonce: string): LogSource {
  return logOf(host, ownRun(), nonce);
}

export async function originOf({ cache }: Host, nonce: string, run = ownRun()): Promise<Origin> {
  const origin = cache.origins.get(nonce) ?? (await viewOf(run)).state.origin;
  cache.origins.set(nonce, origin);
  return origin;
}

export async function offerFor(host: Host, { nonce, fingerprint, runtime }: Guard): Promise<Offer | undefined> {
  const { loop, context } = await originOf(host, nonce);
  return host.build.offerFor(loop, fingerprint, runtime ?? null, () => context);
}

/** The guard: the worker's loop, but only if it is the one that the session is pinned to. */
export async function pinnedOffer(host: Host, guard: Guard): Promise<Offer | undefined> {
  const offer = await offerFor(host, guard);
  if (offer?.pin.fingerprints.restore !== guard.fingerprint) return undefined;
  return (await misfit(host, offer, guard)) ? undefined : offer;
}

/** The loop's own state as it is stored, without its defaults. */
export function valuesOf({ values }: Host, guard: Guard): Promise<JsonObject> {
  return values.read(guard, async () => {
    const { state } = await viewOf(ownRun());
    const asScheduled = RunReader.of(getClient(), ownRun()).fold.values.get(guard.valuesAt);
    return asScheduled
      ? { values: asScheduled, valuesAt: guard.valuesAt }
      : { values: state.values, valuesAt: state.valuesAt };
  });
}

/** Says why the offer refuses this session's context or state, if it does. */
export async function misfit(host: Host, offer: Offer, guard: Guard): Promise<Change | undefined> {
  return offer.misfit((await originOf(host, guard.nonce)).context, await valuesOf(host, guard));
}

export async function drifted(host: Host, guard: Guard): Promise<Drifted> {
  const mayAdopt = (await offerFor(host, guard))?.hasOnDrift === true;
  return { kind: 'drift', ...(activityInfo().attempt > 1 && { retried: true }), ...(mayAdopt && { mayAdopt }) };
}

/** What the loop's own code is told about its session. */
export async function bindingOf(host: Host, { nonce }: Guard, offer: Offer): Promise<Binding> {
  const { parent, context } = await originOf(host, nonce);
  const loopId = ownRun().workflowId;
  return { sessionId: parent?.root ?? loopId, loopId, context: offer.parseContext(context) };
}

export function withBinding<T>(
  host: Host,
  guard: Guard,
  offer: Offer,
  work: (bound: BoundLoop) => Promise<T>,
): Promise<T> {
  const bind = async (): Promise<BoundLoop> => offer.bind(await bindingOf(host, guard, offer), undefined, false);
  return host.bindings.use(guard.nonce + guard.fingerprint, { bind }, work);
}

/** A legacy run has no home, and gets an instance on each worker that serves it. */
type AtHome = Guard & { readonly home?: { readonly id: string } };

function instanceKey({ nonce, fingerprint, home }: AtHome): string {
  return nonce + fingerprint + (home?.id ?? '');
}

/** True if this worker made the session an instance, and can no longer give it that one. */
export function hasLostInstance({ home }: Host, input: AtHome): boolean {
  return input.home !== undefined && home.hasLost(input.home.id, instanceKey(input));
}

/** As `withBinding`, with what the loop's factories have made for the session. They run if they have not yet. */
export function withInstance<T>(
  host: Host,
  input: AtHome,
  offer: Offer,
  work: (bound: BoundLoop) => Promise<T>,
): Promise<T> {
  if (hasLostInstance(host, input)) return Promise.reject(new Error("what the tool's factory had made is gone."));
  const key = instanceKey(input);
  const bind = async (): Promise<BoundLoop> => {
    const bound = await offer.bind(await bindingOf(host, input, offer));
    if (input.home) host.home.noteInstance(input.home.id, key);
    return bound;
  };
  const [server, { workflowId }] = [{ client: getClient(), timeoutMs: READ_MS }, ownRun()];
  return host.home.instances.use(
    key,
    { bind, hasEnded: () => hasIncarnationEnded(server, workflowId, input.nonce) },
    work,
  );
}

export async function spanOwner(
  host: Host,
  { nonce, trace }: Guard & { readonly trace?: TraceRef },
): Promise<SpanOwner> {
  const origin = await originOf(host, nonce);
  return { origin, sessionId: origin.parent?.root ?? ownRun().workflowId, trace };
}
