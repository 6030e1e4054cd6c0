import { z } from 'zod';
import { anyCheck } from '../policy/check.js';
import { clientSource } from './client-source.js';
import { driftPattern } from '../policy/drift-pattern.js';
import {
  byName,
  callback,
  label,
  modeName,
  parseDefinition,
  prose,
  quoted,
  repeated,
  titled,
  TOOL_NAME,
} from '../fields.js';
import type { Briefing, OnReply, OnRequest } from './hooks.js';
import { limitOverrides } from './limits.js';
import { isLoop, type Definition, type Loop } from './loop.js';
import { memoryFields } from './memory.js';
import { effort, modelDescriptor } from './model.js';
import { describedSchema, zodSchema } from '../schema.js';
import { stateSchema } from './state.js';
import { withFindTools } from '../tools/find-tools.js';
import { entriesOf, isToolSet, toolEntry, toolsOf, type Listings, type ToolEntry } from '../tools/tool-entry.js';
import { isDeferred, onUnknownOutcome } from '../tools/tool.js';
import { workspaceConflicts } from './with-workspace.js';
import { workspaceFields } from './workspace.js';

const MOST_MODES = 32;
const MOST_TOOLS = 256;
const MOST_DEFERRED = 2_000;
const MOST_FALLBACKS = 8;
const MOST_CHECKS = 64;

const anyLoop = z.custom<Loop>(isLoop, 'expected the result of defineLoop');

const delegate = anyLoop
  .refine(({ name }) => TOOL_NAME.test(name), `a delegate's name must match ${TOOL_NAME.source}, as a tool's does`)
  .refine(({ description }) => description?.trim(), 'a delegate needs a description, for the model to choose it by');

const toolList = z.array(toolEntry).readonly();

const fallbackList = z
  .array(z.strictObject({ model: modelDescriptor, client: clientSource.optional() }).readonly())
  .max(MOST_FALLBACKS, `there are at most ${MOST_FALLBACKS} fallbacks`)
  .readonly();

const checkList = z
  .array(anyCheck)
  .max(MOST_CHECKS, `a loop has at most ${MOST_CHECKS} checks`)
  .superRefine((checks, context) => {
    for (const name of repeated(checks.map((check) => check.name))) context.addIssue(`${quoted([name])} is repeated`);
  })
  .readonly();

const modeFields = z.strictObject({
  client: clientSource.optional(),
  model: modelDescriptor.optional(),
  fallbacks: fallbackList.optional(),
  effort: effort.optional(),
  instructions: prose.optional(),
  tools: toolList.optional(),
  limits: limitOverrides.optional(),
});

const loopFields = z.strictObject({
  name: label,
  description: prose.optional(),
  client: clientSource,
  model: modelDescriptor,
  fallbacks: fallbackList.optional(),
  checks: checkList.optional(),
  allowUncheckedHostedTools: z.boolean().optional(),
  allowSharedWriters: z.boolean().optional(),
  system: prose.default(''),
  context: zodSchema.optional(),
  state: stateSchema.optional(),
  briefing: callback<Briefing>().optional(),
  onReply: callback<OnReply>().optional(),
  onRequest: callback<OnRequest>().optional(),
  tools: toolList.prefault([]),
  modes: byName(modeName, modeFields.readonly())
    .refine((modes) => modes.size <= MOST_MODES, `a loop has at most ${MOST_MODES} modes`)
    .prefault({}),
  initialMode: z.string().optional(),
  limits: limitOverrides.optional(),
  output: describedSchema.optional(),
  compaction: z
    .union([z.literal(false), z.strictObject({ instructions: prose.optional() }).readonly()], {
      error: 'expected false, or { instructions }',
    })
    .prefault({}),
  delegates: z.array(delegate).readonly().prefault([]),
  onDrift: z
    .strictObject({ allow: z.array(driftPattern).readonly() })
    .readonly()
    .prefault({ allow: [] }),
  onUnknownOutcome: onUnknownOutcome.default('report'),
  revision: label.optional(),
  recordPolicy: z.boolean().optional(),
  memory: memoryFields.optional(),
  workspace: z.union([z.literal('parent'), workspaceFields]).optional(),
});

/** The options that can each be valid and still conflict with one another. */
type Related = Pick<Definition, 'tools' | 'modes' | 'delegates' | 'initialMode'> & {
  readonly state?: unknown;
  readonly workspace?: unknown;
  readonly memory?: unknown;
};

function validItems<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  return z
    .array(z.unknown())
    .catch([])
    .transform((items) => items.flatMap((value) => item.safeParse(value).data ?? []));
}

/** Reads those options and skips whatever is invalid, so that one error can report bad fields and conflicts together. */
const relatedFields = z.object({
  tools: validItems(toolEntry).default([]),
  modes: byName(z.string(), z.object({ tools: validItems(toolEntry).optional() }).catch({})).catch(new Map()),
  delegates: validItems(anyLoop).default([]),
  initialMode: z.string().optional().catch(undefined),
  state: z.unknown().optional(),
  workspace: z.unknown().optional(),
  memory: z.unknown().optional(),
});

/** Lists what conflicts among the options, such as a repeated name. With `listings`, MCP tools count too. */
export function conflictsIn(options: Related, listings?: Listings): string[] {
  const namesIn = (entries: readonly ToolEntry[] = []): string[] => toolsOf(entries, listings).map(({ name }) => name);
  const { tools, modes, delegates, initialMode } = options;
  const all = [...namesIn(entriesOf(options)), ...delegates.map(({ name }) => name)];
  const lists = [all, namesIn(tools), ...Array.from(modes.values(), (mode) => namesIn(mode.tools))];

  const conflicts = Array.from(
    new Set(lists.flatMap(repeated)),
    (name) => `tools: ${quoted([name])} is repeated, and a name means one tool or delegate across the loop's modes`,
  );
  const deferred = toolsOf(entriesOf(options), listings).filter(isDeferred).length;
  if (all.length - deferred > MOST_TOOLS) {
    conflicts.push(
      `tools: a loop has at most ${MOST_TOOLS} tools and delegates, not ${all.length - deferred}, besides those with deferred: true`,
    );
  }
  if (deferred > MOST_DEFERRED) conflicts.push(`tools: a loop defers at most ${MOST_DEFERRED} tools, not ${deferred}`);
  if (options.memory === undefined && entriesOf(options).some((entry) => isToolSet(entry) && entry.needsMemory)) {
    conflicts.push('memory: the loop needs a scope, because of memoryTools()');
  }
  if (initialMode !== undefined && !modes.has(initialMode)) {
    conflicts.push(`initialMode: there is no mode ${quoted([initialMode])} (modes: ${quoted(modes.keys())})`);
  }
  const writers = toolsOf(entriesOf(options)).flatMap(({ name, writesState }) => (writesState ? [name] : []));
  if (writers.length > 0 && options.state === undefined) {
    conflicts.push(`state: the loop needs a state schema, because of writesState on ${quoted(writers)}`);
  }
  if (options.workspace === undefined) conflicts.push(...workspaceConflicts(options));
  return conflicts;
}

export function parseLoop(options: unknown): Definition {
  const related = relatedFields.safeParse(options).data;
  const { workspace, ...parsed } = parseDefinition(
    titled('loop', options),
    loopFields,
    options,
    related && conflictsIn(withFindTools(related)),
  );
  return Object.freeze({
    ...withFindTools(parsed),
    ...(workspace === 'parent' ? { sharesWorkspace: true as const } : workspace && { workspace }),
  });
}
