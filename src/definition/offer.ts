import type { ToolDescription } from '../messages/inference.js';
import { LongloopError } from '../session/errors.js';
import type { Change, Pin } from '../session/pin.js';
import type { NamedToolSettings } from '../session/settings.js';
import { bindLoop, type BoundLoop, type Situated } from './bound-loop.js';
import { parseContext } from './context.js';
import { entriesOf, nameConflicts } from './definition.js';
import { delegateTool } from './delegate.js';
import { covers } from './drift-pattern.js';
import { quoted, sortedByName } from './fields.js';
import type { Briefing, Compaction } from './loop-options.js';
import type { Loop } from './loop.js';
import { pinOf, sizeProblems } from './manifest.js';
import { effectiveMode, unknownMode, type EffectiveMode } from './mode.js';
import type { DescribedSchema } from './schema.js';
import { toolsOf } from './tool-entry.js';
import { toolSettings, type Binding } from './tool.js';

export interface ResolvedMode extends Omit<EffectiveMode, 'entries'> {
  /** Sorted by name, found tools and delegates among them. */
  readonly tools: readonly ToolDescription[];
}

/** A loop as a worker would run it now: on one runtime, with the tools that its sources list. */
export interface Offer {
  readonly pin: Pin;
  /** Whether the loop's `onDrift` allows every one of these changes. */
  adopts(changes: readonly Change[]): boolean;
  /** Gives the context that `briefing` and `bind` take, or throws `invalid_input`. */
  parseContext(json: unknown): unknown;
  readonly briefing?: Briefing;
  /** Null names the base. Runs no factory. Throws `invalid_input` for a mode that the loop lacks. */
  resolve(mode: string | null): ResolvedMode;
  /** For the tools of every mode, but not for delegates. */
  readonly toolSettings: readonly NamedToolSettings[];
  readonly compaction: Compaction;
  readonly output?: DescribedSchema;
  readonly delegates: readonly Loop[];
  bind(binding: Binding): Promise<BoundLoop>;
}

function resolveMode({ definition, runtime, listings }: Situated, name: string | null): ResolvedMode {
  const { entries, ...mode } = effectiveMode(definition, name, runtime);
  const own = toolsOf(entries, listings).map(({ name, description, inputSchema }) =>
    Object.freeze({ name, description, inputSchema }),
  );
  const tools = Object.freeze(sortedByName([...own, ...definition.delegates.map(delegateTool)]));
  return Object.freeze({ ...mode, tools });
}

/** Throws `tools_unavailable` if the tools that were found do not fit in the loop. */
export function checkedPin({ definition, runtime, listings }: Situated): Pin {
  const pin = pinOf(definition, runtime, listings);
  const problems = listings.size > 0 ? [...nameConflicts(definition, listings), ...sizeProblems(pin)] : [];
  if (problems.length > 0) {
    const sources = quoted(Array.from(listings.keys(), ({ name }) => name));
    throw new LongloopError(
      'tools_unavailable',
      `The loop ${quoted([definition.name])} cannot take the tools of ${sources} (${problems.join('; ')}). ` +
        'Give the source a prefix or an allow-list.',
    );
  }
  return pin;
}

export function makeOffer(situated: Situated): Offer {
  const { definition, listings } = situated;
  const pin = checkedPin(situated);
  const modes = new Map([null, ...definition.modes.keys()].map((name) => [name, resolveMode(situated, name)]));
  const tools = sortedByName(toolsOf(entriesOf(definition), listings));
  return Object.freeze<Offer>({
    pin,
    adopts: (changes) =>
      changes.every(({ field }) => definition.onDrift.allow.some((pattern) => covers(pattern, field))),
    parseContext: (json) => parseContext(definition, json),
    briefing: definition.briefing,
    resolve(name) {
      const mode = modes.get(name);
      if (!mode) throw unknownMode(definition, String(name));
      return mode;
    },
    toolSettings: Object.freeze(tools.map((tool) => toolSettings(tool, definition.onUnknownOutcome))),
    compaction: definition.compaction,
    output: definition.output,
    delegates: definition.delegates,
    bind: (binding) => bindLoop(situated, binding),
  });
}
