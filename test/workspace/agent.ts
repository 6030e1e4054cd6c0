import { directoryStore } from '../../src/files/index.js';
import { SessionClient, type Session } from '../../src/index.js';
import { unconfined, workspaceTools } from '../../src/workspace/index.js';
import { scratchFolders } from '../server/probes.js';
import { loopOf, type World } from '../support/world.js';

export const scratch = scratchFolders();

/** It starts sooner than a real sandbox without a network, and the tests' commands use none. */
export const offline = { ...unconfined(), kind: 'offline', network: false };

export const call = (name: string, input: object = {}) => ({ name, arguments: input });
export const bash = (command: string) => call('bash', { command });

/** A model that makes the calls which the message lists as JSON, and answers with all that it reads after them. */
export function obedient({ messages }: any) {
  const textOf = ({ message }: any) => message.content ?? message.text;
  const asked = messages.findLastIndex(({ message }: any) => message.role === 'user' && message.text.startsWith('['));
  const calls = JSON.parse(textOf(messages[asked]));
  return asked === messages.length - 1 && calls.length > 0
    ? { calls }
    : messages
        .slice(asked + 2)
        .map(textOf)
        .join(' | ') || 'Nothing.';
}

export function coder({ tools = [], workspace, ...options }: any = {}) {
  return loopOf({
    script: obedient,
    workspace: { sandbox: offline, ...workspace },
    tools: [workspaceTools(), ...tools],
    ...options,
  });
}

export const send = (session: Session<any>, ...calls: object[]) => session.send(JSON.stringify(calls));
export const ask = async (session: Session<any>, ...calls: object[]) => (await session.ask(JSON.stringify(calls))).text;

/** Gives the world's clients a file store, and returns the options of a worker that shares it. */
export function withStore(world: World) {
  const path = scratch();
  const files = directoryStore(path);
  world.sessions = new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 30_000, files });
  return { path, options: { files, workspaces: { directory: scratch() } } };
}

export async function textAt(session: Session<any>, path: string, at?: number): Promise<string> {
  return String(await (await session.workspace({ at })).read(path));
}
