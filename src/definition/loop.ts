import type { Model } from '../messages/inference.js';
import { bindLoop, type BoundLoop } from './bound-loop.js';
import { parseContext } from './context.js';
import { entriesOf, parseLoop, type Definition } from './definition.js';
import { invalidDefinition, titled } from './fields.js';
import type { LoopOptions } from './loop-options.js';
import { pinOf, sizeProblems } from './manifest.js';
import { hasKind, KIND, type Marked } from './mark.js';
import { effectiveMode, ownModel } from './mode.js';
import { checkedPin } from './offer.js';
import { Leases, toolsOf } from './tool-entry.js';
import type { Binding } from './tool.js';

export interface InitialFingerprint {
  /** With the effective effort. */
  readonly model: Model;
  readonly system: string;
  /** The sorted names of the declared tools. Delegates and tools that are found at run time are not among them. */
  readonly tools: readonly string[];
}

/** An immutable definition. `Context` is what its context schema accepts. */
export interface Loop<Context = unknown, Output = unknown> extends Marked<'loop'> {
  readonly name: string;
  readonly description?: string;
  /** What the initial mode comes to. Runs no factory. */
  fingerprintInitial(): InitialFingerprint;
  /** Checks the context, lists the sources and runs the factories. Dispose of the view when done with it. */
  bind(binding: Omit<Binding, 'context'> & { readonly context?: Context }): Promise<BoundLoop>;
  /** Has no value: it carries the types. */
  readonly '~types'?: { readonly context: Context; readonly output: Output };
  /** @internal */
  readonly definition: Definition;
}

export type ContextOf<L extends Loop> = NonNullable<L['~types']>['context'];
export type OutputOf<L extends Loop> = NonNullable<L['~types']>['output'];

export function isLoop(value: unknown): value is Loop {
  return hasKind(value, 'loop');
}

function fingerprintInitial(definition: Definition): InitialFingerprint {
  const mode = definition.initialMode ?? null;
  const { system, entries } = effectiveMode(definition, mode, null);
  const tools = toolsOf(entries).map(({ name }) => name);
  return { model: ownModel(definition, mode), system, tools: tools.sort() };
}

async function bind(definition: Definition, binding: Binding): Promise<BoundLoop> {
  const context = parseContext(definition, binding.context);
  const leases = new Leases();
  try {
    const situated = { definition, runtime: null, listings: await leases.list(entriesOf(definition), 'refuse') };
    checkedPin(situated);
    return await bindLoop(situated, { ...binding, context }, () => leases.release());
  } catch (error) {
    await leases.release();
    throw error;
  }
}

/** Copies and freezes its options. Throws one `invalid_definition` that names each bad field. */
export function defineLoop<Context = unknown, ContextInput = Context, Output = undefined>(
  options: LoopOptions<Context, ContextInput, Output>,
): Loop<NoInfer<ContextInput>, NoInfer<Output>> {
  const definition = parseLoop(options);
  const problems = sizeProblems(pinOf(definition, null, new Map()));
  if (problems.length > 0) throw invalidDefinition(titled('loop', options), problems);
  return Object.freeze<Loop<ContextInput, Output>>({
    [KIND]: 'loop',
    name: definition.name,
    description: definition.description,
    definition,
    fingerprintInitial: () => fingerprintInitial(definition),
    bind: ({ sessionId, loopId, context }) => bind(definition, { sessionId, loopId, context }),
  });
}
