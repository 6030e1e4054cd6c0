import { messageTokens, requestTokens } from '../messages/estimate.js';
import type { InferenceRequest, InferenceResult } from '../messages/inference.js';
import { quotedFile } from '../messages/text-file.js';
import { head } from '../messages/text.js';
import type { Content } from '../messages/values.js';
import type { LogEntry } from '../session/log/log-entry.js';
import type { ConversationItem } from './conversation.js';
import { inlinePart, labelOf } from '../messages/attachments.js';

/** The share of the window at which the size of the context triggers a compaction. */
export const COMPACT_AT = 0.8;
/** The share of the window that recent steps may keep. */
const KEPT_SHARE = 0.25;
/** A summary is worth its price only if the messages are this share of a request. The rest is system text and tools. */
const WORTHWHILE_SHARE = 0.15;

export interface Cut {
  readonly summarised: readonly ConversationItem[];
  /** The offset of the first kept message, or undefined if none is kept. */
  readonly keepFrom?: number;
  /** The latest briefing, if it is not among the kept messages. */
  readonly briefing?: string;
}

function partText(part: Content): string {
  if (part.type === 'text') return part.text;
  if (part.type === 'attachment') {
    const text = part.data === undefined ? undefined : quotedFile(inlinePart(part, part.data));
    return [`[${labelOf(part)}]`, text ?? []].flat().join('\n');
  }
  return part.type === 'inlineFile' ? (quotedFile(part) ?? `[file ${part.fileName}]`) : '[image]';
}

/** One message as plain text. A summary request holds only such text, so no cut can make it invalid. */
export function itemText({ message, note, attachments = [], isError }: ConversationItem): string {
  if (message.role === 'tool') {
    return [`[tool ${isError ? 'error' : 'result'}]`, message.content, ...attachments.map(partText)].join('\n');
  }
  const label = `[${note ?? message.role}]`;
  if ('text' in message) return `${label}\n${message.text}`;
  if ('parts' in message) return [label, ...message.parts.map(partText)].join('\n');
  const calls = message.turn.calls.map((call) => `[calls ${call.name}] ${call.arguments}`);
  return [label, message.turn.text, ...calls].filter((line) => line !== '').join('\n');
}

function sumOf(items: readonly ConversationItem[]): number {
  return items.reduce((sum, item) => sum + messageTokens(item), 0);
}

/** The size of a context: what the provider last reported, and a guess for what has come since. */
export function tokensIn(context: readonly ConversationItem[]): number {
  const last = context.findLastIndex(({ contextTokens }) => contextTokens !== undefined);
  return (context[last]?.contextTokens ?? 0) + sumOf(context.slice(last + 1));
}

export interface Step {
  /** The log that the context was made from. */
  readonly entries: readonly LogEntry[];
  readonly context: readonly ConversationItem[];
  readonly request: InferenceRequest;
  readonly result: InferenceResult;
}

/**
 * The `contextTokens` of a turn, which compaction goes by. If the last summary did not bring the reported size down, the
 * provider's counts are inflated or most of the context is system text and tools. Going by them would then cost a summary at
 * every step, so until the next summary we estimate the size ourselves.
 */
export function sizeAfter({ entries, context, request, result }: Step, window: number): number | undefined {
  const isFull = ({ usage }: Pick<InferenceResult, 'usage'>): boolean =>
    usage !== undefined && usage.inputTokens + usage.outputTokens >= Math.floor(window * COMPACT_AT);
  const summary = entries.findLastIndex(({ type }) => type === 'compaction');
  const turns = entries.slice(summary).flatMap((entry) => (entry.type === 'turn' && entry.usage ? [entry] : []));
  if (summary < 0 || !isFull(turns[0] ?? result) || !isFull(result)) return result.contextTokens;

  const turn = messageTokens({ message: { role: 'assistant', turn: result.turn } });
  const whole = requestTokens(request) + turn;
  const removable = sumOf(context.filter(({ note }) => note !== 'summary' && note !== 'briefing')) + turn;
  return Math.ceil(
    Math.min(removable >= whole * WORTHWHILE_SHARE ? whole : removable, result.contextTokens ?? Infinity),
  );
}

/**
 * Where what the model has not yet seen begins: the latest step if it has results, else the unanswered messages, else
 * the last answer. With `drastic`, only the latest unanswered message counts.
 */
function mustKeepFrom(context: readonly ConversationItem[], drastic: boolean): number {
  const roles = context.map(({ message }) => message.role);
  const lastTurn = roles.lastIndexOf('assistant');
  if (drastic) return roles.lastIndexOf('user') > lastTurn ? roles.lastIndexOf('user') : roles.length;
  return roles[lastTurn + 1] === 'tool' ? lastTurn : Math.max(lastTurn, roles.indexOf('user', lastTurn + 1));
}

/** Chooses what to summarise. A cut never falls before a result, so it never parts one from its call. */
export function chooseCut(
  context: readonly ConversationItem[],
  contextTokens: number,
  drastic: boolean,
): Cut | undefined {
  const weights = context.map(messageTokens);
  const total = weights.reduce((sum, one) => sum + one, 0);
  const budget = drastic ? 0 : Math.min(total / 2, contextTokens * KEPT_SHARE);

  const mustKeep = mustKeepFrom(context, drastic);
  let cut = context.length;
  let kept = 0;
  for (const [index, item] of [...context.entries()].reverse()) {
    kept += weights[index] ?? 0;
    if (item.message.role === 'tool') continue;
    if (kept > budget && index < mustKeep) break;
    cut = index;
  }

  const summarised = context.slice(0, cut);
  if (summarised.every(({ note }) => note)) return undefined;
  const latest = context.findLast(({ note }) => note === 'briefing');
  const briefing = latest && summarised.includes(latest) && 'text' in latest.message ? latest.message.text : undefined;
  return { summarised, keepFrom: context[cut]?.offset, briefing };
}

/** A message that is still to be summarised, or the text that is left of one. */
export type Unsummarised = ConversationItem | string;

/** The text of the first messages that fit in `bytes`, and the rest. One that is too long by itself is split. */
export function nextChunk(messages: readonly Unsummarised[], bytes: number): { text: string; rest: Unsummarised[] } {
  const texts: string[] = [];
  let size = 0;
  for (const item of messages) {
    const text = typeof item === 'string' ? item : itemText(item);
    size += Buffer.byteLength(text);
    if (size <= bytes) texts.push(text);
    else if (texts.length > 0) break;
    else {
      const start = head(text, bytes);
      return { text: start, rest: [`[continued]\n${text.slice(start.length)}`, ...messages.slice(1)] };
    }
  }
  return { text: texts.join('\n\n'), rest: messages.slice(texts.length) };
}
