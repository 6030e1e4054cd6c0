import type { Model } from '../../messages/inference.js';
import type { Json } from '../../messages/values.js';
import { quoted } from '../fields.js';
import { asArray, asObject, own } from '../json-schema.js';
import type { Definition } from '../loop/loop.js';

/** The options, other than `tools`, by which providers turn on tools of their own. Each has several spellings. */
const TURNS_ON_TOOLS = /^(mcp_?servers|web_?search(_?options)?|search_?parameters|enable_?search|data_?sources)$/i;

/** The models that search or run code with no option to say so: OpenRouter's, OpenAI's, Perplexity's and Groq's. */
const HAS_OWN_TOOLS = /:online\b|-search-(preview|api)\b|deep-research|(^|\/)(sonar|compound)(-|:|$)/;

/** False of a function that is only declared: the provider hands its calls to us. */
function isHostedTool(tool: Json): boolean {
  const keys = Object.keys(asObject(tool) ?? {});
  const type = own(tool, 'type');
  if (type !== undefined) return type !== 'function' && type !== 'custom';
  return !keys.includes('input_schema') && keys.some((key) => !/^function_?declarations$/i.test(key));
}

function turnsOnTools(name: string, value: Json): boolean {
  if (name === 'tools') return asArray(value).some(isHostedTool);
  if (name === 'plugins') return asArray(value).some((plugin) => own(plugin, 'id') === 'web');
  const isOff = !value || (Array.isArray(value) && value.length === 0) || own(value, 'mode') === 'off';
  return TURNS_ON_TOOLS.test(name) && !isOff;
}

/** Google and the AI SDK nest their options. A schema may have a field of any name, so it is not searched. */
function offersTools(options: Json | undefined): boolean {
  return Object.entries(asObject(options) ?? {}).some(
    ([name, value]) => turnsOnTools(name, value) || (!/schema$/i.test(name) && offersTools(value)),
  );
}

/** Says why a loop's checks could not hold with one of these models, if they could not. */
export function hostedToolProblems(
  { checks = [], allowUncheckedHostedTools }: Definition,
  models: readonly Model[],
): string[] {
  const bypassed = checks.filter(({ on }) => on === 'call' || on === 'result').map(({ name }) => name);
  const hosting = models.filter(({ name, options }) => HAS_OWN_TOOLS.test(name) || offersTools(options));
  if (allowUncheckedHostedTools || bypassed.length === 0 || hosting.length === 0) return [];
  return [
    `checks: the model ${quoted(new Set(hosting.map(({ name }) => name)))} has hosted tools, which the provider runs ` +
      `before ${quoted(bypassed)} can see a call or a result. ` +
      'Give the loop tools of its own in their place, or accept this with allowUncheckedHostedTools: true',
  ];
}

/** Every model that a loop names: its own, its modes' and their fallbacks. */
export function modelsOf(definition: Definition): Model[] {
  return [definition, ...definition.modes.values()].flatMap(({ model, fallbacks = [] }) => [
    ...(model ? [model] : []),
    ...fallbacks.map((fallback) => fallback.model),
  ]);
}
