import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { byteLength } from '../messages/text.js';
import type { Stored } from '../session/log/entries.js';
import { LongloopError, refuseOver } from '../session/errors.js';
import { ownedIdPrefix, shortDigest } from '../session/frozen/ids.js';
import { INLINE_BYTES } from '../session/frozen/thresholds.js';
import { SEGMENT_WORKFLOW } from '../session/protocol/names.js';
import type { SegmentOwner } from '../session/log/segment-links.js';
import { MESSAGE_BYTES, SEGMENT_BYTES } from '../session/log/sizes.js';
import { deleteWorkflow, describeWorkflow, isOpen, listWorkflows, memoIn, type Execution } from './executions.js';
import { decodePayload } from './payloads.js';
import { askServer, isNotFound, type Server } from './server-calls.js';
import { refuseNewerVersion } from './versions.js';

const REQUEST_MS = 60_000;
const AT_ONCE = { concurrency: 4 };
/** Room for the message format around a value that is itself at the limit. */
const ENVELOPE_BYTES = 4_096;
const OWNER_KEY = 'longloop.owner';

/** The nonce of the log that a listed segment belongs to. A segment that 0.2.0 wrote does not say. */
export function ownerOf({ memo }: Pick<Execution, 'memo'>): string | undefined {
  const nonce = memo?.[OWNER_KEY];
  return typeof nonce === 'string' ? nonce : undefined;
}

function contentHash(bytes: Uint8Array): string {
  return createHash('sha256').update(bytes).digest('hex').slice(0, 32);
}

export function refuseOversized(json: string, what: string): void {
  const bytes = byteLength(json);
  if (bytes > MESSAGE_BYTES + ENVELOPE_BYTES) refuseOver(MESSAGE_BYTES, bytes, what, 'Split it, or pass a reference.');
}

/** A segment is gone or damaged. */
class LostSegmentError extends LongloopError {
  readonly segment: string;

  constructor(segment: string, what: 'gone' | 'damaged') {
    super('log_lost', `Part of the session's log is ${what}: the workflow ${segment} held it.`);
    this.segment = segment;
  }
}

/** Gives the workflow id of the segment that an error says is lost. It throws any other error again. */
export function lostSegmentIn(error: unknown): string {
  if (error instanceof LongloopError && 'segment' in error) return error.segment as string;
  throw error;
}

/** What a segment's workflow was started with, and so what it takes to start it again. */
interface Contents {
  readonly owner: SegmentOwner;
  readonly compressed: Uint8Array;
  readonly taskQueue: string;
}

/** The segments of one incarnation of a session. Each is addressed by the hash of its bytes. */
export class Segments {
  /** The workflow ids of those that this object has written, oldest first. */
  readonly written = new Set<string>();
  readonly #server: Server;
  readonly #taskQueue: string;
  readonly #owner: SegmentOwner;

  constructor(client: Client, taskQueue: string, owner: Omit<SegmentOwner, 'v'>) {
    this.#server = { client, timeoutMs: REQUEST_MS };
    this.#taskQueue = taskQueue;
    this.#owner = { v: 1, ...owner };
  }

  workflowId(hash: string): string {
    const { nonce } = this.#owner;
    return ownedIdPrefix('segment', nonce) + shortDigest(`${nonce}/${hash}`);
  }

  /** Writes a segment and gives its hash. Writing the same bytes again does nothing. */
  async write(bytes: Uint8Array): Promise<string> {
    const hash = contentHash(bytes);
    const compressed = new Uint8Array(await promisify(gzip)(bytes));
    this.written.add(this.workflowId(hash));
    await this.#start(this.workflowId(hash), { owner: this.#owner, compressed, taskQueue: this.#taskQueue });
    return hash;
  }

  /** Reads a segment, with no worker. Rejects with `log_lost` if it is gone or damaged. */
  async read(hash: string): Promise<Buffer> {
    return (await this.#read(this.workflowId(hash))).bytes;
  }

  /** Reads every segment that the visibility store lists, in no order. It leaves out those that are lost. */
  async *readAll(): AsyncGenerator<{ hash: string; bytes: Buffer }> {
    for (const workflowId of await this.#list('')) {
      const found = await this.#read(workflowId).catch(lostSegmentIn);
      if (typeof found !== 'string') yield found;
    }
  }

  /**
   * Starts again the segments that were terminated or cancelled while their session is open, and says how many. Their
   * bytes stay readable until the namespace's retention has passed, so this must run more often than that.
   */
  async reopenClosed(): Promise<number> {
    const listed = await this.#list(" AND ExecutionStatus != 'Running'");
    if (listed.size === 0 || !(await this.#isOwnerOpen())) return 0;
    const reopen = async (workflowId: string): Promise<boolean> => {
      // The listing also shows the closed runs of segments that were reopened earlier.
      const current = await describeWorkflow(this.#server, workflowId);
      if (!current || isOpen(current)) return false;
      const found = await this.#fetch(workflowId).catch(lostSegmentIn);
      if (typeof found === 'string') return false;
      await this.#start(workflowId, found);
      return true;
    };
    return (await pMap(listed, reopen, AT_ONCE)).filter(Boolean).length;
  }

  /** Keeps a small value inline and writes a large one to segments. Rejects with `too_large` past 32 MB. */
  async store<T>(value: T, what: string): Promise<Stored<T>> {
    const json = JSON.stringify(value);
    if (byteLength(json) <= INLINE_BYTES) return { value };
    refuseOversized(json, what);
    const bytes = Buffer.from(json);
    const pieces = Array.from({ length: Math.ceil(bytes.length / SEGMENT_BYTES) }, (_, index) =>
      bytes.subarray(index * SEGMENT_BYTES, (index + 1) * SEGMENT_BYTES),
    );
    return { segments: await pMap(pieces, (piece) => this.write(piece), AT_ONCE) };
  }

  /** Reads back a value that `store` wrote to segments. */
  readonly load = async (hashes: readonly string[]): Promise<unknown> => {
    return JSON.parse(Buffer.concat(await pMap(hashes, (hash) => this.read(hash), AT_ONCE)).toString());
  };

  /** Deletes segments that no entry names. */
  async delete(hashes: readonly string[]): Promise<void> {
    await pMap(hashes, (hash) => deleteWorkflow(this.#server, this.workflowId(hash)), AT_ONCE);
  }

  /** Copies segments to another session. One that is lost here is skipped, and so reads as lost there too. */
  async copyTo(target: Segments, hashes: readonly string[]): Promise<void> {
    const copy = async (hash: string): Promise<void> => {
      const bytes = await this.read(hash).catch(lostSegmentIn);
      if (typeof bytes !== 'string') await target.write(bytes);
    };
    await pMap(hashes, copy, AT_ONCE);
  }

  /** The start is delayed, so that no worker loads the bytes until the segment first checks on its owner. */
  async #start(workflowId: string, { owner, compressed, taskQueue }: Contents): Promise<void> {
    await askServer(this.#server, () =>
      this.#server.client.workflow.start(SEGMENT_WORKFLOW, {
        workflowId,
        workflowIdConflictPolicy: 'USE_EXISTING',
        taskQueue,
        startDelay: owner.checkMs,
        args: [owner, compressed],
        memo: { [OWNER_KEY]: owner.nonce },
      }),
    );
  }

  async #read(workflowId: string): Promise<{ hash: string; bytes: Buffer }> {
    const found = await this.#fetch(workflowId);
    // By default each 16 KB is a trip to another thread, which is much of the time that a long log takes to read.
    const bytes = await promisify(gunzip)(found.compressed, { chunkSize: SEGMENT_BYTES + ENVELOPE_BYTES });
    const hash = contentHash(bytes);
    if (this.workflowId(hash) !== workflowId) throw new LostSegmentError(workflowId, 'damaged');
    // A reader may have no right to start workflows, and it still gets its bytes. The session's own check comes later.
    if (found.wasStopped) await this.#reopen(workflowId, found).catch(() => undefined);
    return { hash, bytes };
  }

  async #reopen(workflowId: string, contents: Contents): Promise<void> {
    if (await this.#isOwnerOpen()) await this.#start(workflowId, contents);
  }

  async #fetch(workflowId: string): Promise<Contents & { wasStopped: boolean }> {
    const { client } = this.#server;
    const history = await askServer(this.#server, () => client.workflow.getHandle(workflowId).fetchHistory()).catch(
      (error: unknown) => {
        throw isNotFound(error) ? new LostSegmentError(workflowId, 'gone') : error;
      },
    );
    const started = history.events?.[0]?.workflowExecutionStartedEventAttributes;
    const payloads = started?.input?.payloads ?? [];
    if (payloads.length < 2) throw new LostSegmentError(workflowId, 'damaged');
    const context = { type: 'workflow', namespace: client.options.namespace, workflowId } as const;
    const decoded = await Promise.all(payloads.map((payload) => decodePayload(client, payload, context)));
    const [owner, compressed] = decoded as [SegmentOwner, Uint8Array];
    refuseNewerVersion('A segment', owner);
    const last = history.events?.at(-1);
    const wasStopped = !!(
      last?.workflowExecutionTerminatedEventAttributes ?? last?.workflowExecutionCanceledEventAttributes
    );
    return { owner, compressed, taskQueue: started?.taskQueue?.name ?? this.#taskQueue, wasStopped };
  }

  async #isOwnerOpen(): Promise<boolean> {
    const session = await describeWorkflow(this.#server, this.#owner.session);
    return !!session && isOpen(session) && memoIn(session)?.nonce === this.#owner.nonce;
  }

  async #list(condition: string): Promise<Set<string>> {
    const query = `WorkflowId STARTS_WITH '${ownedIdPrefix('segment', this.#owner.nonce)}'${condition}`;
    const ids = new Set<string>();
    for await (const { workflowId } of listWorkflows(this.#server, { query })) ids.add(workflowId);
    return ids;
  }
}
