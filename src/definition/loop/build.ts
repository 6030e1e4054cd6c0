import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import type { Model } from '../../messages/inference.js';
import { LongloopError } from '../../session/errors.js';
import type { CheckKind, RuntimeChoice } from '../../session/state/pin.js';
import { contextForSources, type ReadContext } from './context.js';
import { invalidDefinition, parseDefinition, quoted, repeated } from '../fields.js';
import { isLoop, type Loop } from './loop.js';
import { Offer } from './offer.js';
import { hostedToolProblems } from '../policy/hosted-tools.js';
import { isRuntimeCatalog, type RuntimeCatalog } from '../runtimes/runtime-catalog.js';
import { nearestRuntime, selectRuntime, type Runtime } from '../runtimes/runtime-selection.js';
import { entriesOf, isToolFactory, Leases, type AbsentTools, type Listings } from '../tools/tool-entry.js';
import { driverFor, entryProblems } from './with-harness.js';
import type { WorkspaceDefinition } from './workspace.js';

export interface BuildOptions {
  readonly loops: readonly Loop[];
  /** Earlier definitions, for the sessions that are pinned to them. */
  readonly retained?: readonly Loop[];
  readonly runtimes?: RuntimeCatalog;
}

const loopList = z.array(z.custom<Loop>(isLoop, 'expected the result of defineLoop'));

const buildFields = z
  .strictObject({
    loops: loopList,
    retained: loopList.default([]),
    runtimes: z.custom<RuntimeCatalog>(isRuntimeCatalog, 'expected the result of defineRuntimeCatalog').optional(),
  })
  .refine(({ loops, retained }) => loops.length + retained.length > 0, 'loops: give at least one loop');

/** The delegates of these loops, their delegates, and so on. */
function delegatesBelow(loops: readonly Loop[]): Set<Loop> {
  const direct = ({ definition }: Loop): readonly Loop[] => definition.delegates;
  const found = new Set(loops.flatMap(direct));
  for (const loop of found) for (const delegate of direct(loop)) found.add(delegate);
  return found;
}

function namesOf(loops: Iterable<Loop>): string[] {
  return Array.from(loops, ({ name }) => name);
}

function runtimeModels(runtimes: RuntimeCatalog | undefined, loop: string): Model[] {
  return (runtimes?.entries ?? [])
    .filter(({ loops }) => loops?.includes(loop) ?? true)
    .flatMap((entry) => (entry.selectionKind === 'explicit' ? [...entry.aliases.values()] : []))
    .map(({ target }) => target);
}

/** The loops and runtimes of one worker. */
export class Build {
  /** The sorted names of the loops that a new session can run. */
  readonly loopNames: readonly string[];
  readonly #startable = new Map<string, Loop>();
  /** Every loop, the current ones before the retained ones. */
  readonly #all: readonly Loop[];
  readonly #runtimes?: RuntimeCatalog;
  readonly #leases = new Leases();
  /** The latest offer of each loop on each runtime, and for each context where the tool sources need one. */
  readonly #offers = new LRUCache<string, { readonly listings: Listings; readonly offer: Offer }>({ max: 1_000 });
  #closed = false;

  constructor(options: BuildOptions) {
    const { loops, retained, runtimes } = parseDefinition('worker', buildFields, options);
    const current = new Set([...loops, ...delegatesBelow(loops)]);
    const retainedDelegates = delegatesBelow(retained);
    this.#all = [...new Set([...current, ...retained, ...retainedDelegates])];
    this.#runtimes = runtimes;
    for (const loop of [...current, ...retainedDelegates]) {
      if (!this.#startable.has(loop.name)) this.#startable.set(loop.name, loop);
    }
    this.loopNames = [...this.#startable.keys()].sort();

    const known = namesOf(this.#all);
    const originals = new Set(Array.from(current, (loop) => loop.definition.original ?? loop));
    const twice = new Set([...repeated(namesOf(loops)), ...repeated(namesOf(originals))]);
    const unknownLoops = (runtimes?.entries ?? [])
      .flatMap((entry) => entry.loops ?? [])
      .filter((n) => !known.includes(n));
    const problems = [
      ...Array.from(twice, (name) => `loops: ${quoted([name])} is repeated (an earlier version belongs in retained)`),
      ...unknownLoops.map((name) => `runtimes: an entry names the loop ${quoted([name])}, which the worker lacks`),
      ...this.#all.flatMap(({ definition }) =>
        (runtimes?.entries ?? []).flatMap((entry) => entryProblems(definition, entry)),
      ),
      ...this.#all.flatMap(({ name, definition }) =>
        hostedToolProblems(definition, runtimeModels(runtimes, name)).map(
          (problem) => `loop ${quoted([name])}: ${problem}`,
        ),
      ),
    ];
    if (problems.length > 0) throw invalidDefinition('worker', problems);
  }

  get workspaces(): WorkspaceDefinition[] {
    return this.#all.flatMap(({ definition }) => definition.workspace ?? []);
  }

  get hasMemory(): boolean {
    return this.#all.some(({ definition }) => definition.memory);
  }

  get hasFactories(): boolean {
    return this.#all.some(({ definition }) => entriesOf(definition).some(isToolFactory));
  }

  /**
   * Gives the offer for a new session. A delegate is taken from its parent's offer, which may be a retained one.
   * Rejects with `unknown_loop`, `invalid_runtime` or `tools_unavailable`.
   */
  async start(
    loopName: string,
    choice: RuntimeChoice | undefined,
    parent?: Offer,
    readContext?: ReadContext,
  ): Promise<Offer> {
    const loop = parent?.delegates.find(({ name }) => name === loopName) ?? this.#startable.get(loopName);
    if (!loop) {
      const message = `The worker has no loop ${quoted([loopName])}. Its loops: ${quoted(this.loopNames)}.`;
      throw new LongloopError('unknown_loop', message);
    }
    if (loop.definition.sharesWorkspace && !parent?.delegates.includes(loop)) {
      throw new LongloopError(
        'invalid_input',
        `The loop ${quoted([loopName])} has workspace: 'parent', so it runs only as a delegate.`,
      );
    }
    return this.#offer(loop, selectRuntime(this.#runtimes, loopName, choice ?? {}), 'refuse', readContext);
  }

  /**
   * Gives the offer that has a pinned session's fingerprint, or else the one that a new session would get. If none
   * matches and an MCP server could not be listed, it rejects with `tools_unavailable`: that offer might have matched.
   */
  async offerFor(
    loopName: string,
    fingerprint: string,
    choice: RuntimeChoice | null,
    readContext?: ReadContext,
  ): Promise<Offer | undefined> {
    const runtime = choice && nearestRuntime(this.#runtimes, loopName, choice);
    const failures: unknown[] = [];
    let current: Offer | undefined;
    for (const loop of this.#all.filter(({ name }) => name === loopName)) {
      const offer = await this.#offer(loop, runtime, 'skip', readContext).catch(
        (error: unknown) => void failures.push(error),
      );
      if (offer?.pin.fingerprints.restore === fingerprint) return offer;
      if (loop === this.#startable.get(loopName)) current = offer;
    }
    if (failures.length > 0) throw failures[0];
    return current;
  }

  /** True if this loop is a delegate, at any depth, of one that has checks of this kind. */
  isBelowChecks(kind: CheckKind, loopName: string): boolean {
    const checking = this.#all.filter(({ definition }) => definition.checks?.some(({ on }) => on === kind));
    return namesOf(delegatesBelow(checking)).includes(loopName);
  }

  /** Releases the MCP servers. A server that another build still uses stays connected. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#leases.release();
  }

  async #offer(loop: Loop, runtime: Runtime | null, absent: AbsentTools, readContext?: ReadContext): Promise<Offer> {
    const { definition } = loop;
    const context = await contextForSources(definition, readContext);
    if (this.#closed) throw new LongloopError('tools_unavailable', 'The worker has shut down.');
    const listings = await this.#leases.list(entriesOf(definition), absent, context);
    const key = JSON.stringify([
      this.#all.indexOf(loop),
      runtime?.entry.profile,
      runtime?.alias,
      runtime?.model?.effort,
      context?.key,
      driverFor(definition, runtime)?.policy().version,
    ]);
    const made = this.#offers.get(key);
    if (made && [...listings].every(([source, tools]) => made.listings.get(source) === tools)) return made.offer;

    const offer = new Offer(definition, runtime, listings);
    this.#offers.set(key, { listings, offer });
    return offer;
  }
}
