import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import { setTimeout as sleep } from 'node:timers/promises';
import { asyncLocalStorage as activityStorage } from '@temporalio/activity';
import {
  defaultPayloadConverter,
  type DataConverter,
  type Payload,
  type PayloadCodec,
  type PayloadConverter,
  type SerializationContext,
  type WorkflowSerializationContext,
} from '@temporalio/common';
import { LRUCache } from 'lru-cache';
import { UNDECODABLE } from '../session/protocol/inputs.js';
import { allEvents } from '../store/history/events.js';
import { askServer } from '../store/server-calls.js';
import { withClient, type Place } from './server.js';
import { digestOf, whereaboutsIn, type Whereabouts } from './whereabouts.js';

/** How often a payload must fail, with a fresh one succeeding in between, before we blame it and not the codec. */
const TRIES = 8;
/** A key service gets this long to recover from a hiccup before those tries. */
const PAUSE_MS = 1_000;
const HISTORY_MS = 30_000;

/**
 * Puts a mark in place of each payload that a worker cannot read. The SDK would fail the workflow task before our code saw
 * such a signal, and again on every retry.
 */
export function markingUndecodable(dataConverter: DataConverter = {}, place: Place): DataConverter {
  const { payloadConverterPath: path, payloadCodecs = [] } = dataConverter;
  const loaded =
    path === undefined ? {} : (createRequire(import.meta.url)(path) as { payloadConverter?: PayloadConverter });
  const { payloadConverter: converter = defaultPayloadConverter } = loaded;
  return { ...dataConverter, payloadCodecs: [new MarkingCodec(payloadCodecs, converter, place)] };
}

/**
 * A converter fails because of the payload. A codec may also fail because its key service is down, and then the task must
 * fail and be tried again. So its failure is marked only for what a caller sent to a session, while other payloads decode.
 */
class MarkingCodec implements PayloadCodec {
  readonly #codecs: readonly PayloadCodec[];
  readonly #converter: PayloadConverter;
  /** The payloads that have been blamed, so that a replay need not judge them again. */
  readonly #blamed = new LRUCache<string, true>({ max: 20_000 });
  readonly #histories: LRUCache<string, Whereabouts>;

  constructor(codecs: readonly PayloadCodec[], converter: PayloadConverter, place: Place) {
    this.#codecs = codecs;
    this.#converter = converter;
    const fetchMethod = async (workflowId: string): Promise<Whereabouts> => {
      await sleep(PAUSE_MS);
      return withClient(place, async (client) => {
        const server = { client, timeoutMs: HISTORY_MS };
        const run = await askServer(server, () => client.workflow.getHandle(workflowId).describe());
        return whereaboutsIn(await allEvents(server, run));
      });
    };
    this.#histories = new LRUCache({ max: 16, ttl: HISTORY_MS, fetchMethod });
  }

  async encode(payloads: Payload[], context?: SerializationContext): Promise<Payload[]> {
    for (const codec of this.#codecs) payloads = await codec.encode(payloads, context);
    return payloads;
  }

  async decode(payloads: Payload[], context?: SerializationContext): Promise<Payload[]> {
    const decoded = await this.#decode(payloads, context).catch((error: unknown) => {
      // An activity's client reads histories through this codec too, and skips nothing.
      if (context?.type !== 'workflow' || activityStorage.getStore()) throw error;
      return Promise.all(payloads.map((payload) => this.#judge(payload, context, error)));
    });
    return decoded.map((payload) => {
      try {
        this.#converter.fromPayload(payload, context);
        return payload;
      } catch {
        return this.#mark(payload, context);
      }
    });
  }

  async #decode(payloads: Payload[], context?: SerializationContext): Promise<Payload[]> {
    for (const codec of this.#codecs.toReversed()) payloads = await codec.decode(payloads, context);
    return payloads;
  }

  /** Gives the payload if it decodes after all, or its mark. It rejects if the codec is at fault, or the session needs it. */
  async #judge(payload: Payload, context: WorkflowSerializationContext, error: unknown): Promise<Payload> {
    const key = `${digestOf(payload)} ${context.workflowId}`;
    if (this.#blamed.has(key)) return this.#mark(payload, context);
    await this.#tryFresh(context);
    if (!(await this.#isDispensable(payload, context.workflowId))) throw error;
    for (let tries = 0; tries < TRIES; tries += 1) {
      const [decoded] = await this.#decode([payload], context).catch(() => []);
      if (decoded) return decoded;
      await this.#tryFresh(context);
    }
    this.#blamed.set(key, true);
    return this.#mark(payload, context);
  }

  async #tryFresh(context: SerializationContext): Promise<void> {
    await this.#decode(await this.encode([this.#converter.toPayload(randomUUID(), context)], context), context);
  }

  /** True for a signal, and for an update or a query that the history does not hold, which the session will refuse. */
  async #isDispensable(payload: Payload, workflowId: string): Promise<boolean> {
    const digest = digestOf(payload);
    const forceRefresh = !this.#histories.get(workflowId)?.skippable.has(digest);
    const { isSession, needed } = await this.#histories.forceFetch(workflowId, { forceRefresh });
    return isSession && !needed.has(digest);
  }

  #mark({ data }: Payload, context?: SerializationContext): Payload {
    return this.#converter.toPayload({ [UNDECODABLE]: data?.length ?? 0 }, context);
  }
}
