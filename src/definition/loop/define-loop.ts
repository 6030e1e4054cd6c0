import type { JsonForm } from '../../messages/to-json.js';
import { contextForSources, parseContext } from './context.js';
import { invalidDefinition, titled } from '../fields.js';
import type { LoopOptions } from './loop-options.js';
import type { BoundLoop, Definition, InitialFingerprint, Loop } from './loop.js';
import { hostedToolProblems, modelsOf } from '../policy/hosted-tools.js';
import { pinOf, sizeProblems } from '../policy/manifest.js';
import { sharedWriterProblems } from '../policy/shared-writers.js';
import { KIND } from '../mark.js';
import { effectiveMode, ownModel } from './mode.js';
import { Offer } from './offer.js';
import { parseLoop } from './parse-loop.js';
import type { UntypedState } from './state.js';
import { entriesOf, Leases, toolsOf } from '../tools/tool-entry.js';
import type { Binding } from '../tools/tool.js';
import { harnessProblems } from './with-harness.js';
import { withWorkspace } from './with-workspace.js';

function fingerprintInitial(definition: Definition): InitialFingerprint {
  const mode = definition.initialMode ?? null;
  const { system, entries } = effectiveMode(definition, mode, null);
  const tools = toolsOf(entries).map(({ name }) => name);
  return { model: ownModel(definition, mode), system, tools: tools.sort() };
}

/** Binds a loop outside a worker. The result holds its own leases on the MCP servers, until it is disposed of. */
async function bind(definition: Definition, binding: Binding): Promise<BoundLoop> {
  const context = parseContext(definition, binding.context);
  const leases = new Leases();
  try {
    const forSources = await contextForSources(definition, () => binding.context);
    const offer = new Offer(definition, null, await leases.list(entriesOf(definition), 'refuse', forSources));
    return await offer.bind({ ...binding, context }, () => leases.release());
  } catch (error) {
    await leases.release();
    throw error;
  }
}

/** Defines a loop from a frozen copy of its options. Throws one `invalid_definition` that names each bad field. */
export function defineLoop<Context = unknown, ContextInput = Context, Output = undefined, State = UntypedState>(
  options: LoopOptions<Context, ContextInput, Output, State>,
): Loop<NoInfer<ContextInput>, NoInfer<JsonForm<Output>>, NoInfer<State>> {
  const parsed = parseLoop(options);
  const definition = parsed.workspace ? withWorkspace(parsed, parsed.workspace, loopOf) : parsed;
  const problems = [
    ...sizeProblems(pinOf(definition, null, new Map())),
    ...hostedToolProblems(definition, modelsOf(definition)),
    ...sharedWriterProblems(definition),
    ...harnessProblems(definition),
  ];
  if (problems.length > 0) throw invalidDefinition(titled('loop', options), problems);
  return loopOf(definition) as Loop<ContextInput, JsonForm<Output>, State>;
}

function loopOf(definition: Definition): Loop {
  return Object.freeze<Loop>({
    [KIND]: 'loop',
    name: definition.name,
    description: definition.description,
    definition,
    fingerprintInitial: () => fingerprintInitial(definition),
    bind: ({ sessionId, loopId, context }) => bind(definition, { sessionId, loopId, context }),
  });
}
