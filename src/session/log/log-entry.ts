import { decodeCall, decodeMessage, decodePart, decodeResultMessage, decodeTurnReplay } from '../../messages/codecs.js';
import type { Citation, ModelKey } from '../../messages/inference.js';
import type { AssistantTurn, Content, Json, JsonObject, Message, Usage } from '../../messages/values.js';
import type {
  ApprovalRequestEntry,
  CheckedEntry,
  DecisionEntry,
  EventEntry,
  FileChange,
  LateResultEntry,
  LogRecord,
  ResultBody,
  ResultEntry,
  Stored,
  TurnBody,
  TurnEntry,
  UncheckedResultEntry,
} from './entries.js';
import type { NotifiedEntry } from './wait-entries.js';

interface DecodedResult {
  readonly message: Message;
  readonly attachments?: readonly Content[];
}

/** One record of a session's log, with its messages whole and decoded. Later releases may add types. */
export type LogEntry = {
  readonly offset: number;
  /** Milliseconds since the epoch. */
  readonly time: number;
} & (
  | Exclude<EventEntry, NotifiedEntry>
  /** An event's parts are its `message`. */
  | (Omit<NotifiedEntry, 'body'> & { readonly message?: Message })
  /** A message is accepted. It joins the conversation at its `taken` entry. */
  | {
      readonly type: 'message';
      readonly id: string;
      readonly steer: boolean;
      readonly actor?: string;
      readonly message: Message;
    }
  | ({ readonly type: 'imported' } & DecodedResult)
  | {
      readonly type: 'turn';
      readonly turn: AssistantTurn;
      /** Set if the turn was made in a mode. */
      readonly mode?: string;
      readonly model?: ModelKey;
      /** Set if a fallback served the turn: its number, counted from 1. */
      readonly fallback?: number;
      readonly prefix?: string;
      readonly stop: TurnEntry['stop'];
      readonly usage?: Usage;
      readonly output?: Json;
      readonly shownArguments?: TurnBody['shownArguments'];
      readonly contextTokens?: number;
      readonly ranMs?: TurnEntry['ranMs'];
      readonly citations?: readonly Citation[];
    }
  | (Omit<ApprovalRequestEntry, 'input'> & { readonly input?: Json })
  | (Omit<DecisionEntry, 'input'> & { readonly input?: Json })
  | (Omit<CheckedEntry, 'replacement'> & { readonly replacement?: string; readonly files?: readonly FileChange[] })
  /** Its text is left out, since no check has seen it. */
  | Omit<UncheckedResultEntry, 'body'>
  /** The true result of a call that had been given up. It joins the conversation at its `told` entry. */
  | (Omit<LateResultEntry, 'body'> & DecodedResult)
  /** Results are logged as they come. `call` is an index into the calls of the latest turn. */
  | (Omit<ResultEntry, 'body'> & DecodedResult)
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
    return {
      offset,
      time,
      type: 'message',
      id: record.id,
      steer: record.steer ?? false,
      message,
      ...(record.actor !== undefined && { actor: record.actor }),
    };
  }
  if (record.type === 'imported') {
    const json = await whole<JsonObject & Pick<ResultBody, 'attachments'>>(record.body);
    const attachments = json.attachments?.map(decodePart);
    return { offset, time, type: 'imported', message: decodeMessage(json), ...(attachments && { attachments }) };
  }
  if (record.type === 'notified') {
    const { v, digest, body, ...entry } = record;
    return body ? { ...entry, message: decodeMessage(await whole(body)) } : entry;
  }
  if (record.type === 'turn') {
    const { model, prefix, stop, usage, contextTokens, fallback, ranMs, segments } = record;
    const { text, calls, replay, output, citations, shownArguments } = await whole<TurnBody>(
      segments ? { segments } : { value: record },
    );
    const turn = decodeTurnReplay(replay, text, calls.map(decodeCall));
    return {
      offset,
      time,
      type: 'turn',
      turn,
      model,
      prefix,
      stop,
      usage,
      output,
      ...(record.mode !== null && { mode: record.mode }),
      ...(contextTokens !== undefined && { contextTokens }),
      ...(citations && { citations }),
      ...(shownArguments && { shownArguments }),
      ...(fallback !== undefined && { fallback }),
      ...(ranMs !== undefined && { ranMs }),
    };
  }
  if (record.type === 'result' || record.type === 'late_result') {
    const { v, digest, body, ...entry } = record;
    const { message, attachments } = await whole<ResultBody>(body);
    return { ...entry, message: decodeResultMessage(message), attachments: attachments?.map(decodePart) };
  }
  if (record.type === 'approval_requested' || record.type === 'decision') {
    const { v, digest, input, ...entry } = record;
    return input ? { ...entry, input: await whole(input) } : entry;
  }
  if (record.type === 'checked') {
    const { v, digest, replacement, ...entry } = record;
    if (!replacement) return entry;
    const value = await whole(replacement);
    return typeof value === 'string'
      ? { ...entry, replacement: value }
      : { ...entry, replacement: value.text, files: value.files };
  }
  if (record.type === 'unchecked_result') {
    const { v, digest, body, ...entry } = record;
    return entry;
  }
  const { v, digest, ...entry } = record;
  return entry;
}
