import { DEFAULT_CONTEXT_TOKENS, type Model } from '../../messages/inference.js';
import { LongloopError } from '../../session/errors.js';
import type { ClientSource } from './client-source.js';
import { quoted } from '../fields.js';
import { DEFAULT_LIMITS, type Limits } from './limits.js';
import type { Definition } from './loop.js';
import type { Runtime } from '../runtimes/runtime-selection.js';
import type { ToolEntry } from '../tools/tool-entry.js';

/** A model with the client that reaches it. */
export interface Target {
  readonly client: ClientSource;
  /** The model, with the effort that the mode sets or inherits. A harness-managed runtime has none. */
  readonly model: Model | undefined;
  readonly contextTokens: number;
}

/** A mode's own settings, completed with those that it inherits from the loop. */
export interface EffectiveMode extends Target {
  readonly fallbacks: readonly (Target & { readonly model: Model })[];
  readonly system: string;
  readonly limits: Limits;
  readonly entries: readonly ToolEntry[];
}

export function unknownMode(definition: Definition, name: string): LongloopError {
  const modes = quoted(definition.modes.keys());
  return new LongloopError(
    'invalid_input',
    `The loop ${quoted([definition.name])} has no mode ${quoted([name])}. Its modes: ${modes}.`,
  );
}

/** Gives the model that a mode uses when no runtime is selected. A null name means the base. */
export function ownModel(definition: Definition, name: string | null): Model {
  const mode = name === null ? undefined : definition.modes.get(name);
  const model = mode?.model ?? definition.model;
  const effort = mode?.effort ?? model.effort ?? definition.model.effort;
  return Object.freeze({ ...model, ...(effort && { effort }) });
}

/** Applies inheritance to a mode, or to the base for null. Manifests and requests both use it, so they agree. */
export function effectiveMode(definition: Definition, name: string | null, runtime: Runtime | null): EffectiveMode {
  const mode = name === null ? undefined : definition.modes.get(name);
  const model = runtime ? runtime.model : ownModel(definition, name);
  const ownClient = mode?.client ?? definition.client;
  // A mode's client may be another provider's, so it does not serve the fallbacks that the loop declared.
  const fallbackClient = mode?.fallbacks ? ownClient : definition.client;
  const fallbacks = (mode?.fallbacks ?? definition.fallbacks ?? []).map((fallback) => ({
    client: fallback.client ?? fallbackClient,
    model: fallback.model,
    contextTokens: fallback.model.capacity?.contextTokens ?? DEFAULT_CONTEXT_TOKENS,
  }));
  return {
    client: runtime?.client ?? ownClient,
    fallbacks,
    model,
    contextTokens: (runtime ?? model)?.capacity?.contextTokens ?? DEFAULT_CONTEXT_TOKENS,
    system: [definition.system, mode?.instructions].filter(Boolean).join('\n\n'),
    limits: Object.freeze({ ...DEFAULT_LIMITS, ...definition.limits, ...mode?.limits }),
    entries: mode?.tools ?? definition.tools,
  };
}
