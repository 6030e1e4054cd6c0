import { parseDefinition } from '../../definition/fields.js';
import type { Harness, Launch } from '../../definition/loop/harness.js';
import type { ProviderName } from '../gateway/protocols.js';
import {
  agentFields,
  gatewayFields,
  harnessOf,
  type AgentOptions,
  type Blueprint,
  type GatewayOptions,
} from '../harness.js';
import type { Recipe } from '../sandboxed.js';

export interface PresetOptions extends AgentOptions, GatewayOptions {}

/** What a preset's settings are made from. */
export interface Choices extends Pick<Launch, 'system'> {
  /** The name of the loop's model. Absent if the agent chooses. */
  readonly model: string | undefined;
  /** The model for the agent's small jobs: the first helper, or else the loop's. */
  readonly helper: string | undefined;
  readonly hostedTools: readonly string[];
}

/** What we know of one real agent. */
export interface Preset extends Pick<Blueprint, 'name' | 'hasSystem' | 'inputOf'> {
  readonly command: string;
  readonly npmPackage: string;
  readonly provider: ProviderName;
  readonly helperModels: readonly string[];
  readonly recipe: (choices: Choices) => Recipe;
}

const presetFields = agentFields.extend(gatewayFields.shape);

export function fromPreset(maker: string, preset: Preset, given: PresetOptions): Harness {
  const {
    baseURL,
    apiKey,
    hostedTools,
    remoteUrls,
    helperModels = [...preset.helperModels],
    ...options
  } = parseDefinition(`${maker}() options`, presetFields, given);
  const { name, hasSystem, inputOf, provider, npmPackage } = preset;
  return harnessOf(maker, {
    name,
    hasSystem,
    inputOf,
    install: `Install it with \`npm install --global ${npmPackage}\`, or give its path as command.`,
    options: { ...options, command: options.command ?? preset.command },
    gateway: { provider, baseURL, apiKey, helperModels, hostedTools, remoteUrls },
    recipe({ model, system }) {
      const own = preset.recipe({ model: model?.name, helper: helperModels[0] ?? model?.name, system, hostedTools });
      return { ...own, args: [...options.args, ...own.args], env: { ...own.env, ...options.env } };
    },
  });
}
