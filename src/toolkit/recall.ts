import { z } from 'zod';
import { itemText } from '../context/compaction.js';
import type { ConversationItem } from '../context/conversation.js';
import { itemId, RECALL, recallCall } from '../context/recall-notes.js';
import { KIND } from '../definition/mark.js';
import type { ToolContent } from '../definition/tools/tool-content.js';
import { defineTool, type AttachmentAccess, type Tool } from '../definition/tools/tool.js';
import { labelOf, partsIn, textOf, withoutBytes } from '../messages/attachments.js';
import { mayBeText } from '../messages/text-file.js';
import type { LogEntry } from '../session/log/log-entry.js';
import { noAttachment } from '../store/attachments.js';
import { RECALLING, type Past, type Recalling } from '../store/past.js';
import { page } from './page.js';

const HITS = 10;
const WORDS = 12;
const EXCERPT = { before: 120, after: 240 };

const input = z
  .strictObject({
    query: z.string().max(500).optional().describe('Words to search for, in any letter case'),
    id: z.string().optional().describe('The id of a message, a result or an attachment'),
    from: z.int().nonnegative().optional().describe('With id: the character to read from'),
  })
  .refine(({ query, id }) => !query?.trim() !== !id, 'give either query or id');

/** The whole query and each of its words, the longest first. */
function patternsOf(query: string): RegExp[] {
  const phrase = query.trim().replace(/^"(.+)"$/, '$1');
  const words = phrase.split(/\s+/).map((word) => word.replace(/^\p{P}+|\p{P}+$/gu, '') || word);
  // A word such as "is" is part of nearly every text.
  const telling = words.filter((word) => !/^[a-z]{1,2}$/i.test(word));
  const terms = [...new Set([phrase, ...telling])].sort((a, b) => b.length - a.length).slice(0, WORDS);
  return terms.map((term) => new RegExp(term.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&'), 'iu'));
}

/** A search must not find the searches before it. */
function isRecall(entry: LogEntry): boolean {
  if (entry.type === 'result') return entry.tool === RECALL.name;
  if (entry.type !== 'turn') return false;
  return entry.turn.calls.length > 0 && entry.turn.calls.every(({ name }) => name === RECALL.name);
}

/** The text that `from` counts in. For a result it is the one whose middle was cut. */
function readable(item: ConversationItem): string {
  const { message } = item;
  if (message.role !== 'tool' && !('text' in message)) return itemText(withoutBytes(item)).replace(/^.*\n/, '');
  const labels = partsIn(item).flatMap((part) => (part.type === 'attachment' ? `[${labelOf(part)}]` : []));
  return [message.role === 'tool' ? message.content : message.text, ...labels].join('\n');
}

function hit(item: ConversationItem, patterns: readonly RegExp[]): string {
  const text = readable(item);
  const at = patterns.map((pattern) => text.search(pattern)).find((index) => index >= 0) ?? 0;
  const [from, to] = [Math.max(0, at - EXCERPT.before), Math.min(text.length, at + EXCERPT.after)];
  const who = item.note ?? (item.message.role === 'tool' ? 'tool result' : item.message.role);
  const place = `characters ${from} to ${to} of ${text.length}`;
  return `${itemId(item.offset)} (${who}, ${place}):\n${text.slice(from, to).toWellFormed()}`;
}

async function search(past: Past, query: string): Promise<string> {
  const patterns = patternsOf(query);
  // A longer word is usually a rarer one, so it counts for more.
  const score = (text: string): number =>
    patterns.reduce((sum, pattern) => (pattern.test(text) ? sum + pattern.source.length : sum), 0);
  const items = await past.search(score, HITS, isRecall);
  if (items.length === 0) return 'Nothing in this conversation has those words. Try others.';
  const more = items.length === HITS ? ' There may be more: add words to find them.' : '';
  const end = `[To read one, call ${RECALL.name} with its id.${more}]`;
  return [...items.map((item) => hit(item, patterns)), end].join('\n\n');
}

function pageOf(id: string, text: string, from: number, resultBytes: number): string {
  return page(id, text, from, resultBytes, (to) => recallCall({ id, from: to }));
}

/** A text file is read in pages. Any other is shown again by a part that points to it, so nothing is stored twice. */
async function attachment(
  id: string,
  from: number,
  options: AttachmentAccess & Recalling,
): Promise<string | ToolContent> {
  const found = (await options.attachments()).find((one) => one.id === id);
  if (!found) throw noAttachment(id);
  const part = { type: 'attachment', id, name: found.name, mimeType: found.mimeType, size: found.size } as const;
  const text = mayBeText(part.mimeType)
    ? textOf({ ...part, data: (await found.read().then((bytes) => Buffer.from(bytes))).toString('base64') })
    : undefined;
  if (text !== undefined) return pageOf(id, text, from, options.resultBytes);
  return { [KIND]: 'toolContent', parts: [{ ...part, again: true }] };
}

/**
 * A tool with which the model searches its own session, reads the rest of a result that was cut, and sees an old
 * attachment again. It shows nothing that a check has refused or replaced.
 */
export function recall(): Tool {
  return defineTool({
    ...RECALL,
    input,
    idempotent: true,
    heartbeatTimeout: '30 s',
    async run({ query, id, from = 0 }, { attachments }) {
      const recalling = (attachments as { [RECALLING]?: Recalling })[RECALLING];
      if (!recalling) throw new Error('recall works only in a session, since it reads its log.');
      const options = { ...recalling, attachments };
      if (!id) return search(options.past, query ?? '');
      if (id.startsWith('att_')) return attachment(id, from, options);
      const offset = Number(/^msg_(\d{1,15})$/.exec(id)?.[1]);
      const item = Number.isNaN(offset) ? undefined : await options.past.item(offset);
      if (!item)
        throw new Error(`There is no message or result ${JSON.stringify(id.slice(0, 64))}. Search for its id.`);
      return pageOf(id, readable(item), from, options.resultBytes);
    },
  });
}
