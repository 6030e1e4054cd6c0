import type { Session } from '../client/session.js';
import { LongloopError } from '../session/errors.js';
import type { LoopFile } from './hosting/loop-file.js';
import { commandLine, sessionOptionsOf, type OperatorOptions, type StartOptions } from './options.js';
import type { Connected, Server } from './hosting/server.js';
import { note } from './render/terminal.js';

// Temporal's client, its worker and tsx each take a good part of a second to load, so each is imported when needed.

/** What a command needs: the server alone, a session's log, any worker of the task queue, or one that has the loop. */
type Needs = 'server' | 'log' | 'workflows' | 'loop';

export async function readLoopFile(file: string): Promise<LoopFile> {
  const { loadLoopFile } = await import('./hosting/loop-file.js');
  return loadLoopFile(file);
}

/**
 * Connects an operator's command. On the embedded server it starts a temporary worker if the command needs one. On any
 * other it does not, because the release that an operator has installed must not advance a deployment's sessions.
 */
export async function operate<T>(
  options: OperatorOptions,
  needs: Needs,
  use: (connected: Connected) => Promise<T>,
  { loopFile, sessionId }: { loopFile?: LoopFile; sessionId?: string } = {},
): Promise<T> {
  const { connect, withServer } = await import('./hosting/server.js');
  const exported = loopFile ?? (options.file ? await readLoopFile(options.file) : undefined);
  return withServer(options, 'if-present', async (found) => {
    const connected = await connect(found, exported, sessionId);
    const { server, sessions } = connected;
    if (!server.embedded || needs === 'server') return use(connected);
    if (needs === 'log' && !(await connected.hasLegacyRun())) return use(connected);
    if (needs !== 'loop') {
      // A listing decodes memos, so a missing data converter shows here, before it can fail a workflow task.
      await sessions.list().next();
      const { withWorkflowWorker } = await import('./hosting/workers.js');
      return withWorkflowWorker(server, exported?.dataConverter, () => use(connected));
    }
    if (await connected.hasWorker()) return use(connected);
    const wayOut = `Start one in this folder, in another terminal: ${workerCommand(server, 'dev')}`;
    throw new LongloopError('no_worker', `This command needs a worker that has the loop, and none runs. ${wayOut}`);
  });
}

export function operateOn<T>(
  id: string,
  options: OperatorOptions & StartOptions,
  needs: Needs,
  use: (session: Session, connected: Connected) => Promise<T>,
): Promise<T> {
  const useSession = (connected: Connected): Promise<T> =>
    use(connected.sessions.session(id, sessionOptionsOf(options)), connected);
  return operate(options, needs, useSession, { sessionId: id });
}

/** After a command has given a session work to do, this says so if no worker is there to do it. */
export async function noteIfNoWorker(session: Session, { server, hasWorker }: Connected): Promise<void> {
  if (!server.embedded || (await hasWorker())) return;
  note(`No worker runs. To go on: ${workerCommand(server, 'run', '--session', session.id)}`);
}

/** `<file>` is for the person to fill in, so it is not quoted. */
function workerCommand({ taskQueue }: Server, name: 'dev' | 'run', ...flags: string[]): string {
  return commandLine({ taskQueue }, name, ...flags).replace(name, `${name} <file>`);
}
