import pMap from 'p-map';
import { Build, type BuildOptions } from '../../definition/loop/build.js';
import { changesBetween } from '../../definition/policy/drift.js';
import type { Offer } from '../../definition/loop/offer.js';
import { mayAdoptItself } from '../../session/rules/drift-rules.js';
import { LongloopError } from '../../session/errors.js';
import { SESSION_WORKFLOW } from '../../session/protocol/names.js';
import { approvalBasis, type Change, type Pin } from '../../session/state/pin.js';
import { editsBetween, textChanges, type TextChange } from '../../session/log/policy-texts.js';
import { listWorkflows } from '../../store/executions.js';
import type { Endpoint } from '../../client/transport/address.js';
import { hasCode } from '../../client/transport/failures.js';
import { listSessions, type Listed } from '../../client/read/listing.js';
import { misfitsAmong } from './misfits.js';
import { loggedTexts } from '../../client/read/policy.js';
import { look, type Look } from '../../client/read/look.js';
import { lastPoll } from '../../client/transport/workers.js';

export interface PlanOptions extends BuildOptions {
  /** Allows a task queue that has neither workers nor sessions, which is otherwise taken to be mistyped. */
  readonly firstDeploy?: boolean;
}

/** Open sessions to which a build would do the same. */
export interface PlanGroup {
  readonly action: 'keep' | 'adopt' | 'block';
  readonly loop: string;
  /** The restore fingerprint that they are pinned to. */
  readonly from: string;
  /** The one that the build offers them, which `adoptAll` takes. Empty if it lacks their loop, or refuses their context or state. */
  readonly fingerprint: string;
  readonly changes: readonly Change[];
  /** The old and new texts behind the changes that show digests. */
  readonly texts: readonly TextChange[];
  readonly sessions: readonly string[];
  /** Pending approvals that would be asked again once the change is adopted. */
  readonly askedAgain: readonly { readonly session: string; readonly tool: string }[];
  /** Open waits whose tool the build changes or removes. */
  readonly waiting: readonly { readonly session: string; readonly tool: string }[];
}

export interface Plan {
  readonly groups: readonly PlanGroup[];
  /** Numbers of sessions. */
  readonly totals: Readonly<Record<PlanGroup['action'], number>>;
}

/** What a build would do to one session. */
type Fate = Pick<PlanGroup, 'action' | 'fingerprint' | 'changes' | 'texts'>;

/** One session that stands for all that share its pin. */
interface Witness {
  readonly seen: Look;
  readonly pin: Pin;
}

const ORDER: readonly PlanGroup['action'][] = ['block', 'adopt', 'keep'];

export async function plan(endpoint: Endpoint, { firstDeploy, ...options }: PlanOptions): Promise<Plan> {
  const build = new Build(options);
  try {
    const alike = new Map<string, Listed[]>();
    for await (const session of listSessions(endpoint, { state: 'open' })) {
      if (session.fingerprint === '') continue;
      const others = alike.get(session.fingerprint);
      if (others) others.push(session);
      else alike.set(session.fingerprint, [session]);
    }
    if (alike.size === 0 && !firstDeploy) await refuseUnusedQueue(endpoint);
    const groups = (
      await pMap(alike.values(), (sessions) => groupsFor(endpoint, build, sessions), { concurrency: 4 })
    ).flat();
    const total = (action: PlanGroup['action']): number =>
      groups.reduce((sum, group) => sum + (group.action === action ? group.sessions.length : 0), 0);
    return { groups, totals: { keep: total('keep'), adopt: total('adopt'), block: total('block') } };
  } finally {
    await build.close();
  }
}

/** An empty plan passes any check, so it must not come from a wrong task queue or namespace. */
async function refuseUnusedQueue(endpoint: Endpoint): Promise<void> {
  const { taskQueue, client } = endpoint;
  if ((await lastPoll(endpoint, taskQueue)) !== undefined) return;
  const { done } = await listWorkflows(endpoint, { query: `WorkflowType = '${SESSION_WORKFLOW}'`, taskQueue }).next();
  if (!done) return;
  throw new LongloopError(
    'no_worker',
    `The task queue "${taskQueue}" in the namespace "${client.options.namespace}" has no worker and no session. ` +
      'Check both names. If nothing is deployed there yet, pass firstDeploy.',
  );
}

/** Plans for sessions that share a pin. One of them is read, if the build changes that pin or needs a context. */
async function groupsFor(endpoint: Endpoint, build: Build, sessions: readonly Listed[]): Promise<PlanGroup[]> {
  const [{ loop, fingerprint: from, runtime }] = sessions as [Listed];
  let witness: Promise<Witness> | undefined;
  const readWitness = (): Promise<Witness> => (witness ??= anyWitness(endpoint, sessions));
  const offer = await build.offerFor(loop, from, runtime, async () => (await readWitness()).seen.state.origin.context);
  const fingerprint = offer?.pin.fingerprints.restore ?? '';
  const pin = offer && fingerprint !== from ? (await readWitness()).pin : undefined;
  const changes = offer ? (pin ? changesBetween(pin, offer.pin) : []) : [{ field: 'loop', was: loop, now: null }];
  const texts = offer && pin ? await textsBetween(await readWitness(), offer) : [];
  const misfits = offer && (await misfitsAmong(endpoint, offer, sessions));

  const fateOf = ({ id, left }: Listed): Fate => {
    const misfit = misfits?.get(id);
    if (misfit) return { action: 'block', fingerprint: '', changes: [misfit], texts: [] };
    const adopts = offer?.adopts(changes) && mayAdoptItself(left, fingerprint);
    return { action: fingerprint === from ? 'keep' : adopts ? 'adopt' : 'block', fingerprint, changes, texts };
  };
  const alike = new Map<string, { fate: Fate; members: Listed[] }>();
  for (const session of sessions) {
    const fate = fateOf(session);
    const key = JSON.stringify([ORDER.indexOf(fate.action), misfits?.get(session.id)]);
    const group = alike.get(key) ?? { fate, members: [] };
    alike.set(key, group);
    group.members.push(session);
  }

  const changesTool = (tool: string): boolean =>
    !!pin && !!offer && approvalBasis(pin, tool) !== approvalBasis(offer.pin, tool);
  const sorted = [...alike].sort(([a], [b]) => (a < b ? -1 : 1));
  return sorted.map(([, { fate, members }]) => {
    const askedAgain = members.flatMap(({ id, approvals }) =>
      approvals.filter(changesTool).map((tool) => ({ session: id, tool })),
    );
    const waiting = members.flatMap(({ id, waits = [] }) =>
      waits.filter((tool) => !offer || changesTool(tool)).map((tool) => ({ session: id, tool })),
    );
    return { ...fate, loop, from, sessions: members.map(({ id }) => id).sort(), askedAgain, waiting };
  });
}

async function textsBetween({ seen, pin }: Witness, offer: Offer): Promise<TextChange[]> {
  const edits = editsBetween(pin, offer.pin);
  const old = await loggedTexts(
    seen,
    edits.map(({ was }) => was),
  );
  return textChanges(edits, { ...old, ...(offer.recordsPolicy && offer.texts) });
}

/** Reads the first session that still has the listed pin. A listing lags, so some may have moved on or gone. */
async function anyWitness(endpoint: Endpoint, sessions: readonly Listed[]): Promise<Witness> {
  // The newest session is the likeliest to have its texts in its log.
  for (const { id, fingerprint } of sessions.toSorted((a, b) => b.startedAt - a.startedAt)) {
    const seen = await look({ endpoint, id }).catch((error: unknown) => {
      if (hasCode(error, 'not_found')) return undefined;
      throw error;
    });
    if (seen?.state.pin?.fingerprints.restore === fingerprint) return { seen, pin: seen.state.pin };
  }
  throw new LongloopError('conflict', 'Sessions changed while the plan was being made. Make it again.');
}
