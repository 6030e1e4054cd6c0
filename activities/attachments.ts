import { setTimeout as sleep } from 'node:timers/promises';
import { Context, getClient } from '@temporalio/activity';
import pTimeout from 'p-timeout';
import { partsOfEntry, withIds } from '../src/context/attachment-ids.js';
import type { ToolOutput } from '../src/definition/tools/tool-output.js';
import { dataOf, FILE_BYTES, hasBytes, keep, SEGMENT_FILE_BYTES } from '../src/files/attachments.js';
import { LostObjectError, StoreError } from '../src/files/errors.js';
import { SessionFiles } from '../src/files/temporal.js';
import {
  asAttachment,
  isIdentified,
  partsIn,
  sizeText,
  textOf,
  withoutData,
  withParts,
} from '../src/messages/attachments.js';
import { mayBeText } from '../src/messages/text-file.js';
import type { Attachment, Content } from '../src/messages/values.js';
import { LongloopError } from '../src/session/errors.js';
import type { Loss } from '../src/session/log/entries.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import { hasChecks, type Pin } from '../src/session/state/pin.js';
import { attachmentOf } from '../src/store/attachments.js';
import { readRecord } from '../src/store/log-reader.js';
import { entryOf } from '../src/store/losses.js';
import { Past, RECALLING, type Recalling } from '../src/store/past.js';
import { present } from '../src/session/present.js';
import { offerFor, ownLog, ownRun, type Host } from './host.js';
import type { ConversationItem } from '../src/context/conversation.js';
import { BYTES_PER_TOKEN } from '../src/messages/estimate.js';
import type { Shelf } from '../src/store/request-fitting.js';

const FIRST_RETRY_MS = 200;
const LONGEST_RETRY_MS = 5_000;
/** A result waits this long for the store, or a quarter of its call's timeout, before it goes to segments instead. */
const RESULT_WAIT_MS = 60_000;
const SUMMARY_FILE_BYTES = 256 * 1024;

/** The objects of the session that scheduled this activity. */
export function ownFiles(host: Host, nonce: string): SessionFiles {
  return new SessionFiles(getClient(), host.files, { session: ownRun().workflowId, nonce });
}

export function ownPast(host: Host, nonce: string, pin: Pin): Past {
  return new Past(ownLog(host, nonce), { hasChecks: hasChecks(pin, 'message', 'result', 'answer'), seesQueue: false });
}

/** Where a model call finds the bytes of its context's attachments. */
export function ownShelf(host: Host, nonce: string, pin: Pin, onLoss: (loss: Loss) => void): Shelf {
  return { nonce, files: ownFiles(host, nonce), past: ownPast(host, nonce, pin), onLoss };
}

/** Tries `work` again for as long as the store is down or full, or until `signal` aborts. */
export async function patiently<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  const { log } = Context.current();
  for (let pauseMs = FIRST_RETRY_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_RETRY_MS)) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof StoreError) || error.code !== 'store_unavailable') throw error;
      if (pauseMs === FIRST_RETRY_MS)
        log.warn('The file store fails, so a call waits for it', { error: error.message });
      await sleep(pauseMs, undefined, { signal, ref: false });
    }
  }
}

/**
 * Gives each stored attachment that is text its `data` too, so that checks can read it. A lost one has none. A check gets
 * all the texts at once, so it rejects with `too_large` if together they are more than one file may be.
 */
export async function readable(parts: readonly Content[], files: SessionFiles): Promise<Content[]> {
  const read: Content[] = [];
  let bytes = 0;
  for (const part of parts) {
    const isWanted = part.type === 'attachment' && part.file && mayBeText(part.mimeType);
    const data = isWanted && (await dataOf(part, files).catch(ifLost));
    const isText = isWanted && data !== false && textOf({ ...part, data }) !== undefined;
    if (isText && (bytes += part.size) > FILE_BYTES)
      throw new LongloopError(
        'too_large',
        `Checks read at most ${sizeText(FILE_BYTES)} of text files at once. Send them apart.`,
      );
    read.push(isText ? { ...part, data } : part);
  }
  return read;
}

/** A summary reads the newest text files that together fit in the model's window or in a few requests, and only names all other files. */
export async function forSummary(
  items: readonly ConversationItem[],
  files: SessionFiles,
  contextTokens: number,
): Promise<ConversationItem[]> {
  const read: ConversationItem[] = [];
  let room = Math.max(contextTokens * BYTES_PER_TOKEN, SUMMARY_FILE_BYTES);
  for (const item of items.toReversed()) {
    const parts: Content[] = [];
    for (const part of partsIn(item)) {
      const isRead = part.type === 'attachment' && mayBeText(part.mimeType) && part.size <= room;
      if (isRead) room -= part.size;
      parts.push(...(isRead ? await readable([part], files) : [withoutData(part)]));
    }
    read.push(withParts(item, parts));
  }
  return read.reverse();
}

function ifLost(error: unknown): false {
  if (error instanceof LostObjectError) return false;
  throw error;
}

/** As `readable`, for the output of a call. It waits for a store that is down, since the tool has run. */
export async function readableOutput(host: Host, { nonce }: Guard, output: ToolOutput): Promise<ToolOutput> {
  if (output.attachments.length === 0) return output;
  return { ...output, attachments: await patiently(() => readable(output.attachments, ownFiles(host, nonce))) };
}

/**
 * Writes a result's attachments to the session's store. The tool has run, so the result must not be lost: while the
 * store fails it is kept here. If that lasts, or the call is stopped, or this worker has not got the store, the parts
 * are given back as they are, for segments. Only what is too large for those goes on waiting.
 */
export async function keptParts(
  host: Host,
  { nonce, store }: Guard,
  given: readonly Content[],
): Promise<readonly Content[]> {
  const parts = given.map((part) => (part.type === 'attachment' && part.file ? withoutData(part) : part));
  if (!parts.some(hasBytes)) return parts;
  const { cancellationSignal, info, log } = Context.current();
  const size = parts.map(asAttachment).reduce((sum, part) => sum + ('data' in part && part.data ? part.size : 0), 0);
  const waitMs = Math.min(RESULT_WAIT_MS, Math.ceil(info.startToCloseTimeoutMs / 4));
  const signal =
    size < SEGMENT_FILE_BYTES ? AbortSignal.any([cancellationSignal, AbortSignal.timeout(waitMs)]) : undefined;

  const files = ownFiles(host, nonce);
  const kept: Content[] = [];
  const write = async (): Promise<readonly Content[]> => {
    const objects = await files.forWriting(store);
    if (!objects) return parts;
    for (const part of parts.slice(kept.length)) kept.push((await keep(part, objects)).part);
    return kept;
  };
  try {
    return await pTimeout(patiently(write, signal), { milliseconds: Infinity, signal });
  } catch (error) {
    if (!(error instanceof StoreError) && !signal?.aborted) throw error;
    log.warn("A result's attachments go to segments, since the session's file store is out of reach");
    return parts;
  }
}

/** The parts that came with the event which ended a wait. Their ids are those of the event's own entry. */
export async function eventParts(host: Host, nonce: string, event: number | undefined): Promise<readonly Content[]> {
  if (event === undefined) return [];
  const log = ownLog(host, nonce);
  return partsOfEntry(withIds(await entryOf(await readRecord(log, event), log.segments)));
}

/** Adds an event's parts to the result of the call that waited for it. */
export function withEventParts(output: ToolOutput, parts: readonly Content[]): ToolOutput {
  const texts = parts.flatMap((part) => (part.type === 'text' ? part.text : []));
  const attachments = [...output.attachments, ...parts.filter(({ type }) => type !== 'text')];
  return { ...output, text: [output.text, ...texts].join('\n'), attachments };
}

/**
 * Makes a tool's `attachments()`, whose reads wait for the store until `signal` aborts. An `onWake` also gets the
 * attachments of its event, as it gets the payload: before any check.
 */
export async function attachmentsFor(
  host: Host,
  guard: Guard,
  ofEvent: readonly Content[],
): Promise<(signal: AbortSignal) => () => Promise<Attachment[]>> {
  const offer = present(await offerFor(host, guard), 'loop');
  const [past, files] = [ownPast(host, guard.nonce, offer.pin), ownFiles(host, guard.nonce)];
  const modes = [null, ...offer.pin.manifest.modes.map(({ name }) => name)];
  const recalling: Recalling = {
    past,
    resultBytes: Math.min(...modes.map((mode) => offer.resolve(mode).limits.resultBytes)),
  };
  return (signal) => {
    const attachments = async (): Promise<Attachment[]> => {
      const parts = [...(await past.attachments()), ...ofEvent.filter(isIdentified)];
      return parts.map((part) => attachmentOf(part, past, files, (read) => patiently(read, signal)));
    };
    return Object.assign(attachments, { [RECALLING]: recalling });
  };
}
