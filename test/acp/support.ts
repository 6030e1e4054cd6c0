import { fork } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { acpAgent } from '../../src/acp/index.js';
import { defineLoop, type Loop, type Session } from '../../src/index.js';
import { bubblewrap } from '../../src/workspace/index.js';
import { processesOf } from '../support/processes.js';
import { API_KEY, type Reply, type SeenRequest } from '../support/provider.js';
import { entriesOf, type World } from '../support/world.js';
import { scratch, withStore } from '../workspace/agent.js';

export const SCRIPTED = fileURLToPath(new URL('scripted-agent.js', import.meta.url));
export const PACKAGES = fileURLToPath(new URL('../../node_modules', import.meta.url));
export const PACKAGE_JSON = fileURLToPath(new URL('../../package.json', import.meta.url));

/** All that the model has been told since it last spoke. */
export function heard({ messages }: SeenRequest): string {
  const since = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
  return since.map(({ text }) => text).join('\n');
}

type Shell = (command: string) => NonNullable<Reply['calls']>[number];

/**
 * A model that does as it is told. `run: …` has it call the shell, and so does a note that a call is approved. Lines such
 * as `unasked: …` call the scripted agent's other tools.
 */
export function obedient(shell: Shell = (command) => ({ name: 'bash', arguments: { command } })) {
  return (request: SeenRequest): Reply => {
    const { messages } = request;
    const told = messages
      .slice(messages.findLastIndex(({ role }) => role !== 'user') + 1)
      .map(({ text }) => text)
      .join('\n');
    const [, approved] = /It is now approved.*\n(.*)/.exec(told) ?? [];
    if (approved) return { text: 'Once more. ', calls: [shell(/"(?:command|cmd)":"([^"]*)"/.exec(approved)![1]!)] };
    const calls = [...told.matchAll(/^(run|unasked|plan): (.*)$/gm)].map(([, name, command]) =>
      name === 'run' ? shell(command!) : { name: name!, arguments: { command } },
    );
    return calls.length > 0 ? { text: 'On it. ', calls } : { text: 'Done.' };
  };
}

export async function resultsOf(session: Session<any>): Promise<string[]> {
  return (await entriesOf(session, 'result')).map(
    ({ tool, status, message }) => `${tool} ${status}: ${message.content.trim()}`,
  );
}

/** Starts `worker-process.js`, with a cache of its own. */
export async function spawnWorker(world: World, settings: object) {
  const all = { address: world.address, taskQueue: world.taskQueue, directory: scratch(), ...settings };
  const file = fileURLToPath(new URL('worker-process.js', import.meta.url));
  const child = fork(file, [JSON.stringify(all)], { execArgv: [], env: process.env });
  const exited = once(child, 'exit');
  const kill = () => (child.kill('SIGKILL'), exited);
  world.defer(kill);
  await Promise.race([once(child, 'message'), exited.then(() => Promise.reject(new Error('The worker has ended.')))]);
  return { child, kill };
}

/** A provider, a file store, and loops that the scripted agent runs. */
export async function scene(world: World, script: Parameters<World['provider']>[0] = obedient()) {
  const provider = await world.provider(script);
  const { path, options } = withStore(world);
  const mark = randomUUID();
  const optionsOf = ({ env, gateway, ...others }: any = {}) => ({
    command: process.execPath,
    args: [SCRIPTED],
    env: { MODEL: '{model}', MARK: mark, ...env },
    gateway: { provider: 'anthropic', baseURL: provider.url, apiKey: API_KEY, ...gateway },
    ...others,
  });
  const agent = (ofAgent?: any) => acpAgent(optionsOf(ofAgent));
  const readOnly = [PACKAGES, PACKAGE_JSON];
  const workspace = { sandbox: bubblewrap({ readOnly }) };
  const model = { provider: 'anthropic', name: 'model-a' };
  const loop = (ofAgent: any = {}, ofLoop: any = {}): Loop<any, any> =>
    defineLoop({ name: 'agent', client: agent(ofAgent), model, workspace, ...ofLoop }) as any;
  return {
    provider,
    path,
    options,
    mark,
    agent,
    loop,
    workspace,
    processes: () => processesOf(mark),
    lastHeard: () => heard(provider.requests.at(-1)!),
    spawn: (ofAgent?: any) =>
      spawnWorker(world, { store: path, preset: 'acpAgent', agent: optionsOf(ofAgent), model, readOnly }),
    deploy: (ofAgent?: any, ofLoop?: any) => world.deploy(loop(ofAgent, ofLoop), options),
  };
}
