import { decodeCall, decodeMessage, decodePart, decodeTurnReplay } from '../messages/codecs.js';
import type { ModelKey, Stop } from '../messages/inference.js';
import type { AssistantTurn, Content, Json, JsonObject, Message, Usage } from '../messages/values.js';
import type { EventEntry, LogRecord, ResultBody, ResultStatus, Stored, TurnBody } from './entries.js';

/** One record of a session's log, with its messages whole and decoded. Later releases may add types. */
export type LogEntry = {
  readonly offset: number;
  /** Milliseconds since the epoch. */
  readonly time: number;
} & (
  | EventEntry
  /** A message is accepted. It joins the conversation at its `taken` entry. */
  | { readonly type: 'message'; readonly id: string; readonly steer: boolean; readonly message: Message }
  | { readonly type: 'imported'; readonly message: Message }
  | {
      readonly type: 'turn';
      readonly turn: AssistantTurn;
      readonly model?: ModelKey;
      readonly prefix?: string;
      readonly stop: Stop;
      readonly usage?: Usage;
      readonly output?: Json;
    }
  /** Results are logged as they come. `call` is an index into the calls of the latest turn. */
  | {
      readonly type: 'result';
      readonly call: number;
      readonly tool: string;
      readonly status: ResultStatus;
      readonly message: Message;
      readonly attachments?: readonly Content[];
    }
);

/** `load` gives the JSON value that some segments hold. */
export async function decodeRecord(
  record: LogRecord,
  load: (segments: readonly string[]) => Promise<unknown>,
): Promise<LogEntry> {
  const whole = async <T>(body: Stored<T>): Promise<T> =>
    'value' in body ? body.value : ((await load(body.segments)) as T);
  const { offset, time } = record;

  if (record.type === 'message') {
    const message = decodeMessage(await whole<JsonObject>(record.body));
    return { offset, time, type: 'message', id: record.id, steer: record.steer ?? false, message };
  }
  if (record.type === 'imported') {
    return { offset, time, type: 'imported', message: decodeMessage(await whole<JsonObject>(record.body)) };
  }
  if (record.type === 'turn') {
    const { model, prefix, stop, usage, segments } = record;
    const { text, calls, replay, output } = await whole<TurnBody>(segments ? { segments } : { value: record });
    const turn = decodeTurnReplay(replay, text, calls.map(decodeCall));
    return { offset, time, type: 'turn', turn, model, prefix, stop, usage, output };
  }
  if (record.type === 'result') {
    const { call, tool, status } = record;
    const body = await whole<ResultBody>(record.body);
    const attachments = body.attachments?.map(decodePart);
    return { offset, time, type: 'result', call, tool, status, message: decodeMessage(body.message), attachments };
  }
  const entry: LogEntry & { v?: unknown; digest?: unknown } = { ...record };
  delete entry.v;
  delete entry.digest;
  return entry;
}
