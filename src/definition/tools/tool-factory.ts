import pTimeout from 'p-timeout';
import { z } from 'zod';
import { issuesText } from '../../messages/text.js';
import { byName, callback, durationMs, invalidDefinition, parseDefinition, quoted, toolName } from '../fields.js';
import { KIND, type Marked } from '../mark.js';
import type { UntypedState } from '../loop/state.js';
import {
  declarationFields,
  declareTool,
  type Binding,
  type DeclaredTool,
  type Needs,
  type OnWake,
  type RunnableTool,
  type ToolDeclaration,
  type ToolRun,
} from './tool.js';

/** A tool's `run`, or its `run` and an `onWake` that also needs what the factory opened. */
type ProducedTool<Input, Context, State> =
  | ToolRun<Input, Context, State>
  | { readonly run: ToolRun<Input, Context, State>; readonly onWake?: OnWake<Input, Context, State> };

export interface ProducedTools<Schemas, Context = unknown, State = UntypedState> {
  /** One entry for each declared tool, and no other. */
  readonly tools: { readonly [Name in keyof Schemas]: ProducedTool<z.output<Schemas[Name]>, Context, State> };
  /** Runs once, when the session has ended or leaves the worker's cache. That never happens during one of its calls. */
  readonly dispose?: () => unknown;
}

export interface ToolFactoryOptions<Schemas, Context = unknown, State = UntypedState> {
  /** The tools that `create` produces, by name. */
  readonly tools: { readonly [Name in keyof Schemas]: ToolDeclaration<Schemas[Name], Context, State> };
  /** Runs for each binding: once for a session on each worker that serves it, and again after an eviction. */
  readonly create: (
    binding: Binding<Context>,
  ) =>
    | ProducedTools<NoInfer<Schemas>, NoInfer<Context>, NoInfer<State>>
    | Promise<ProducedTools<NoInfer<Schemas>, NoInfer<Context>, NoInfer<State>>>;
  /** How long `create` may take, as a duration or in milliseconds. It counts toward the waiting call's own. Default: 1 minute. */
  readonly timeout?: string | number;
}

export interface ToolFactory<Context = unknown, State = UntypedState>
  extends Marked<'toolFactory'>, Needs<Context, State> {
  /** @internal */
  readonly declared: readonly DeclaredTool[];
  /** @internal */
  readonly create: (binding: Binding) => unknown;
  /** @internal */
  readonly timeoutMs: number;
}

const factoryFields = z.strictObject({
  tools: byName(toolName, declarationFields).refine((tools) => tools.size > 0, 'declare at least one tool'),
  create: callback<ToolFactory['create']>(),
  timeout: durationMs.default(60_000),
});

const disposable = z.object({ dispose: callback<() => unknown>() });
const producedTool = z.union(
  [
    callback<ToolRun>().transform((run) => ({ run, onWake: undefined })),
    z.strictObject({ run: callback<ToolRun>(), onWake: callback<OnWake>().optional() }),
  ],
  { error: 'expected a function, or { run, onWake }' },
);
const productFields = z.strictObject({
  tools: byName(z.string(), producedTool),
  dispose: disposable.shape.dispose.optional(),
});

/** Defines tools that need something opened for each session. Throws `invalid_definition`, naming each bad field. */
export function defineToolFactory<Schemas, Context = unknown, State = UntypedState>(
  options: ToolFactoryOptions<Schemas, Context, State>,
): ToolFactory<Context, State> {
  const { tools, create, timeout: timeoutMs } = parseDefinition('tool factory', factoryFields, options);
  const declared = Object.freeze(Array.from(tools, ([name, declaration]) => declareTool(name, declaration)));
  return Object.freeze({ [KIND]: 'toolFactory' as const, declared, create, timeoutMs });
}

/** Runs the factory. `onOpen` gets its disposer first, so that a product that is refused can still be disposed of. */
export async function produce(
  factory: ToolFactory<never, never>,
  binding: Binding,
  onOpen: (dispose: () => unknown) => void,
): Promise<RunnableTool[]> {
  const { declared, create, timeoutMs } = factory;
  const subject = `factory of ${quoted(declared.map(({ name }) => name))}`;
  const disposerOf = (product: unknown): (() => unknown) | undefined =>
    disposable.safeParse(product).data?.dispose.bind(product);
  const creating = Promise.resolve(create(binding));
  const giveUp = (): never => {
    creating.then((late) => disposerOf(late)?.()).catch(() => undefined);
    throw new Error(`the ${subject} did not finish within ${timeoutMs} ms. Raise its timeout.`);
  };
  const product = await pTimeout(creating, { milliseconds: timeoutMs, fallback: giveUp });
  const dispose = disposerOf(product);
  if (dispose) onOpen(dispose);

  const what = `product of the ${subject}`;
  const parsed = productFields.safeParse(product);
  if (!parsed.success) throw invalidDefinition(what, [issuesText(parsed.error)]);
  const runs = parsed.data.tools;
  const tools = declared.flatMap((tool) => {
    const produced = runs.get(tool.name);
    return produced ? [{ ...tool, run: produced.run, onWake: produced.onWake ?? tool.onWake }] : [];
  });
  if (tools.length !== declared.length || runs.size !== declared.length) {
    throw invalidDefinition(what, [`it must hold exactly the declared tools, but holds ${quoted(runs.keys())}`]);
  }
  return tools;
}
