import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { filesIn, newDirectory } from '../files/support.js';
import { loopOf } from '../support/world.js';

export function folderOf(files: Record<string, string | Uint8Array>, dir = newDirectory()): string {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  return dir;
}

export const skillFile = (name: string, body = 'Do it well.', description = `About ${name}.`) =>
  `---\nname: ${name}\ndescription: ${description}\n---\n\n${body}\n`;

/** A loop whose model makes the call that a message spells out, and answers with its result. */
export function agent(options: any, requests: any[] = []) {
  const script = (request: any) => {
    if (request.purpose === 'summary') return 'They talked.';
    requests.push(request);
    const { message } = request.messages.at(-1);
    if (message.role === 'tool') return message.content;
    const [, name, input] = /^(\w+) (\{.*)/.exec(message.text) ?? [];
    return name ? { calls: [{ name, arguments: input }] } : 'Noted.';
  };
  return loopOf({ script, ...options });
}

export const calling = (name: string, input: object = {}) => `${name} ${JSON.stringify(input)}`;
export const call = async (session: any, name: string, input?: object): Promise<string> =>
  (await session.ask(calling(name, input))).text;

/** Leaves no earlier message in the model's context. */
export async function compact(session: any): Promise<void> {
  await session.ask('Some words. '.repeat(1_500));
  await session.compact();
}

export const storedText = (directory: string) =>
  filesIn(directory)
    .map((path) => `${path}\n${readFileSync(path, 'latin1')}`)
    .join('\n');
