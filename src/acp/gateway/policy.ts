import { quoted } from '../../definition/fields.js';
import { priceProblem } from '../../definition/policy/prices.js';
import type { Model } from '../../messages/inference.js';
import { isFields, type Fields } from '../../providers/pipeline/json.js';
import type { AgentPolicy } from '../../session/state/pin.js';
import type { Dialect, Route } from './protocols.js';

export interface Rules extends NonNullable<AgentPolicy['gateway']> {
  /** Absent if the agent chooses. */
  readonly model: Model | undefined;
  readonly needsPrices: boolean;
}

/** The arguments of a call, and Google's results, are data of any shape, which a provider never fetches. */
const DATA = /^(input|args|response|parameters)$/;

function hasRemote(content: unknown, dialect: Dialect): boolean {
  const left = [content];
  for (let value = left.pop(); value !== undefined; value = left.pop()) {
    if (isFields(value) && dialect.isRemote(value)) return true;
    if (typeof value !== 'object' || value === null) continue;
    for (const [key, inner] of Object.entries(value)) if (!DATA.test(key)) left.push(inner);
  }
  return false;
}

/** Gives the model of a request that the pin allows, or else the reason for refusing it. */
export function judge(rules: Rules, dialect: Dialect, { model: name }: Route, body: Fields): Model | string {
  if (typeof name !== 'string' || name.length > 256) return 'The request names no model.';
  const own = rules.model;
  if (own && name !== own.name && !rules.helperModels.includes(name))
    return `The agent asked for the model ${quoted([name])}, and the session is pinned to ${quoted([own.name, ...rules.helperModels])}.`;
  const model = name === own?.name ? own : { provider: own?.provider ?? rules.provider, name };
  const unpriced = rules.needsPrices ? priceProblem(model) : undefined;
  if (unpriced !== undefined) return `${unpriced}.`;

  const hosted = dialect.hostedTools(body).filter((tool) => !rules.hostedTools.includes(tool));
  if (hosted.length > 0)
    return `The agent asked for the hosted tool ${quoted(hosted.slice(0, 5))}, which hostedTools does not list.`;
  const fields = Object.entries(body).filter(([, value]) => value !== null && value !== false);
  const [forbidden] = fields.find(([key]) => dialect.forbidden.test(key)) ?? [];
  if (forbidden !== undefined)
    return `The request has the field ${quoted([forbidden])}, which the gateway never sends on.`;
  if (!rules.remoteUrls && fields.some(([key, value]) => dialect.content.test(key) && hasRemote(value, dialect)))
    return 'The request refers to a URL or a stored file, which needs remoteUrls: true.';
  return model;
}
