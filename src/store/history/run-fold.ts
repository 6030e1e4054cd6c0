import type { Client } from '@temporalio/client';
import type { Payload, SerializationContext } from '@temporalio/common';
import type { JsonObject } from '../../messages/values.js';
import { upgradeNeeded } from '../../session/errors.js';
import { RULES, rulesInMarker } from '../../session/frozen/rules.js';
import {
  foldPublication,
  PUBLICATION_KEY,
  PUBLISH_ACTIVITY,
  SOURCE,
  sourcesOf,
  type Publication,
} from '../../session/log/publication.js';
import { Tail } from '../../session/log/tail.js';
import { parseStart } from '../../session/protocol/start-input.js';
import { carriedIn, readCarried, sessionInput } from '../../session/state/carried.js';
import { initialState, type Origin, type SessionState } from '../../session/state/state.js';
import { decodePayload } from '../payloads.js';
import { activityEndedBy, type HistoryEvent } from './events.js';
import { UnreadInput } from './unread-input.js';

type Payloads = { readonly payloads?: Payload[] | null } | null | undefined;
type Marker = NonNullable<HistoryEvent['markerRecordedEventAttributes']>;

/** Reads the plain JSON that Temporal's SDK puts in a marker, which no codec touches. */
function markerData({ details }: Marker, key: string): Record<string, unknown> {
  const data = details?.[key]?.payloads?.[0]?.data;
  return data ? (JSON.parse(Buffer.from(data).toString()) as Record<string, unknown>) : {};
}

/** The origin of a session that no worker has given its nonce yet. Its input may be one that a worker will refuse. */
function originIn(input: unknown): Origin {
  try {
    const { message, messages, carried, ...origin } = parseStart(input);
    return { ...origin, nonce: '' };
  } catch {
    return { loop: '', nonce: '' };
  }
}

/** Folds the events of one run of a session into its state and its unsealed log, with the workflow's own `apply`. */
export class RunFold {
  state: SessionState = initialState({ loop: '', nonce: '' });
  tail = new Tail([], () => undefined);
  taskQueue = '';
  /** The activities in flight, by the id of the event that scheduled each. */
  readonly activities = new Map<number, { readonly id: string; readonly type: string }>();
  /** The loop's own state after each entry of this run that changed it, by `valuesAt`. */
  readonly values = new Map<string | undefined, JsonObject | undefined>();
  /** The id of the last event that has been read, and about how much memory the events take. */
  lastEvent = 0;
  bytes = 0;
  /** The id of the last event that the server is sure to keep. */
  lastStored = 0;
  /** The workflow tasks that have been completed. */
  tasks = 0;
  hasEnded = false;

  readonly #client: Client;
  readonly #workflowId: string;
  /** The values that a publication may refer to. Each is decoded only if one does. */
  readonly #sources = new Map<string, () => Promise<unknown>>();
  readonly #signals = new Map<string, number>();
  /** The publications that came before their turn. */
  readonly #early = new Map<number, Publication>();
  readonly #unread = new UnreadInput();
  #published = 0;
  #rules?: number;
  #isLegacy = false;

  constructor(client: Client, workflowId: string) {
    this.#client = client;
    this.#workflowId = workflowId;
  }

  /** True if 0.1.0 or 0.2.0 began the run, so that its history does not hold its log. */
  get isLegacy(): boolean {
    return this.#isLegacy;
  }

  /** True if the run's start or a signal still waits, for a worker or for its turn. */
  get hasUnreadInput(): boolean {
    return !this.hasEnded && this.#unread.exists;
  }

  leavesGap(events: readonly HistoryEvent[]): boolean {
    const ids = events.map(({ eventId }) => Number(eventId));
    return ids.some((id, index) => id > Math.max(this.lastEvent, ids[index - 1] ?? 0) + 1);
  }

  /** Takes the next events, which must leave no gap. Any that it has had already are skipped. */
  async add(events: readonly HistoryEvent[]): Promise<void> {
    for (const event of events) {
      const id = Number(event.eventId);
      // The server may show the events of a task that it has not stored, and later give their ids to others.
      const isTentative = event.workflowTaskScheduledEventAttributes ?? event.workflowTaskStartedEventAttributes;
      if (isTentative || id <= this.lastStored) continue;
      await this.#take(event, id);
      this.lastStored = id;
    }
    // A page never parts the end of a task from its commands, such as the first task's marker.
    this.#unread.endTask();
    this.#isLegacy = this.tasks > 0 && (this.#rules ?? 1) < RULES;
    this.lastEvent = Math.max(this.lastEvent, Number(events.at(-1)?.eventId ?? 0));
  }

  async #take(event: HistoryEvent, id: number): Promise<void> {
    const { workflowExecutionStartedEventAttributes: started, markerRecordedEventAttributes: marker } = event;
    if (started) await this.#start(started.input, started.taskQueue?.name ?? '');
    if (marker) await this.#takeMarker(marker);
    await this.#takeActivity(event, id);
    this.#takeInput(event, id);
    const inMemo = event.workflowPropertiesModifiedEventAttributes?.upsertedMemo?.fields?.[PUBLICATION_KEY];
    if (inMemo) await this.#publish(await this.#decode(inMemo));
    if (event.workflowTaskCompletedEventAttributes) this.tasks += 1;
    this.#unread.take(event, id);
    this.hasEnded ||= !!(
      event.workflowExecutionCompletedEventAttributes ??
      event.workflowExecutionFailedEventAttributes ??
      event.workflowExecutionCanceledEventAttributes ??
      event.workflowExecutionTerminatedEventAttributes ??
      event.workflowExecutionTimedOutEventAttributes ??
      event.workflowExecutionContinuedAsNewEventAttributes
    );
  }

  async #start(args: Payloads, taskQueue: string): Promise<void> {
    const input = sessionInput(await Promise.all((args?.payloads ?? []).map((payload) => this.#decode(payload))));
    this.taskQueue = taskQueue;
    this.bytes += args?.payloads?.at(-1)?.data?.length ?? 0;
    this.#sources.set(SOURCE.start, () => Promise.resolve(input));
    if (carriedIn(input) === undefined) {
      this.state = initialState(originIn(input));
      this.#unread.noteInput(1);
      return;
    }
    // The start is not unread input here, since the carried state already shows what the session has to do.
    const { state, sealed, tail } = readCarried(carriedIn(input));
    this.state = state;
    this.values.set(state.valuesAt, state.values);
    this.tail = new Tail(sealed, () => undefined);
    for (const record of tail) this.tail.add(record, undefined);
  }

  async #takeMarker(marker: Marker): Promise<void> {
    const rules = rulesInMarker(String(markerData(marker, 'patch-data').id));
    if (rules !== undefined && rules > RULES) throw upgradeNeeded("The session's set of rules", rules);
    this.#rules = rules ?? this.#rules;
    const { activity_type: type, activity_id: activityId } = markerData(marker, 'data');
    const result = marker.details?.result?.payloads?.[0];
    if (type === PUBLISH_ACTIVITY && result) await this.#publish(await this.#decode(result, String(activityId), true));
  }

  async #takeActivity(event: HistoryEvent, id: number): Promise<void> {
    const { activityTaskScheduledEventAttributes: scheduled, activityTaskCompletedEventAttributes: completed } = event;
    if (scheduled) {
      const activity = { id: scheduled.activityId ?? '', type: scheduled.activityType?.name ?? '' };
      const publication = scheduled.input?.payloads?.[1];
      if (publication) await this.#publish(await this.#decode(publication, activity.id));
      this.activities.set(id, activity);
    }
    const ended = activityEndedBy(event);
    const activity = this.activities.get(ended);
    this.activities.delete(ended);
    if (completed && activity) this.#keep(SOURCE.activity(activity.id), completed.result, activity.id);
  }

  #takeInput(event: HistoryEvent, id: number): void {
    const {
      workflowExecutionSignaledEventAttributes: signal,
      workflowExecutionUpdateAdmittedEventAttributes: admitted,
    } = event;
    const update = admitted?.request ?? event.workflowExecutionUpdateAcceptedEventAttributes?.acceptedRequest;
    if (update) this.#keep(SOURCE.update(update.meta?.updateId ?? ''), update.input?.args);
    if (signal ?? admitted) this.#unread.noteInput(id);
    if (!signal) return;
    const name = signal.signalName ?? '';
    const count = (this.#signals.get(name) ?? 0) + 1;
    this.#signals.set(name, count);
    this.#keep(SOURCE.signal(name, count), signal.input);
  }

  #keep(source: string, values: Payloads, activityId?: string): void {
    const payload = values?.payloads?.[0];
    if (!payload || this.isLegacy) return;
    this.bytes += payload.data?.length ?? 0;
    this.#sources.set(source, () => this.#decode(payload, activityId));
  }

  async #publish(value: unknown): Promise<void> {
    const given = value as Publication;
    if (given.n >= this.#published) this.#early.set(given.n, given);
    for (let next; (next = this.#early.get(this.#published)); this.#early.delete(this.#published++)) {
      const values = new Map<string, unknown>();
      for (const source of sourcesOf(next)) values.set(source, await this.#sources.get(source)?.());
      if (next.origin) this.state = initialState(next.origin);
      for (const record of foldPublication(this.state, next, values)) this.tail.add(record, undefined);
      this.values.set(this.state.valuesAt, this.state.values);
    }
  }

  #decode(payload: Payload, activityId?: string, isLocal = false): Promise<unknown> {
    const place = { namespace: this.#client.options.namespace, workflowId: this.#workflowId };
    const context: SerializationContext =
      activityId === undefined ? { type: 'workflow', ...place } : { type: 'activity', ...place, activityId, isLocal };
    return decodePayload(this.#client, payload, context);
  }
}
