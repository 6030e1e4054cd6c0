import type MiniSearch from 'minisearch';
import { z } from 'zod';
import { FIND_TOOLS, foundLine } from '../../context/loaded.js';
import { searchIndex } from '../../context/search-index.js';
import type { ToolDescription } from '../../messages/inference.js';
import { head } from '../../messages/text.js';
import { present } from '../../session/present.js';
import type { Definition } from '../loop/loop.js';
import { isToolSource, toolsOf, type ToolEntry } from './tool-entry.js';
import { defineTool, isDeferred } from './tool.js';

const HITS = 5;
const SUMMARY_BYTES = 160;

type Deferred = ReadonlyMap<string, ToolDescription>;

interface Indexed {
  readonly id: string;
  readonly description: string;
  readonly parameters: string;
}

const indexes = new WeakMap<Deferred, MiniSearch<Indexed>>();

function indexOf(tools: Deferred): MiniSearch<Indexed> {
  const known = indexes.get(tools);
  if (known) return known;
  const index = searchIndex<Indexed>({ id: 2, description: 1, parameters: 0.5 });
  for (const { name, description, inputSchema } of tools.values())
    index.add({ id: name, description, parameters: Object.keys(inputSchema.properties ?? {}).join(' ') });
  indexes.set(tools, index);
  return index;
}

/** Gives the best matches. A query that is only names of tools gets just those. */
export function rankTools(tools: Deferred, query: string): ToolDescription[] {
  const words = [...new Set(query.match(/[^\s,]+/g))];
  const ranked = (): string[] => Array.from(indexOf(tools).search(query), ({ id }) => String(id));
  const areNames = words.every((word) => tools.has(word));
  const named = words.filter((word) => tools.has(word) && /[_-]|[a-z][A-Z]/.test(word));
  const names = areNames ? words : [...new Set([...named, ...ranked()])];
  return names.slice(0, HITS).flatMap((name) => tools.get(name) ?? []);
}

const findTools = defineTool({
  name: FIND_TOOLS,
  description:
    'You have more tools than are listed. Search them by name, or by keywords that their descriptions would use: ' +
    'the service, a verb and an object. The best matches are added to your tools. If none fits, try other words ' +
    'before you say that you cannot do something.',
  input: z.object({ query: z.string().trim().min(1).max(500) }),
  idempotent: true,
  heartbeatTimeout: '30 s',
  run({ query }, { modeFacts }) {
    const lines = rankTools(present(modeFacts, 'mode')().deferred, query).map(({ name, description }) =>
      foundLine(name, head(description.replace(/\s+/g, ' '), SUMMARY_BYTES)),
    );
    return lines.length > 0 ? ['You can now call:', ...lines].join('\n') : 'No tool has those words. Try others.';
  },
});

function defers(entry: ToolEntry): boolean {
  return isToolSource(entry) ? entry.defers === true : toolsOf([entry]).some(isDeferred);
}

/** Adds `find_tools` to each list of tools that defers some. */
export function withFindTools<Lists extends Pick<Definition, 'tools' | 'modes'>>(loop: Lists): Lists {
  const completed = (tools: readonly ToolEntry[]): readonly ToolEntry[] =>
    tools.some(defers) ? Object.freeze([...tools, findTools]) : tools;
  const modes = Array.from(
    loop.modes,
    ([name, mode]) => [name, mode.tools ? Object.freeze({ ...mode, tools: completed(mode.tools) }) : mode] as const,
  );
  return { ...loop, tools: completed(loop.tools), modes: new Map(modes) };
}
