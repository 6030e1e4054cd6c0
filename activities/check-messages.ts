import { Context } from '@temporalio/activity';
import { abridge, jsonBytes } from '../src/messages/text.js';
import type { Content, Message } from '../src/messages/values.js';
import { refusalOf } from '../src/session/rules/check-rules.js';
import { contextOf } from '../src/context/context.js';
import type { ConversationItem } from '../src/context/conversation.js';
import type { CheckedEntry, Loss, Refusal } from '../src/session/log/entries.js';
import { LongloopError } from '../src/session/errors.js';
import { shortDigest } from '../src/session/frozen/ids.js';
import { INLINE_BYTES } from '../src/session/frozen/thresholds.js';
import type { LogEntry } from '../src/session/log/log-entry.js';
import { readRecord, type LogSource } from '../src/store/log-reader.js';
import { entryOf, type ReadEntry } from '../src/store/losses.js';
import { present } from '../src/session/present.js';
import { checkImportedTurn } from './check-answer.js';
import { checkContent, type Attempt, type CheckedContent } from './check-content.js';
import { plainInput, type Checks } from './checks.js';
import { uncheckedIn } from '../src/context/unchecked.js';
import type { SessionFiles } from '../src/files/temporal.js';
import { partsIn } from '../src/messages/attachments.js';
import { MESSAGE_BYTES } from '../src/session/log/sizes.js';
import { readable } from './attachments.js';

export interface CheckedContext {
  /** What the model may read. Absent if no request may be made, after a refusal or because more remains to be checked. */
  readonly items?: ConversationItem[];
  readonly checked: readonly CheckedEntry[];
  readonly refusal?: Refusal;
}

function textOf(message: Message): string {
  if ('parts' in message) return message.parts.flatMap((part) => (part.type === 'text' ? [part.text] : [])).join('\n');
  return 'content' in message ? message.content : 'text' in message ? message.text : message.turn.text;
}

/** Gives the text that a check must see, which is all of it: a larger `resultBytes` would show the model more. */
async function wholeText(source: LogSource, entry: ReadEntry, message: Message): Promise<string> {
  if (!entry.abridged) return textOf(message);
  const whole = await entryOf(await readRecord(source, entry.offset), source.segments);
  return textOf(whole.type === 'imported' ? whole.message : message).toWellFormed();
}

/** Runs the checks of an item's own kind. */
async function checkItem(
  checks: Checks,
  items: readonly ConversationItem[],
  index: number,
  text: string,
  attempt: Attempt,
  store: SessionFiles,
): Promise<CheckedContent> {
  const item = present(items[index], 'item');
  const { message, note } = item;
  const on = message.role === 'tool' ? 'result' : 'message';
  let parts: Content[];
  try {
    parts = checks.has(on) ? await readable(partsIn(item), store) : [];
  } catch (error) {
    if (error instanceof LongloopError && error.code === 'too_large') return checks.refusal(on, error.message);
    throw error;
  }
  if (message.role === 'tool')
    return checkContent(checks, 'result', { ...callOf(items, index, message.callId), text }, parts, attempt);
  if (message.role === 'assistant') return checkImportedTurn(checks, message, text, attempt);
  if (!note) return checkContent(checks, 'message', { text }, parts, attempt);
  return checkContent(checks, 'message', { text, source: 'briefing' }, parts, attempt);
}

/** A stored file may be larger than a replacement can be. Its message is then refused, since it cannot be shown as it is. */
function keepable(checked: CheckedContent): CheckedContent {
  const last = checked.findings.at(-1);
  if (!last || !checked.files || jsonBytes([checked.text, checked.files]) <= MESSAGE_BYTES) return checked;
  const objection = { ...last, verdict: 'refuse', reason: 'A file is too large for the check to change it.' } as const;
  return { findings: [...checked.findings, objection], objection };
}

/** Checks the messages, imports and briefings that the model has not read yet. */
export async function checkMessages(
  checks: Checks,
  source: LogSource,
  { entries, lost }: { readonly entries: readonly ReadEntry[]; readonly lost: readonly Loss[] },
  resultBytes: number,
  store: SessionFiles,
): Promise<CheckedContext> {
  const items = contextOf(entries);
  if (!checks.has('message', 'result', 'answer')) return { items, checked: [] };

  const { nonce, segments } = source;
  const opened = entries.findLast(({ type }) => type === 'exchange')?.offset ?? -1;
  const unchecked = uncheckedIn(entries, lost);

  const checked: CheckedEntry[] = [];
  const verdicts: LogEntry[] = [];
  let bytes = 0;
  // A briefing is checked as a text that comes with the latest message, so that must have passed first.
  let beside = '';
  const inOrder = [...items.entries()].sort(([, a], [, b]) => Number(!!a.note) - Number(!!b.note));
  for (const [index, { offset, message, note }] of inOrder) {
    if (message.role === 'user') beside = textOf(message);
    const entry = unchecked.get(offset);
    // A summary, and the briefing that it keeps, share the offset of the item after them.
    if (!entry || (note && (entry.type !== 'note' || items[index + 1]?.offset === offset))) continue;
    // The verdicts travel in one payload, so those of a long import take several activities.
    if (bytes > INLINE_BYTES) return { checked };
    const attempt = { idempotencyKey: shortDigest(`${nonce}/${offset}`), signal: Context.current().cancellationSignal };
    const text = await wholeText(source, entry, message);
    const check = (): Promise<CheckedContent> =>
      checkItem(checks, items, index, text, note ? { ...attempt, beside } : attempt, store);
    const { findings, objection, files, text: replaced = text } = keepable(await checks.admit(text, attempt, check));
    const last = findings.at(-1);
    if (!last) continue;

    const replacement = objection ? undefined : abridge(replaced, message.role === 'tool' ? resultBytes : Infinity);
    if (message.role === 'user') beside = replacement ?? '';
    const whole = files ? { text: replaced, files } : replacement;
    const stored = whole === undefined ? undefined : await segments.store(whole, 'The replacement');
    const found = findings.map((finding) => ({
      type: 'checked' as const,
      ...finding,
      of: offset,
      ...(finding === last && { replacement: stored }),
    }));
    checked.push(...found);
    bytes += jsonBytes(found);
    verdicts.push({ type: 'checked', ...last, of: offset, replacement, files, offset: Infinity, time: 0 });
    if (objection && entry.type === 'taken' && offset > opened) return { checked, refusal: refusalOf(objection) };
  }
  return { items: verdicts.length > 0 ? contextOf([...entries, ...verdicts]) : items, checked };
}

/** Finds the call that an imported result answers, in the turn before it. */
function callOf(items: readonly ConversationItem[], index: number, callId: string): { tool: string; input: unknown } {
  let before = index;
  while (items[before]?.message.role === 'tool') before -= 1;
  const message = items[before]?.message;
  const call = message && 'turn' in message ? message.turn.calls.find(({ id }) => id === callId) : undefined;
  return { tool: call?.name ?? '', input: call && plainInput(call) };
}
