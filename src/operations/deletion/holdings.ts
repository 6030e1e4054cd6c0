import pMap from 'p-map';
import { LongloopError } from '../../session/errors.js';
import { ownedIdPrefix, workId } from '../../session/frozen/ids.js';
import { segmentsOf, type LogRecord } from '../../session/log/entries.js';
import type { SegmentLink } from '../../session/log/segment-links.js';
import { isWork } from '../../session/log/wait-entries.js';
import type { SessionState } from '../../session/state/state.js';
import { describeWorkflow, isOpen, memoIn, type Execution } from '../../store/executions.js';
import type { RunFold } from '../../store/history/run-fold.js';
import { RunReader } from '../../store/history/run-reader.js';
import { parsePart } from '../../store/log-reader.js';
import { hashesOfIndex } from '../../store/receipt-index.js';
import { lostSegmentIn, type Segments } from '../../store/segments.js';
import { askServer, isNotFound } from '../../store/server-calls.js';
import { segmentsAt, type Endpoint } from '../../client/transport/address.js';
import { AT_ONCE, terminate } from './removal.js';

/** One log of a session or of a delegate. An erasure begins a new one, under another nonce. */
interface Incarnation {
  readonly session: string;
  readonly nonce: string;
  /** As its last run left it. */
  readonly state: SessionState;
}

/**
 * What is to be deleted of a session. It is found from the chain of runs and from their logs, which need no worker and,
 * unlike a listing, cannot lag.
 */
export class Holdings {
  readonly incarnations: Incarnation[] = [];
  /** By run id. Each comes before the one that names it, so a deletion that is cut short can still find what is left. */
  readonly runs = new Map<string, Execution>();
  /** The ids of the `loopWork` of each wait for one of the team's workflows or activities. */
  readonly waits: string[] = [];
  readonly #endpoint: Endpoint;

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
  }

  hasNonce(nonce: string | undefined): boolean {
    return this.incarnations.some((incarnation) => incarnation.nonce === nonce);
  }

  /** Adds runs of one session, given newest first, and all that their logs name. It ends the delegates that it finds. */
  async addRuns(runs: readonly Execution[]): Promise<void> {
    for (const run of runs) {
      if (!this.runs.has(run.runId) && !this.hasNonce(memoIn(run)?.nonce)) await this.#addLog(run);
    }
    for (const run of runs.toReversed()) this.runs.set(run.runId, run);
  }

  async addDelegate(workflowId: string): Promise<void> {
    const found = await describeWorkflow(this.#endpoint, workflowId);
    if (!found) return;
    const last = isOpen(found) ? await terminate(this.#endpoint, found) : found;
    await this.addRuns(await runsUpTo(this.#endpoint, last));
  }

  /** Adds the current run of each of these workflows that exists. */
  async addWorkflows(ids: Iterable<string>): Promise<void> {
    const found = await pMap(ids, (id) => describeWorkflow(this.#endpoint, id), AT_ONCE);
    for (const run of found) if (run) this.runs.set(run.runId, run);
  }

  async #addLog(run: Execution): Promise<void> {
    const { state, tail } = await foldOf(this.#endpoint, run);
    const nonce = memoIn(run)?.nonce ?? state.origin.nonce;
    if (nonce === '' || this.hasNonce(nonce)) return;
    this.incarnations.push({ session: run.workflowId, nonce, state });

    const segments = segmentsAt({ endpoint: this.#endpoint, id: run.workflowId }, nonce);
    const [values, delegates, waits] = [new Set<string>(), new Set<string>(), new Set<string>()];
    const note = (record: LogRecord): void => {
      for (const hash of segmentsOf(record)) values.add(hash);
      if (record.type === 'waiting' && isWork(record.wait)) waits.add(workId(nonce, record.id));
      // The log of a fork also names the delegates of its source.
      if (record.type === 'delegated' && record.session.startsWith(ownedIdPrefix('delegate', nonce)))
        delegates.add(record.session);
    };
    tail.records.forEach(note);
    const parts = await readSealed(segments, tail.sealed, note);
    const hashes = [...values, ...(await hashesOfIndex(segments, state.sealedReceipts?.index)), ...parts];

    await pMap(delegates, (id) => this.addDelegate(id), AT_ONCE);
    this.waits.push(...waits);
    const deliveries = workId(nonce, run.runId);
    await this.addWorkflows([...waits, deliveries, ...hashes.map((hash) => segments.workflowId(hash))]);
  }
}

/** Gives a run, and those that it continues or was reset from, newest first, as far as the server still has them. */
export async function runsUpTo(endpoint: Endpoint, last: Execution): Promise<Execution[]> {
  const { workflowService, options } = endpoint.client;
  const runs = new Map([[last.runId, last]]);
  for (const { workflowId, runId } of runs.values()) {
    const request = { namespace: options.namespace, execution: { workflowId, runId }, maximumPageSize: 1 };
    const page = await askServer(endpoint, () => workflowService.getWorkflowExecutionHistory(request)).catch(
      (error: unknown) => {
        if (!isNotFound(error)) throw error;
      },
    );
    const started = page?.history?.events?.[0]?.workflowExecutionStartedEventAttributes;
    for (const earlier of [started?.originalExecutionRunId, started?.continuedExecutionRunId]) {
      const found = earlier && !runs.has(earlier) && (await describeWorkflow(endpoint, workflowId, earlier));
      if (found) runs.set(found.runId, found);
    }
  }
  return [...runs.values()];
}

/** A session that is damaged must still be deletable, so this gives as much of a run as can be read. */
async function foldOf(endpoint: Endpoint, run: Execution): Promise<RunFold> {
  const reader = RunReader.of(endpoint.client, run);
  await reader.refresh(endpoint).catch((error: unknown) => {
    if (!(error instanceof LongloopError) || !['log_lost', 'not_found', 'invalid_input'].includes(error.code))
      throw error;
  });
  return reader.fold;
}

/** Shows `note` each sealed record that is not lost, and gives the hashes of the sealed parts, oldest first. */
async function readSealed(
  segments: Segments,
  sealed: readonly SegmentLink[],
  note: (record: LogRecord) => void,
): Promise<string[]> {
  const numbers = new Map(sealed.map(({ hash, n }) => [hash, n]));
  for (const hash of numbers.keys()) {
    const part = await segments.read(hash).then(parsePart, lostSegmentIn);
    if (typeof part === 'string') continue;
    for (const link of part.earlier) numbers.set(link.hash, link.n);
    part.records.forEach(note);
  }
  return [...numbers].sort(([, a], [, b]) => a - b).map(([hash]) => hash);
}
