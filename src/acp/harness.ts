import { z } from 'zod';
import { callback, durationMs, label } from '../definition/fields.js';
import type { Driver, Harness, Launch } from '../definition/loop/harness.js';
import type { Sandbox } from '../definition/loop/workspace.js';
import { KIND } from '../definition/mark.js';
import type { ToolSet } from '../definition/tools/tool-set.js';
import { defineTool, type Binding, type RunnableTool } from '../definition/tools/tool.js';
import { InferenceError } from '../messages/inference.js';
import { requireKey } from '../providers/pipeline/options.js';
import type { AgentPolicy } from '../session/state/pin.js';
import type { Duration } from '@temporalio/common';
import { variables, withoutNul } from '../workspace/sandboxes/child.js';
import { DIALECTS, type ProviderName } from './gateway/protocols.js';
import { findProgram } from './program.js';
import { RunningAgent, type Setup } from './running-agent.js';
import type { Recipe } from './sandboxed.js';

const KINDS = [
  'read',
  'edit',
  'delete',
  'move',
  'search',
  'execute',
  'think',
  'fetch',
  'switch_mode',
  'other',
] as const;

/** What an agent asks leave to do. */
export interface AgentRequest {
  readonly kind: (typeof KINDS)[number];
  /** The agent's own description, such as the command. */
  readonly title: string;
  /** The arguments of the agent's tool. Absent if they cannot be told. */
  readonly input?: unknown;
}

export interface AgentOptions {
  /** The program, as a path or a name on the worker's PATH. */
  readonly command?: string;
  readonly args?: readonly string[];
  /** Variables for the agent. Its commands can read them, so they must hold no secret. */
  readonly env?: Readonly<Record<string, string>>;
  /** Whether a request waits for a person. With a predicate, it does unless that returns `false`. Default: true. */
  readonly approval?: boolean | ((request: AgentRequest, facts: Binding) => boolean | Promise<boolean>);
  /** How long a request waits for approval before it is denied. Default: no limit. */
  readonly approvalTimeout?: Duration;
  /** How long an agent that waits is kept before it is stopped. Default: 30 s. */
  readonly keepAlive?: Duration;
  /** How long the agent may be silent, as it is during a command, before it counts as hung. Default: 10 min. */
  readonly timeout?: Duration;
  /** After this long without a sign from its worker, an allowed call is taken for lost. Default: 30 s. */
  readonly heartbeatTimeout?: Duration;
}

export interface GatewayOptions {
  /** Default: as for the provider's client, from the worker's environment. */
  readonly baseURL?: string;
  readonly apiKey?: string;
  /** The models that the agent may use besides the loop's. */
  readonly helperModels?: readonly string[];
  /** The provider's own tools that the agent may use, such as `web_search`. Default: none. */
  readonly hostedTools?: readonly string[];
  /** Lets a request refer to URLs and stored files, which the provider would fetch. Default: false. */
  readonly remoteUrls?: boolean;
}

export const agentFields = z.strictObject({
  command: withoutNul.min(1).optional(),
  args: z.array(withoutNul).default([]),
  env: variables,
  approval: z.union([z.boolean(), callback<Exclude<AgentOptions['approval'], boolean | undefined>>()]).default(true),
  approvalTimeout: durationMs.optional(),
  keepAlive: durationMs.pipe(z.number().max(3_600_000, 'must be an hour at most')).default(30_000),
  timeout: durationMs.pipe(z.number().max(3_600_000, 'must be an hour at most')).default(600_000),
  heartbeatTimeout: durationMs.optional(),
});

export const gatewayFields = z.strictObject({
  baseURL: z.url({ protocol: /^https?$/ }).optional(),
  apiKey: z.string().optional(),
  helperModels: z.array(label).optional(),
  hostedTools: z.array(label).default([]),
  remoteUrls: z.boolean().default(false),
});

/** All that makes one kind of agent. */
export interface Blueprint extends Pick<Setup, 'hasSystem' | 'inputOf'> {
  readonly name: string;
  /** How to install it, as a sentence. */
  readonly install: string;
  readonly options: z.output<typeof agentFields> & { readonly command: string };
  readonly gateway?: z.output<typeof gatewayFields> & { readonly provider: ProviderName };
  readonly recipe: (launch: Pick<Launch, 'model' | 'system'>) => Recipe;
}

const requestShape = z.object({ title: z.string(), input: z.unknown().optional() });

function requestTool(
  kind: AgentRequest['kind'],
  options: Blueprint['options'],
  sandbox: Sandbox | undefined,
): RunnableTool {
  const { approval, approvalTimeout, heartbeatTimeout } = options;
  const { runnable } = defineTool({
    name: kind,
    description: `A request of the agent's, of the kind ${kind}.`,
    input: requestShape,
    workspace: 'write',
    approval: typeof approval === 'boolean' ? approval : (request, facts) => approval({ kind, ...request }, facts),
    approvalTimeout,
    heartbeatTimeout,
    timeout: '1 hour',
    run: () => Promise.reject(new Error('Only the agent can run its requests.')),
  });
  return Object.freeze({ ...runnable, contained: sandbox?.network === false });
}

function upstreamOf(
  name: string,
  { provider, baseURL, apiKey }: NonNullable<Blueprint['gateway']>,
): NonNullable<Setup['gateway']>['upstream'] {
  const dialect = DIALECTS[provider];
  const url = [baseURL, process.env[dialect.urlVariable]?.trim()].find(Boolean) ?? dialect.defaultURL;
  return { dialect, baseURL: url, key: requireKey(name, apiKey, dialect.keyVariables) };
}

export function harnessOf(maker: string, blueprint: Blueprint): Harness {
  const { name, install, options, gateway, hasSystem, inputOf } = blueprint;
  const pinned: AgentPolicy['gateway'] = gateway && {
    provider: gateway.provider,
    helperModels: (gateway.helperModels ?? []).toSorted(),
    hostedTools: gateway.hostedTools.toSorted(),
    remoteUrls: gateway.remoteUrls,
  };
  const inSandbox = (sandbox?: Sandbox): ToolSet =>
    Object.freeze({
      [KIND]: 'toolSet' as const,
      runnables: KINDS.map((kind) => requestTool(kind, options, sandbox)),
      inSandbox,
    });
  const driver: Driver = {
    tools: inSandbox(),
    gateway: pinned,
    keepAliveMs: options.keepAlive,
    policy: () => ({ name, version: findProgram(options.command, options.args, install).version, gateway: pinned }),
    start(launch) {
      const recipe = blueprint.recipe(launch);
      const { model, needsPrices } = launch;
      return new RunningAgent(launch, {
        program: findProgram(options.command, recipe.args, install),
        recipe,
        silenceMs: options.timeout,
        hasSystem,
        inputOf,
        gateway: gateway &&
          pinned && { upstream: upstreamOf(maker, gateway), rules: { ...pinned, model, needsPrices } },
      });
    },
  };
  const misplaced = `${maker}() runs only in a session, as the client of a loop or of a runtime entry. It cannot come from a client function, or be rehearsed.`;
  return Object.freeze<Harness>({
    [KIND]: 'harness',
    driver,
    infer: () => Promise.reject(new InferenceError('permanent', misplaced)),
  });
}
