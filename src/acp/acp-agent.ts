import { basename, isAbsolute } from 'node:path';
import { z } from 'zod';
import { label, parseDefinition } from '../definition/fields.js';
import type { Harness } from '../definition/loop/harness.js';
import { parseJson } from '../providers/pipeline/json.js';
import { withoutNul } from '../workspace/sandboxes/child.js';
import type { Written } from './gateway/gateway.js';
import { PROVIDERS, type ProviderName } from './gateway/protocols.js';
import { agentFields, gatewayFields, harnessOf, type AgentOptions, type GatewayOptions } from './harness.js';
import type { Reported } from './recorder.js';

export interface AcpAgentOptions extends AgentOptions {
  readonly command: string;
  /** What sessions are pinned to, with the version. Default: the name of the program's file. */
  readonly name?: string;
  /** The agent's way to its model. Without one, nothing measures its usage or holds it to the loop's model. */
  readonly gateway?: GatewayOptions & { readonly provider: ProviderName };
}

const optionFields = agentFields.extend({
  command: withoutNul.min(1),
  name: label.optional(),
  gateway: gatewayFields.extend({ provider: z.enum(PROVIDERS) }).optional(),
});

/** The input that the agent reports, or else the changes that it shows, or else what its model wrote for the call with this id. */
export function inputOf({ id, input, content }: Reported, written: Written): unknown {
  const changes = content.flatMap((item) =>
    item.type === 'diff' ? { path: item.path, old: item.oldText, new: item.newText } : [],
  );
  return (
    input ??
    (changes.length > 0
      ? { changes }
      : parseJson(written.flat().findLast((call) => call.providerId === id)?.arguments ?? ''))
  );
}

/**
 * Runs any agent that speaks the Agent Client Protocol, as the `client` of a loop with a workspace. In `args` and `env`,
 * `{model}` stands for the name of the loop's model, and `{gateway}` for the gateway's URL.
 */
export function acpAgent(given: AcpAgentOptions): Harness {
  const { name, gateway, ...options } = parseDefinition('ACP agent', optionFields, given);
  const [first = ''] = options.args;
  return harnessOf('acpAgent', {
    name: name ?? basename(isAbsolute(first) ? first : options.command),
    install: 'Install it, or give its path as command.',
    options,
    gateway,
    hasSystem: false,
    inputOf,
    recipe({ model }) {
      const fill = (text: string): string => text.replaceAll('{model}', () => model?.name ?? '');
      const env = Object.entries(options.env).map(([variable, value]) => [variable, fill(value)] as const);
      return { args: options.args.map(fill), env: Object.fromEntries(env), files: {} };
    },
  });
}
