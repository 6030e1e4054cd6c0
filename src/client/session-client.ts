import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { z } from 'zod';
import type { ContextOf, Loop } from '../definition/loop/loop.js';
import type { Attribution, Failure } from '../session/log/entries.js';
import { LongloopError, parseInput } from '../session/errors.js';
import { adoptInput, attributionInput, identifier } from '../session/protocol/inputs.js';
import { DEFAULT_TASK_QUEUE } from '../session/protocol/names.js';
import { SESSION_STATES } from '../session/views/status.js';
import { refuseUnfitConverter } from '../store/payloads.js';
import type { Endpoint } from './transport/address.js';
import { silenceOfWorkers } from './read/workers.js';
import { listSessions, summaryOf, type ListOptions, type SessionSummary } from './read/listing.js';
import { plan, type Plan, type PlanOptions } from '../operations/plan/plan.js';
import type { RehearseOptions } from '../operations/rehearsal/options.js';
import type { Rehearsal } from '../operations/rehearsal/report.js';
import type { Memory } from '../messages/memory.js';
import { operatorMemory } from './memory.js';
import { Session, type SessionOptions } from './session.js';
import type { FileStore } from '../files/store.js';
import { fileStoreShape } from '../files/temporal.js';
import { sweep, type SweepOptions, type Swept } from '../operations/deletion/file-sweep.js';

export interface SessionClientOptions {
  /** Default: `longloop`. */
  readonly taskQueue?: string;
  /** How long a request waits for a worker before it fails with `no_worker`. Default: 10 s. */
  readonly timeoutMs?: number;
  /** Has the server filter listings. The namespace must have longloop's search attributes. Default: false. */
  readonly searchAttributes?: boolean;
  /** The workers' file store. Default: the embedded server's, and on any other server none. */
  readonly files?: FileStore;
}

export interface AdoptAllOptions extends Attribution {
  readonly loop: string;
  /** The restore fingerprint to accept, as a plan gives it. */
  readonly fingerprint: string;
  /** Only the sessions that are pinned to this one. */
  readonly from?: string;
  readonly onProgress?: (done: number, total: number) => void;
}

export interface AdoptAllResult {
  readonly adopted: readonly string[];
  /** The sessions that did not adopt. Calling again tries only these. */
  readonly failed: readonly FailedSession[];
}

export interface ResumeAllOptions extends Attribution {
  readonly loop: string;
  /** Only the sessions that have all of these. */
  readonly labels?: readonly string[];
  readonly onProgress?: (done: number, total: number) => void;
}

export interface ResumeAllResult {
  /** The sessions that have taken up their exchange again. It may still be running. */
  readonly resumed: readonly string[];
  /** The sessions that could not. Calling again tries these, and any that has failed anew. */
  readonly failed: readonly FailedSession[];
}

interface FailedSession {
  readonly id: string;
  readonly error: Failure;
}

const clientOptions = z.strictObject({
  taskQueue: identifier.default(DEFAULT_TASK_QUEUE),
  timeoutMs: z.number().positive().default(10_000),
  searchAttributes: z.boolean().default(false),
  files: fileStoreShape.optional(),
});
const labels = z.array(z.string().refine((label) => label.isWellFormed(), 'must hold no lone surrogate')).optional();
const listOptions = z.strictObject({
  loop: z.string().optional(),
  context: z.unknown().optional(),
  state: z.enum([...SESSION_STATES, 'open']).optional(),
  labels,
  lastOutcome: z.enum(['answered', 'refused', 'limit', 'interrupted', 'failed']).optional(),
});
const adoptAllOptions = adoptInput.extend({ loop: identifier, from: adoptInput.shape.fingerprint.optional() });
const resumeAllOptions = attributionInput.unwrap().extend({ loop: identifier, labels });

/** The sessions of one task queue. It uses the Temporal client's namespace, data converter and interceptors. */
export class SessionClient {
  readonly #endpoint: Endpoint;

  constructor(client: Client, options: SessionClientOptions = {}) {
    refuseUnfitConverter(client.options.loadedDataConverter);
    this.#endpoint = { client, ...parseInput('client options', clientOptions, options) };
  }

  /** Gives a handle on a session, and makes no request. Give the loop's type to have its context and output checked. */
  session<L extends Loop = Loop>(id: string, options: SessionOptions<ContextOf<L>> = {}): Session<L> {
    return new Session(this.#endpoint, id, options);
  }

  /** Lists sessions from Temporal's visibility store, which may lag by a moment. It wakes no session and needs no worker. */
  async *list(options: ListOptions = {}): AsyncGenerator<SessionSummary> {
    const filter = parseInput('list options', listOptions, options);
    for await (const session of listSessions(this.#endpoint, filter)) yield summaryOf(session);
  }

  /** @internal */
  silenceOfWorkers(): Promise<number | undefined> {
    return silenceOfWorkers(this.#endpoint);
  }

  /** Gives a handle on one scope of memory. It needs the workers' file store, and no worker. `actor` is recorded with each write. */
  memory(scope: string, options: { readonly actor?: string } = {}): Memory {
    return operatorMemory(this.#endpoint, scope, options);
  }

  /** Says what a worker with these loops would do to the open sessions. It changes nothing. */
  plan(options: PlanOptions): Promise<Plan> {
    return plan(this.#endpoint, options);
  }

  /**
   * Asks the models of these loops for recorded turns of the open sessions, and says which turns change. No tool runs and
   * no session is written to. The model calls cost money, up to `maxCost`.
   */
  async rehearse(options: RehearseOptions): Promise<Rehearsal> {
    // It needs the price table, which is too large for every client to load.
    const { rehearse } = await import('../operations/rehearsal/live.js');
    return rehearse(this.#endpoint, options);
  }

  /** Removes from the file store what no session needs. Workers do this once a day by themselves. */
  sweep(options: SweepOptions = {}): Promise<Swept> {
    return sweep(this.#endpoint, options);
  }

  /** Has every open session of a loop adopt a fingerprint that the running workers offer. */
  async adoptAll({ onProgress, ...options }: AdoptAllOptions): Promise<AdoptAllResult> {
    const { loop, from, ...adoption } = parseInput('adoptAll options', adoptAllOptions, options);
    const ids: string[] = [];
    for await (const { id, fingerprint } of this.list({ loop, state: 'open' })) {
      if (!['', adoption.fingerprint].includes(fingerprint) && fingerprint === (from ?? fingerprint)) ids.push(id);
    }
    const { done, failed } = await forEach(ids, (id) => this.session(id).adopt(adoption), onProgress);
    return { adopted: done, failed };
  }

  /** Resumes every idle session of a loop whose last reply failed, as is needed after a provider's outage. */
  async resumeAll({ onProgress, ...options }: ResumeAllOptions): Promise<ResumeAllResult> {
    const { loop, labels, ...attribution } = parseInput('resumeAll options', resumeAllOptions, options);
    const ids: string[] = [];
    for await (const { id } of this.list({ loop, labels, state: 'idle', lastOutcome: 'failed' })) ids.push(id);
    const { done, failed } = await forEach(ids, (id) => this.session(id).resume(attribution), onProgress);
    return { resumed: done, failed };
  }
}

/** Gives a command to many sessions, a few at a time. It stops only if there is no worker or no server. */
async function forEach(
  ids: readonly string[],
  command: (id: string) => Promise<unknown>,
  onProgress?: (done: number, total: number) => void,
): Promise<{ done: string[]; failed: FailedSession[] }> {
  const done: string[] = [];
  const failed: FailedSession[] = [];
  const commandOne = async (id: string): Promise<void> => {
    try {
      await command(id);
      done.push(id);
    } catch (error) {
      if (!(error instanceof LongloopError) || ['no_worker', 'no_server'].includes(error.code)) throw error;
      failed.push({ id, error: { code: error.code, message: error.message } });
    }
    onProgress?.(done.length + failed.length, ids.length);
  };
  await pMap(ids, commandOne, { concurrency: 8 });
  return { done: done.sort(), failed };
}
