import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, rmSync, writeFileSync, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import type { Agent, Driver } from '../src/definition/loop/harness.js';
import type { Offer } from '../src/definition/loop/offer.js';
import { hasCostLimit } from '../src/definition/policy/prices.js';
import type { Content } from '../src/messages/values.js';
import { LongloopError } from '../src/session/errors.js';
import { shortDigest } from '../src/session/frozen/ids.js';
import type { Position } from '../src/session/log/entries.js';
import { present } from '../src/session/present.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import type { WorkspaceState } from '../src/session/state/workspace.js';
import { refuseNewerVersion } from '../src/store/versions.js';
import { ATTACHMENTS_PATH, layOut } from '../src/workspace/attachments.js';
import type { Lease } from '../src/workspace/folders.js';
import { rawName } from '../src/workspace/names.js';
import { remove } from '../src/workspace/remove.js';
import { attachmentsFor } from './attachments.js';
import { originOf, type Host } from './host.js';
import { leaseFiles } from './workspace.js';

// Beside the workspace, a snapshot holds the agent's home and a bookmark. No sandbox sees the bookmark.
const HOME = 'home';
const BOOKMARK = 'agent.json';

const bookmarkShape = z.object({
  v: z.literal(1),
  /** The agent's name, with the nonce of a delegate, which shares these files with others. */
  owner: z.string(),
  /** The agent's own id for the conversation. */
  session: z.string(),
  /** The last entry that it has been told of. */
  told: z.object({ offset: z.int(), digest: z.string() }),
  mode: z.string().nullable(),
  /** A digest of the system text that it has had. */
  system: z.string(),
});
export type Bookmark = z.infer<typeof bookmarkShape>;

export interface StayInput extends Guard {
  readonly files?: Pick<WorkspaceState, 'snapshot' | 'owner'>;
}

/** An agent's time on this worker: its hold on the session's folder, and its process. It may last for many activities. */
export class Stay {
  /** Absent if the agent has no history here. */
  bookmark?: Bookmark;
  readonly #host: Host;
  readonly #offer: Offer;
  readonly #driver: Driver;
  readonly #ended = new AbortController();
  #agent?: Agent;
  #lease?: Lease;
  #released: Promise<unknown> = Promise.resolve();
  #ending?: Promise<void>;
  #root = '';
  #owner = '';
  /** The snapshot that the folder and the process are at. It is empty while they are moving on. */
  #snapshot = '';
  #started?: Pick<Bookmark, 'session' | 'mode' | 'system'>;

  private constructor(host: Host, offer: Offer) {
    this.#host = host;
    this.#offer = offer;
    this.#driver = present(offer.driver, 'harness');
  }

  /**
   * Lends the session's stay, with the files that the log names. Its agent is running only if it made that very snapshot
   * and has been suspended since. Whatever `work` does and does not save is rolled back.
   */
  static async use<T>(
    host: Host,
    input: StayInput,
    offer: Offer,
    signal: AbortSignal,
    work: (stay: Stay) => Promise<T>,
  ): Promise<T> {
    const { agents } = present(host.workspaces, 'cache of workspaces');
    const waiting = agents.take(input.nonce);
    const isCurrent = waiting instanceof Stay && waiting.#fits(input, offer);
    if (!isCurrent) await waiting?.end();
    const stay = isCurrent ? waiting : new Stay(host, offer);
    const end = (): void => void stay.end();
    signal.addEventListener('abort', end);
    try {
      signal.throwIfAborted();
      if (!isCurrent) await stay.#open(input);
      return await work(stay);
    } finally {
      signal.removeEventListener('abort', end);
      if (stay.isRunning && stay.#snapshot) agents.keep(input.nonce, stay, stay.#driver.keepAliveMs);
      else await stay.end();
    }
  }

  get isRunning(): boolean {
    return this.#agent?.hasEnded === false;
  }

  /** Set if the workspace's `prepare` has failed. The agent may mend the cause, and only the next stay runs it again. */
  get prepareError(): string | undefined {
    return this.#lease?.prepareError;
  }

  /**
   * Gives the agent in this mode, and starts it unless it is running so. `system` is a text that it must yet be told.
   * `parts` are attachments that have only now passed their checks.
   */
  async agent(
    input: StayInput,
    mode: string | null,
    signal: AbortSignal,
    parts: readonly Content[] = [],
  ): Promise<{ agent: Agent; wasRunning: boolean; system?: string }> {
    this.#snapshot = '';
    const running = this.isRunning && this.#started?.mode === mode ? this.#agent : undefined;
    if (running && parts.length === 0) return { agent: running, wasRunning: true };
    if (!running) await this.#agent?.stop();
    const attached = input.hasParts ? await (await attachmentsFor(this.#host, input, parts))(signal)() : [];
    await layOut(join(this.#scratch, 'attachments'), attached);
    return running ? { agent: running, wasRunning: true } : this.#start(input, mode);
  }

  /** Suspends the agent, and stores the files and its home. `told` is how far it has now heard the log. */
  async save(told: Position): Promise<string> {
    const bookmark: Bookmark = { v: 1, owner: this.#owner, ...present(this.#started, 'agent'), told };
    const { snapshot } = await present(this.#agent, 'agent').suspend(() => {
      // The random id makes each step's snapshot differ, so that its name tells whether the log has that step.
      writeFileSync(join(this.#root, BOOKMARK), JSON.stringify({ ...bookmark, step: randomUUID() }));
      return present(this.#lease, 'lease').checkpoint();
    });
    [this.bookmark, this.#snapshot] = [bookmark, snapshot];
    return snapshot;
  }

  /** Stops the agent and gives the folder back. */
  end(): Promise<void> {
    return (this.#ending ??= this.#end().catch(() => undefined));
  }

  get #scratch(): string {
    return `${this.#root}-agent`;
  }

  #fits({ files, fingerprint }: StayInput, offer: Offer): boolean {
    const isSameLoop = this.#offer.pin.fingerprints.restore === fingerprint && offer.driver === this.#driver;
    return this.isRunning && isSameLoop && this.#snapshot === files?.snapshot && !this.#agent?.hasMoved();
  }

  async #open(input: StayInput): Promise<void> {
    const { signal } = this.#ended;
    const ended = new Promise((resolve) => {
      signal.addEventListener('abort', resolve);
    });
    const lease = await new Promise<Lease>((resolve, reject) => {
      this.#released = leaseFiles(this.#host, { ...input, mayMend: true }, this.#offer, 'write', signal, (lent) => {
        resolve(lent);
        return ended;
      }).catch(reject);
    });
    [this.#lease, this.#root] = [lease, dirname(lease.workspace.dir)];
    this.#owner = [this.#offer.pin.manifest.agent?.name, ...(input.files?.owner ? [input.nonce] : [])].join('/');
    const path = join(this.#root, BOOKMARK);
    if (!existsSync(path)) return;
    const stored = z.looseObject({ v: z.number() }).parse(JSON.parse(readFileSync(path, 'utf8')));
    refuseNewerVersion("The agent's bookmark", stored);
    if (stored.owner === this.#owner) this.bookmark = bookmarkShape.parse(stored);
  }

  async #start({ nonce }: StayInput, mode: string | null): ReturnType<Stay['agent']> {
    const { model, limits, system: own } = this.#offer.resolve(mode);
    const { parent } = await originOf(this.#host, nonce);
    if (!this.#driver.gateway && (parent?.tokens ?? parent?.cost) !== undefined)
      throw new LongloopError(
        'invalid_definition',
        "The parent has a budget, and only a gateway measures an agent's usage.",
      );
    const schema = this.#offer.output?.jsonSchema;
    const form = schema && `End each turn with nothing but JSON that satisfies this schema: ${JSON.stringify(schema)}`;
    const system = [own, form].filter(Boolean).join('\n\n');

    const [home, scratch] = [join(this.#root, HOME), join(this.#scratch, 'process')];
    if (!this.bookmark) await remove(rawName(home));
    rmSync(scratch, { recursive: true, force: true });
    for (const folder of [home, scratch]) mkdirSync(folder, { recursive: true, mode: 0o700 });
    if (this.#ending) throw new Error('The step was stopped.');
    const agent = (this.#agent = this.#driver.start({
      sandbox: present(this.#offer.workspace, 'workspace').sandbox,
      dir: present(this.#lease, 'lease').workspace.dir,
      home,
      scratch,
      mounts: [{ source: join(this.#scratch, 'attachments'), target: ATTACHMENTS_PATH }],
      model,
      system,
      needsPrices: hasCostLimit(limits) || parent?.cost !== undefined,
    }));
    const { session, hasSystem } = await agent.open(this.bookmark?.session);
    this.#started = { session, mode, system: shortDigest(system) };
    const isKnown = hasSystem || this.#started.system === this.bookmark?.system;
    return { agent, wasRunning: false, system: isKnown ? undefined : system };
  }

  async #end(): Promise<void> {
    try {
      await this.#agent?.stop();
      // This stores nothing. It tells the cache that the folder is still as it was saved.
      if (this.#snapshot) await this.#lease?.commit();
    } finally {
      if (this.#root) rmSync(this.#scratch, { recursive: true, force: true });
      this.#ended.abort();
      await this.#released;
    }
  }
}
