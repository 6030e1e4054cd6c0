import {
  PROTOCOL_VERSION,
  type ClientContext,
  type NewSessionRequest,
  type NewSessionResponse,
} from '@agentclientprotocol/sdk';
import { z } from 'zod';
import { quoted } from '../definition/fields.js';
import { AgentError, type Launch } from '../definition/loop/harness.js';
import type { Effort } from '../messages/inference.js';
import { errorText } from '../messages/text.js';
import { WORKSPACE_PATH } from '../workspace/sandboxes/child.js';
import type { Link } from './link.js';
import type { Recipe } from './sandboxed.js';

const LOGIN_REQUIRED = -32_000;
const rpcError = z.object({ code: z.number(), data: z.unknown().optional() });

/** Words an error with which the agent has answered a request. */
export function refusal(what: string, error: unknown, isFinal = true): AgentError {
  const { code, data } = rpcError.safeParse(error).data ?? {};
  const text = `${errorText(error)}${data == null ? '' : ` ${errorText(data)}`}`;
  if (code !== LOGIN_REQUIRED) return new AgentError(`The agent ${what} (${text}).`, isFinal);
  return new AgentError(
    `The agent asks to log in (${text}). It has no account in the sandbox: give it a gateway and a key.`,
    true,
  );
}

function effortOption({ configOptions }: Pick<NewSessionResponse, 'configOptions'>, effort: Effort): string {
  const option = configOptions?.find(({ category }) => category === 'thought_level');
  const listed = option?.type === 'select' ? option.options.flatMap((one) => ('value' in one ? one : one.options)) : [];
  const values = listed.map(({ value }) => value);
  if (option && values.includes(effort)) return option.id;
  throw new AgentError(
    `model.effort: the agent has no effort ${quoted([effort])} for this model. It has: ${quoted(values)}.`,
    true,
  );
}

/** Greets an agent, and loads its session or starts one. `hasSystem` says whether it took the system text. */
export async function openSession(
  link: Link,
  agent: ClientContext,
  { system, model, meta }: Pick<Launch, 'system' | 'model'> & Pick<Recipe, 'meta'>,
  known: string | undefined,
): Promise<{ session: string; hasSystem: boolean }> {
  const ask = <T>(request: Promise<T>, what: string): Promise<T> =>
    link.answer(request, (error) => refusal(what, error));
  const greeting = agent.request('initialize', { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} });
  const { protocolVersion, agentCapabilities } = await ask(greeting, 'could not start');
  const { loadSession, sessionCapabilities: can } = agentCapabilities ?? {};
  if (protocolVersion !== PROTOCOL_VERSION)
    throw new AgentError(`The agent speaks version ${protocolVersion} of ACP, and not ${PROTOCOL_VERSION}.`, true);
  if (!loadSession && !can?.resume)
    throw new AgentError('The agent cannot load a session, so it could not outlive its process.', true);

  const hasSystem = system !== '' && !!can?.systemPrompt;
  const place: NewSessionRequest = {
    cwd: WORKSPACE_PATH,
    mcpServers: [],
    _meta: meta,
    ...(hasSystem && { systemPrompt: { mode: 'append', content: [{ type: 'text', text: system }] } }),
  };
  const load = async (sessionId: string): Promise<NewSessionResponse> => {
    const request = agent.request(can?.resume ? 'session/resume' : 'session/load', { ...place, sessionId });
    return { ...(await ask(request, 'could not load its session')), sessionId };
  };
  const opened = await (known === undefined
    ? ask(agent.request('session/new', place), 'could not start a session')
    : load(known));
  const { sessionId } = opened;
  if (model?.effort) {
    const choice = { sessionId, configId: effortOption(opened, model.effort), value: model.effort };
    await ask(agent.request('session/set_config_option', choice), 'could not set model.effort');
  }
  return { session: sessionId, hasSystem };
}
