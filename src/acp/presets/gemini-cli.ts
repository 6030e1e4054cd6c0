import type { Harness } from '../../definition/loop/harness.js';
import { isFields, parseJson } from '../../providers/pipeline/json.js';
import { WORKSPACE_PATH } from '../../workspace/sandboxes/child.js';
import { inputOf } from '../acp-agent.js';
import type { Written } from '../gateway/gateway.js';
import type { Reported } from '../recorder.js';
import { HOME, type Recipe } from '../sandboxed.js';
import { fromPreset, type Choices, type PresetOptions } from './preset.js';

const FOLDER = `${HOME}/.gemini`;
/** The names under which it asks for a model for its small jobs, and for its large ones, such as compaction. */
const SMALL = [
  'flash',
  'flash-lite',
  'gemini-3-flash-preview',
  'gemini-3.5-flash',
  'gemini-3.1-flash-lite',
  'gemini-2.5-flash',
  'gemini-2.5-flash-lite',
];
const LARGE = ['gemini-3-pro-preview', 'gemini-2.5-pro'];

/** Sends each of those names to a model of the pin. */
function resolutions({ model, helper }: Choices): object {
  const routes = [
    ...SMALL.map((name) => [name, helper] as const),
    ...LARGE.map((name) => [name, model] as const),
    [helper, helper] as const,
    [model, model] as const,
  ];
  return Object.fromEntries(
    routes.flatMap(([from, to]) => (from && to ? [[from, { default: to, contexts: [] }]] : [])),
  );
}

/** In this file `@name` would import a file, except in a fence. */
function fenced(text: string): string {
  const fence = '`'.repeat(Math.max(2, ...(text.match(/`+/g) ?? []).map(({ length }) => length)) + 1);
  return text.includes('@') ? [fence, text, fence].join('\n') : text;
}

export function geminiRecipe(choices: Choices): Recipe {
  const { model, system, hostedTools } = choices;
  const settings = {
    general: {
      enableAutoUpdate: false,
      enableAutoUpdateNotification: false,
      sessionRetention: { enabled: false },
      plan: { enabled: false },
    },
    privacy: { usageStatisticsEnabled: false },
    telemetry: { enabled: false },
    security: { auth: { selectedType: 'gemini-api-key' }, disableYoloMode: true, disableAlwaysAllow: true },
    // It would download ripgrep.
    tools: { useRipgrep: false, exclude: hostedTools.includes('googleSearch') ? [] : ['google_web_search'] },
    context: { fileName: ['GEMINI.md', 'WORKSPACE.md'] },
    hooksConfig: { enabled: false },
    advanced: { ignoreLocalEnv: true },
    experimental: { dynamicModelConfiguration: true },
    modelConfigs: { modelIdResolutions: resolutions(choices) },
  };
  return {
    args: ['--acp', ...(model ? ['--model', model] : [])],
    // It ignores the settings of a workspace that it does not trust.
    env: { GEMINI_CLI_TRUST_WORKSPACE: 'false', GEMINI_CLI_NO_RELAUNCH: 'true' },
    files: {
      [`${FOLDER}/settings.json`]: JSON.stringify(settings),
      [`${FOLDER}/GEMINI.md`]: fenced(system),
      ...Object.fromEntries(['policies', 'extensions', 'agents'].map((name) => [`${FOLDER}/${name}/`, ''])),
    },
    // Nor would it read that workspace's instructions.
    links: { [`${FOLDER}/WORKSPACE.md`]: `${WORKSPACE_PATH}/GEMINI.md` },
  };
}

/**
 * It reports no input, so that is taken from the model's response. A call's id is the tool's name, and then either the
 * model's id for it or a text that ends in its place in the response. The title of a shell call is its command.
 */
function geminiInput(call: Reported, written: Written): unknown {
  const [, name, id = ''] = /^(.+?)__(.+)$/.exec(call.id) ?? [];
  const place = Number(/_\d{13}_(\d+)$/.exec(id)?.[1]);
  const inputs = written
    .map(
      (calls) =>
        calls.find(({ providerId }) => providerId === id) ?? calls.filter(({ providerId }) => !providerId)[place],
    )
    .flatMap((made) => (made && made.name === name ? [parseJson(made.arguments)] : []));
  const isIt = (input: unknown): boolean =>
    name !== 'run_shell_command' || (isFields(input) && input.command === call.title);
  return inputOf(call, []) ?? inputs.findLast(isIt);
}

/** Runs Gemini CLI as a loop's client. */
export function geminiCli(options: PresetOptions = {}): Harness {
  return fromPreset(
    'geminiCli',
    {
      name: 'gemini-cli',
      command: 'gemini',
      npmPackage: '@google/gemini-cli',
      provider: 'google',
      helperModels: ['gemini-3.5-flash-lite'],
      hasSystem: true,
      inputOf: geminiInput,
      recipe: geminiRecipe,
    },
    options,
  );
}
