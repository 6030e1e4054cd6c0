import type { Loadable } from '../../context/loaded.js';
import { lazyClient, type ClientFacts } from '../../definition/loop/client-source.js';
import { quoted, sortedByName } from '../../definition/fields.js';
import type { Target } from '../../definition/loop/mode.js';
import type { Offer } from '../../definition/loop/offer.js';
import { skillFrom, skillsByName, withCatalog } from '../../definition/tools/skill-set.js';
import { digestJson } from '../../messages/digest.js';
import type { InferenceClient, InferenceRequest, Model, ToolDescription } from '../../messages/inference.js';
import type { Json, JsonObject } from '../../messages/values.js';
import { LongloopError } from '../../session/errors.js';
import {
  deferredTools,
  hasChecks,
  modePolicy,
  toolPolicy,
  type ModelPolicy,
  type Pin,
  type ToolPolicy,
} from '../../session/state/pin.js';
import { isSameDigest, type Texts } from '../../session/log/policy-texts.js';

/** One mode of one definition, ready to be asked for a turn of one session. It holds no tool that could run. */
export interface Player {
  readonly pin: Pin;
  readonly client: InferenceClient;
  readonly request: Pick<InferenceRequest, 'model' | 'system' | 'tools' | 'outputSchema'>;
  readonly loadable: Loadable;
  readonly resultBytes: number;
  /** Rejects if the schema of the tool refuses the arguments. */
  readonly checkInput: (tool: string, json: Json) => Promise<unknown>;
  /** Says why the output schema refuses an answer, if it does. */
  readonly outputProblem: (text: string) => Promise<string | undefined>;
}

/** A session whose mode the definition lacks goes to the initial mode, as it does when it adopts. */
function modeIn(pin: Pin, mode: string | null): string | null {
  return modePolicy(pin, mode) ? mode : pin.manifest.initialMode;
}

/** `facts.context` is as the session was given it. Throws `invalid_input` if the offer refuses it. */
export function playerOf(offer: Offer, mode: string | null, facts: ClientFacts): Player {
  const { client, model, system, tools, loadable, limits } = offer.resolve(modeIn(offer.pin, mode));
  return {
    pin: offer.pin,
    client: lazyClient(client, { ...facts, context: offer.parseContext(facts.context) }),
    request: { model, system: system.toWellFormed(), tools, outputSchema: offer.output?.jsonSchema },
    loadable,
    resultBytes: limits.resultBytes,
    checkInput: (tool, json) => offer.parseArguments(tool, json),
    async outputProblem(text) {
      const checked = await offer.parseOutput(text);
      return checked && 'invalid' in checked ? checked.invalid : undefined;
    },
  };
}

function cannotRebuild(why: string): LongloopError {
  return new LongloopError('not_found', `${why}. Give the old build as the control.`);
}

/** Clients and model options are never logged, so they are borrowed from a model of the same provider in the offer. */
function rebuiltTarget(
  policy: ModelPolicy | null,
  offer: Offer,
  mode: string | null,
): Pick<Target, 'client' | 'model'> {
  if (!policy) throw cannotRebuild('The old definition ran on a harness-managed runtime');
  const { provider, name, effort, sampling } = policy;
  const modes = [modeIn(offer.pin, mode), null, ...offer.pin.manifest.modes.map((one) => one.name)];
  const siblings = modes
    .map((one) => offer.resolve(one))
    .flatMap((resolved): Target[] => [resolved, ...resolved.fallbacks])
    .filter(({ model }) => model?.provider === provider);
  const twin = siblings.find(({ model }) => model?.name === name);
  const client = (twin ?? siblings[0])?.client;
  if (!client) throw cannotRebuild(`The new build has no client for the provider ${quoted([provider])}`);
  const options = siblings.map(({ model }) => model?.options ?? {}).find((one) => digestJson(one) === policy.options);
  if (policy.options !== null && !options) throw cannotRebuild("The old model's options are not in the log");
  const model: Model = { provider, name, effort: effort ?? undefined, sampling, options, price: twin?.model?.price };
  return { client, model };
}

/**
 * Rebuilds a pinned definition from its logged texts and from what `offer` shares with it. Only the schemas that the
 * offer still has are checked, since a log holds no code. Throws `not_found`, naming what is missing.
 */
export function rebuiltPlayer(
  pin: Pin,
  logged: Texts,
  offer: Offer,
  recordedMode: string | null,
  facts: ClientFacts,
): Player {
  const { base, output, delegates } = pin.manifest;
  const mode = modeIn(pin, recordedMode);
  const policy = modePolicy(pin, mode) ?? base;
  const textOf = (digest: string): string => {
    const text = offer.texts[digest] ?? logged[digest];
    if (text === undefined) throw cannotRebuild('The texts of the old definition are not in the log');
    return text;
  };
  const schemaOf = (digest: string): JsonObject => JSON.parse(textOf(digest)) as JsonObject;
  const skills = pin.manifest.skills?.map(({ name, digest }) => skillFrom(name, textOf(digest)));
  const described = ({ name, description, input }: ToolPolicy): ToolDescription =>
    withCatalog({ name, description: textOf(description), inputSchema: schemaOf(input) }, skills);
  const deferred = deferredTools(pin).filter(({ modes }) => modes.includes(mode));
  const own = [
    ...pin.manifest.tools.filter(({ name }) => policy.tools.includes(name)),
    ...pin.foundTools.filter(({ modes }) => modes.includes(mode)),
  ].map(described);
  const delegateTools = delegates.map((name) => {
    const tool = offer.resolve(null).tools.find((one) => one.name === name);
    if (!tool) throw cannotRebuild(`The new build lacks the delegate ${quoted([name])}`);
    return tool;
  });

  const { client, model } = rebuiltTarget(policy.model, offer, mode);
  const current = playerOf(offer, mode, facts);
  const isSameInput = (tool: string): boolean =>
    isSameDigest(toolPolicy(pin, tool)?.input, toolPolicy(offer.pin, tool)?.input);
  return {
    pin,
    client: lazyClient(client, { ...facts, context: offer.parseContext(facts.context) }),
    request: {
      model,
      system: [textOf(base.system), mode !== null && textOf(policy.system)].filter(Boolean).join('\n\n'),
      tools: sortedByName([...own, ...delegateTools]),
      outputSchema: output === null ? undefined : schemaOf(output),
    },
    loadable: {
      deferred: new Map(deferred.map((tool) => [tool.name, described(tool)])),
      skills: skillsByName(skills),
      checksResults: hasChecks(pin, 'result'),
    },
    resultBytes: current.resultBytes,
    checkInput: async (tool, json) => isSameInput(tool) && current.checkInput(tool, json),
    outputProblem: async (text) => (output === offer.pin.manifest.output ? current.outputProblem(text) : undefined),
  };
}
