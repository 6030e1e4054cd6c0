import { randomUUID } from 'node:crypto';
import { directoryStore, type FileStore } from '../../src/files/index.js';
import { SessionClient } from '../../src/index.js';
import { recall } from '../../src/toolkit/index.js';
import { loopOf, toolOf, type World } from '../support/world.js';
import { newDirectory } from './support.js';

/** All that a scripted model was sent, as text, with `<type>` for each file whose bytes it got. */
export function shownIn({ messages }: any): string {
  const partText = (part: any) => part.text ?? `<${part.mimeType}>`;
  return messages
    .flatMap(({ message, attachments = [] }: any) => [
      message.text ?? message.content ?? message.turn?.text ?? [],
      ...[...(message.parts ?? []), ...attachments].map(partText),
    ])
    .join('\n');
}

/** A worker and a client with one store, or with none. The model calls the tool that a message names, and echoes its result. */
export async function setUp(world: World, { hasStore = true, tools = [], worker, ...options }: any = {}) {
  const directory = newDirectory();
  const real = directoryStore(directory);
  const outage = { isOn: false, refused: 0 };
  const unlessDown = (method: 'put' | 'get') => (key: string, more: any) =>
    outage.isOn ? ((outage.refused += 1), Promise.reject(new Error('ENOSPC: no space left'))) : real[method](key, more);
  const files = hasStore ? ({ ...real, put: unlessDown('put'), get: unlessDown('get') } as FileStore) : undefined;
  const requests: any[] = [];
  const script = (request: any) => {
    requests.push(request);
    if (request.purpose === 'summary') return 'They talked.';
    const { message } = request.messages.at(-1);
    if (message.role === 'tool') return message.content;
    const [, name, input] = /^(\w+) (\{.*)/.exec(message.text ?? message.parts[0].text) ?? [];
    return name ? { calls: [{ name, arguments: input }] } : 'Noted.';
  };
  const read = toolOf('read', async (_, { attachments }) => {
    const found = await attachments();
    const whole = async ({ read, ...facts }: any) => ({
      ...facts,
      text: Buffer.from(await read()).toString('latin1', 0, 60),
    });
    return Promise.all(found.map(whole));
  });
  const loop = loopOf({ script, tools: [read, recall(), ...tools], ...options });
  await world.addWorker(loop, { files, ...worker });
  const clientWith = (store?: FileStore) =>
    new SessionClient(world.client, { taskQueue: world.taskQueue, timeoutMs: 30_000, files: store });
  const sessions = clientWith(hasStore ? real : undefined);
  const session = sessions.session<any>(`session-${randomUUID()}`, { loop: 'agent' });
  const call = async (name: string, input: object = {}, on = session) =>
    (await on.ask(`${name} ${JSON.stringify(input)}`)).text;
  return {
    directory,
    files,
    loop,
    outage,
    requests,
    clientWith,
    sessions,
    session,
    call,
    shown: () => shownIn(requests.at(-1)),
  };
}
