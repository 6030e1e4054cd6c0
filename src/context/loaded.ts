// What a model loads on demand: deferred tools and skills. Both are read off the results in its context, so they need no
// state of their own. A compaction carries on what the results that it summarises had loaded.

import type { ToolDescription } from '../messages/inference.js';
import { BYTES_PER_TOKEN } from '../messages/estimate.js';
import { abridge, byteLength, jsonBytes } from '../messages/text.js';
import type { Loaded } from '../session/log/entries.js';
import type { ConversationItem } from './conversation.js';

export const FIND_TOOLS = 'find_tools';
export const USE_SKILL = 'use_skill';

/** The found tools that a request holds. Past this, the earliest make way. */
const MOST_FOUND = 50;
/** After a compaction, found tools and skills may each take this share of the window. More would leave it full. */
const KEPT_SHARE = 0.15;
/** The log holds the texts of the skills that are kept. */
const MOST_SKILL_BYTES = 96 * 1024;

const FOUND_LINE = /^- ([\w-]+):/gm;
/** A result check may have put words of its own before it. */
const SKILL_HEAD = /<skill name="([^"\n]+)" version="([\da-f]{16})">\n/;

export interface SkillText {
  /** Changes with any of the skill's files. */
  readonly version: string;
  /** What `use_skill` gives, from `skillText`. */
  readonly text: string;
}

/** What one mode of a loop lets its model load. */
export interface Loadable {
  readonly deferred: ReadonlyMap<string, ToolDescription>;
  /** Those of the whole loop. */
  readonly skills: ReadonlyMap<string, SkillText>;
  /** If so, the text of a skill reaches the model only as a result. */
  readonly checksResults: boolean;
}

export function foundLine(name: string, summary: string): string {
  return `- ${name}: ${summary}`;
}

export function skillText(name: string, version: string, instructions: string): string {
  return `<skill name="${name}" version="${version}">\n${instructions}\n</skill>`;
}

/** A skill that is longer than a result loses its middle, so the model is told where to read that. */
export function fittedSkill(name: string, text: string, resultBytes: number): string {
  if (byteLength(text) <= resultBytes) return text;
  const note = `\n[To read what was cut, call ${USE_SKILL}(${JSON.stringify({ name, file: 'SKILL.md' })}).]`;
  return abridge(text, resultBytes - byteLength(note)) + note;
}

/** The text of each result of one tool that succeeded, by its item. */
function resultsOf(context: readonly ConversationItem[], tool: string): Map<ConversationItem, string> {
  const results = new Map<ConversationItem, string>();
  let unanswered: string[] = [];
  for (const item of context) {
    const { message } = item;
    if ('turn' in message) unanswered = message.turn.calls.map(({ name }) => name);
    if (message.role === 'tool' && unanswered.shift() === tool && !item.isError) results.set(item, message.content);
  }
  return results;
}

/** In the order in which they were first found, so that a later request begins as the earlier ones did. */
function foundIn(context: readonly ConversationItem[]): string[] {
  const found = new Set(context[0]?.loaded?.tools);
  for (const text of resultsOf(context, FIND_TOOLS).values()) {
    const names = Array.from(text.matchAll(FOUND_LINE), ([, name = '']) => name);
    for (const name of names) found.add(name);
    for (const name of found) if (found.size > MOST_FOUND && !names.includes(name)) found.delete(name);
  }
  return [...found];
}

/** The latest tools that fit. The others can still be called, and found again. */
function toolsIn(context: readonly ConversationItem[], deferred: Loadable['deferred'], room: number): string[] {
  const latestFirst = foundIn(context)
    .reverse()
    .filter((name) => {
      const bytes = jsonBytes(deferred.get(name) ?? name);
      if (bytes > room) return false;
      room -= bytes;
      return true;
    });
  return latestFirst.reverse();
}

/** The latest skills keep their texts, as far as the budget goes. The others keep only their names. */
function skillsIn(context: readonly ConversationItem[], room: number): NonNullable<Loaded['skills']> {
  const texts = new Map(context[0]?.loaded?.skills?.map(({ name, text }) => [name, text]));
  for (const text of resultsOf(context, USE_SKILL).values()) {
    const [, name] = SKILL_HEAD.exec(text) ?? [];
    if (name === undefined) continue;
    texts.delete(name);
    texts.set(name, text);
  }
  const latestFirst = [...texts].reverse().map(([name, text]) => {
    if (text === undefined || jsonBytes(text) > room) return { name };
    room -= jsonBytes(text);
    return { name, text };
  });
  return latestFirst.reverse();
}

/** What a compaction must carry on from the messages that it summarises. Undefined if they loaded nothing. */
export function loadedIn(
  summarised: readonly ConversationItem[],
  { deferred }: Loadable,
  contextTokens: number,
): Loaded | undefined {
  const room = contextTokens * KEPT_SHARE * BYTES_PER_TOKEN;
  const tools = toolsIn(summarised, deferred, room);
  const skills = skillsIn(summarised, Math.min(MOST_SKILL_BYTES, room));
  if (tools.length + skills.length === 0) return undefined;
  return { ...(tools.length > 0 && { tools }), ...(skills.length > 0 && { skills }) };
}

function loadAgain(name: string, why: string): string {
  return `[The skill "${name}" ${why}. To follow it, load it again with ${USE_SKILL}.]`;
}

/** A session that has adopted an edited skill must not go on following the old one. */
function asPinned(text: string, { skills, checksResults }: Loadable, resultBytes: number): string {
  const [, name, version] = SKILL_HEAD.exec(text) ?? [];
  if (name === undefined) return text;
  const skill = skills.get(name);
  if (!skill) return `[The skill "${name}" has been withdrawn. Do not follow it.]`;
  if (skill.version === version) return text;
  return checksResults ? loadAgain(name, 'has changed') : fittedSkill(name, skill.text, resultBytes);
}

/** Gives a request's tools and context, with what the model has loaded. */
export function withLoaded(
  context: readonly ConversationItem[],
  offered: readonly ToolDescription[],
  loadable: Loadable,
  resultBytes: number,
): { tools: readonly ToolDescription[]; context: readonly ConversationItem[] } {
  const found = loadable.deferred.size > 0 ? foundIn(context).flatMap((name) => loadable.deferred.get(name) ?? []) : [];
  const skillResults = resultsOf(context, USE_SKILL);
  const items = context.flatMap((item): ConversationItem[] => {
    const [{ message, loaded, offset }, result] = [item, skillResults.get(item)];
    if (result !== undefined && message.role === 'tool')
      return [{ ...item, message: { ...message, content: asPinned(result, loadable, resultBytes) } }];
    if (!loaded?.skills) return [item];
    const texts = loaded.skills.map(({ name, text }) =>
      text === undefined ? loadAgain(name, 'no longer fits here') : asPinned(text, loadable, resultBytes),
    );
    return [item, { offset, note: 'skills', message: { role: 'system', text: texts.join('\n\n') } }];
  });
  return { tools: found.length > 0 ? [...offered, ...found] : offered, context: items };
}
