import { skillText, USE_SKILL } from '../../context/loaded.js';
import { digestText } from '../../messages/digest.js';
import type { ToolDescription } from '../../messages/inference.js';
import { isToolSet, type ToolEntry } from './tool-entry.js';
import type { PinnedSkill, Skill } from './tool-set.js';

export const MAIN_FILE = /^skill\.md$/i;
const LISTED_FILES = 100;

/** The skills that these entries offer, sorted by name. One entry at most has any, since it brings `use_skill`. */
export function skillsOf(entries: readonly ToolEntry[]): readonly Skill[] | undefined {
  return entries.filter(isToolSet).find(({ skills }) => skills)?.skills;
}

/** The text that a skill is pinned by. `description` has one line, and `files` has a digest for each path. */
export function pinnedText(description: string, body: string, files: ReadonlyMap<string, string>): string {
  const lines = Array.from(files, ([path, digest]) => `${JSON.stringify(path)} ${digest}`);
  return [description, body, lines.join('\n')].join('\n\n').toWellFormed();
}

function filesNote(name: string, paths: readonly string[]): string[] {
  if (paths.length === 0) return [];
  const more = paths.length > LISTED_FILES ? [`and ${paths.length - LISTED_FILES} more`] : [];
  const way = `Read one by giving ${USE_SKILL} its path as \`file\`. A sandbox has them in /skills/${name}.`;
  return [`The skill has these files. ${way}`, [...paths.slice(0, LISTED_FILES), ...more].join('\n')];
}

/** All that a model sees of a skill comes from its pinned text, so a rehearsal can rebuild an old one from the log. */
export function skillFrom(name: string, pinned: string): PinnedSkill {
  const [start, end] = [pinned.indexOf('\n\n'), pinned.lastIndexOf('\n\n')];
  const paths = Array.from(pinned.slice(end).matchAll(/^"(.*)" /gm), ([, path = '']) => path);
  const others = paths.filter((path) => !MAIN_FILE.test(path));
  const version = digestText(pinned).slice(0, 16);
  const text = skillText(name, version, [pinned.slice(start + 2, end), ...filesNote(name, others)].join('\n\n'));
  return { name, description: pinned.slice(0, start), pinned, version, text };
}

export function skillsByName(skills: readonly PinnedSkill[] = []): Map<string, PinnedSkill> {
  return new Map(skills.map((skill) => [skill.name, skill]));
}

/**
 * Lists the skills in the description of `use_skill`. The pin has the description without them, so that an edit of a
 * skill is drift in that skill alone.
 */
export function withCatalog(tool: ToolDescription, skills: readonly PinnedSkill[] | undefined): ToolDescription {
  if (tool.name !== USE_SKILL || !skills) return tool;
  const lines = skills.map(({ name, description }) => `- ${name}: ${description}`);
  return Object.freeze({ ...tool, description: [tool.description, ...lines].join('\n') });
}
