import { setTimeout as sleep } from 'node:timers/promises';
import { Context, getClient } from '@temporalio/activity';
import type { Offer } from '../src/definition/loop/offer.js';
import type { WorkspaceAccess } from '../src/definition/loop/workspace.js';
import { SessionFiles } from '../src/files/temporal.js';
import { errorText } from '../src/messages/text.js';
import { LongloopError } from '../src/session/errors.js';
import { WORKSPACE_TEXT } from '../src/session/frozen/texts.js';
import { present } from '../src/session/present.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import type { Drifted, RunOutcome, SetUpOutcome } from '../src/session/protocol/outcomes.js';
import { accessOf, type FilesOwner } from '../src/session/state/workspace.js';
import { hasIncarnationEnded } from '../src/store/incarnation.js';
import type { Claim, Folders, Lease } from '../src/workspace/folders.js';
import { byName, type Objects } from '../src/workspace/snapshots/objects.js';
import { attachmentsFor } from './attachments.js';
import { CallFiles, someOf } from './call-files.js';
import { bindingOf, drifted, ownRun, pinnedOffer, type Host } from './host.js';
import type { OpenedCall, RunInput } from './tools.js';

const RETRY_MS = { first: 250, longest: 5_000 };
const REQUEST_MS = 20_000;

/** Waits out a store that is down, for as long as the attempt lasts. */
function patiently(objects: Objects, signal: AbortSignal): Objects {
  const again = async <T>(request: () => Promise<T>): Promise<T> => {
    for (let pauseMs = RETRY_MS.first; ; pauseMs = Math.min(2 * pauseMs, RETRY_MS.longest)) {
      try {
        return await request();
      } catch (error) {
        if (signal.aborted || !(error instanceof LongloopError) || error.code !== 'store_unavailable') throw error;
        if (pauseMs === RETRY_MS.first)
          Context.current().log.warn('A workspace waits for the file store', { error: errorText(error) });
        await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
      }
    }
  };
  return { put: (bytes) => again(() => objects.put(bytes)), get: (name) => again(() => objects.get(name)) };
}

/** Lends the worker's folders, and has this owner's removed once its session is closed, deleted or erased. */
function withFolders<T>(
  host: Host,
  { session, nonce }: FilesOwner,
  work: (folders: Folders) => Promise<T>,
): Promise<T> {
  const { folders, watched } = present(host.workspaces, 'cache of workspaces');
  const server = { client: getClient(), timeoutMs: REQUEST_MS };
  const dispose = (): Promise<void> => {
    folders.drop(nonce);
    return Promise.resolve();
  };
  const hasEnded = async (): Promise<boolean> => !folders.has(nonce) || hasIncarnationEnded(server, session, nonce);
  return watched.use(nonce, { bind: () => Promise.resolve({ dispose }), hasEnded }, () => work(folders));
}

/** Runs the loop's `setup` in an empty folder, and makes the first snapshot. */
export async function setUp(host: Host, guard: Guard): Promise<SetUpOutcome | Drifted> {
  const offer = await pinnedOffer(host, guard);
  if (!offer) return drifted(host, guard);
  const definition = present(offer.workspace, 'workspace');
  const { cancellationSignal: signal } = Context.current();
  const owner = { session: ownRun().workflowId, nonce: guard.nonce };
  try {
    const objects = await new SessionFiles(getClient(), host.files, owner).forWriting(guard.store);
    if (!objects) throw new Error('The worker has no file store. Give it one as `files`.');
    await objects.checkStore();
    const { context } = await bindingOf(host, guard, offer);
    const own = { key: owner.nonce, definition, objects: patiently(byName(objects), signal) };
    const { snapshot, unkept } = await withFolders(host, owner, (folders) =>
      folders.setUp(own, signal, (dir) => definition.setup?.({ dir, context, signal })),
    );
    const home = host.home.offerTo(owner.session);
    return {
      kind: 'set_up',
      snapshot,
      store: objects.store,
      home,
      ...(unkept.length > 0 && { unkept: someOf(unkept) }),
    };
  } catch (error) {
    // A worker that is stopping leaves the work to another.
    if (signal.aborted || (error instanceof LongloopError && error.code === 'store_unavailable')) throw error;
    return {
      kind: 'failed',
      error: { code: 'setup_failed', message: `${WORKSPACE_TEXT.setup} failed: ${errorText(error)}` },
    };
  }
}

/** Lends the files that the log names. */
export function leaseFiles<T>(
  host: Host,
  input: Guard & Pick<RunInput, 'files'> & Pick<Claim, 'mayMend'>,
  offer: Offer,
  access: WorkspaceAccess,
  signal: AbortSignal,
  work: (lease: Lease) => Promise<T>,
): Promise<T> {
  const { files, store, nonce, hasParts, mayMend } = input;
  const { snapshot, owner = { session: ownRun().workflowId, nonce } } = present(files, 'workspace');
  const objects = patiently(
    byName(new SessionFiles(getClient(), host.files, owner).in(present(store, 'store'))),
    signal,
  );
  const claim = {
    key: owner.nonce,
    definition: present(offer.workspace, 'workspace'),
    objects,
    snapshot,
    access,
    signal,
    mayMend,
    skills: offer.skills,
    attachments: hasParts && { session: nonce, list: async () => (await attachmentsFor(host, input, []))(signal)() },
  };
  return withFolders(host, owner, (folders) => folders.use(claim, work));
}

/**
 * Runs an attempt with the files that the log names, if its tool uses them. Its changes count only if it ends with a result
 * or a wait, which then names the new snapshot.
 */
export function withFiles(
  host: Host,
  input: RunInput,
  opened: OpenedCall,
  signal: AbortSignal,
  work: () => Promise<RunOutcome>,
): Promise<RunOutcome> {
  const { files, store } = input;
  const access = accessOf(opened.offer.pin, opened.call.name);
  if (!access) return work();
  if (!files || store === undefined)
    return Promise.resolve({ kind: 'not_run', why: 'the workspace has not been set up yet.' });
  const mayMend = opened.offer.isWorkspaceTool(opened.call.name);
  return leaseFiles(host, { ...input, mayMend }, opened.offer, access, signal, async (lease) => {
    const own = (opened.files = new CallFiles(lease, files.snapshot));
    const outcome = await work();
    if (outcome.kind !== 'result' && outcome.kind !== 'wait') return outcome;
    await own.commit();
    return own.isRolledBack ? { ...outcome, state: undefined } : { ...outcome, snapshot: own.snapshot };
  });
}
