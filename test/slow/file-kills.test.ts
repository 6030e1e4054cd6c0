import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect } from '@jest/globals';
import { directoryStore } from '../../src/files/index.js';
import { SessionClient } from '../../src/index.js';
import { filesIn, newDirectory, objectsIn } from '../files/support.js';
import { concurrentTest, entriesOf, eventually, useWorld } from '../support/world.js';

useWorld();

const WORKER = fileURLToPath(new URL('../files/worker-process.js', import.meta.url));

describe('a worker is killed on the way from a tool to the entry that names its file', () => {
  const cases = [
    ['within the note', true],
    ['before the object', true],
    ['within the object', true],
    ['after the object', true],
    ['after the object', false],
    ['after the entry', false],
  ] as const;

  for (const [dieAt, idempotent] of cases) {
    concurrentTest(`${dieAt}, and the tool is ${idempotent ? '' : 'not '}idempotent`, async (world) => {
      const [directory, ledger] = [newDirectory(), join(newDirectory(), 'ledger')];
      const { address, taskQueue } = world;
      const start = (more = {}) => {
        const settings = JSON.stringify({ address, taskQueue, directory, ledger, idempotent, ...more });
        const child = fork(WORKER, [settings], { execArgv: [], env: process.env });
        world.defer(() => child.kill('SIGKILL'));
        return once(child, 'exit');
      };
      const sessions = new SessionClient(world.client, {
        taskQueue,
        files: directoryStore(directory),
        timeoutMs: 90_000,
      });
      const session = sessions.session(`session-${taskQueue}`, { loop: 'agent' });
      const died = start({ dieAt });
      const reply = session.ask('Scan');
      expect((await died)[1]).toBe('SIGKILL');
      void start();

      // The log either names a whole object, or says that the outcome is unknown.
      const isLogged = idempotent || dieAt === 'after the entry';
      expect((await reply).text).toBe(isLogged ? 'Seen.' : 'Not seen.');
      expect((await entriesOf(session, 'result')).map(({ status }) => status)).toEqual([isLogged ? 'ok' : 'unknown']);
      expect(readFileSync(ledger, 'utf8')).toBe(idempotent ? 'xx' : 'x');
      const finished = () => objectsIn(directory).filter((path) => !path.includes('.unfinished'));
      await eventually(async () => (await sessions.sweep({ graceMs: 0 })) && finished().length === Number(isLogged));
      for (const attachment of await session.attachments()) expect(await attachment.read()).toHaveLength(600_000);
      await session.delete({ timeoutMs: 0 });
      expect(filesIn(directory)).toEqual([join(directory, 'longloop-store-id')]);
    });
  }
});
