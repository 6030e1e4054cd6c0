import { abridge } from '../messages/text.js';
import type { Content } from '../messages/values.js';
import type { ConversationItem } from './conversation.js';

/** The share of the window at which reported usage triggers a compaction. */
export const COMPACT_AT = 0.8;
/** The share of the window that recent steps may keep. */
const KEPT_SHARE = 0.25;
/** A cautious guess, used where the provider has not counted. */
export const CHARACTERS_PER_TOKEN = 3;
const ATTACHMENT_CHARACTERS = 6_000;

export interface Cut {
  readonly summarised: readonly ConversationItem[];
  /** The offset of the first kept message, or undefined if none is kept. */
  readonly keepFrom?: number;
  /** The latest briefing, if it is not among the kept messages. */
  readonly briefing?: string;
}

function partText(part: Content): string {
  if (part.type === 'text') return part.text;
  return part.type === 'inlineFile' ? `[file ${part.fileName}]` : '[image]';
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

function weight(item: ConversationItem): number {
  const parts = 'parts' in item.message ? item.message.parts : (item.attachments ?? []);
  return itemText(item).length + parts.filter(({ type }) => type !== 'text').length * ATTACHMENT_CHARACTERS;
}

/** The size of a context: what the provider last reported, and a guess for what has come since. */
export function tokensIn(context: readonly ConversationItem[]): number {
  const last = context.findLastIndex(({ contextTokens }) => contextTokens !== undefined);
  const since = context.slice(last + 1).reduce((sum, item) => sum + weight(item), 0);
  return (context[last]?.contextTokens ?? 0) + since / CHARACTERS_PER_TOKEN;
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
  const weights = context.map(weight);
  const total = weights.reduce((sum, one) => sum + one, 0);
  const budget = drastic ? 0 : Math.min(total / 2, contextTokens * KEPT_SHARE * CHARACTERS_PER_TOKEN);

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

/** The text of the first messages that fit in `characters` (at least one, abridged), and how many those are. */
export function nextChunk(messages: readonly ConversationItem[], characters: number): { text: string; count: number } {
  const texts: string[] = [];
  let size = 0;
  for (const item of messages) {
    const text = abridge(itemText(item), characters);
    size += text.length;
    if (size > characters && texts.length > 0) break;
    texts.push(text);
  }
  return { text: texts.join('\n\n'), count: texts.length };
}
