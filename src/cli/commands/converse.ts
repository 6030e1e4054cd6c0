import type { Command } from 'commander';
import type { SessionClient } from '../../client/session-client.js';
import type { Session } from '../../client/session.js';
import type { Loop } from '../../definition/loop/loop.js';
import { LongloopError } from '../../session/errors.js';
import type { Status } from '../../session/views/status.js';
import { readLoopFile } from '../access.js';
import { Attendant, resumeUnlessDrifted } from '../attendant.js';
import { prompt } from '../chat-prompt.js';
import { followExchange, openingOf, type Followed, type Opening } from '../exchange.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { readMessage } from '../input.js';
import type { LoopFile } from '../hosting/loop-file.js';
import { addCommand, attributionOf, jsonOption, portOption, sessionOptionsOf, startOptions } from '../options.js';
import type { ServerOptions, StartOptions } from '../options.js';
import { oneLine } from '../render/safe-text.js';
import { stopSignal } from '../signals.js';
import { isInteractive, note, printJson } from '../render/terminal.js';
import { waitText } from '../render/wording.js';

interface ConverseOptions extends ServerOptions, StartOptions {
  readonly session?: string;
  readonly adopt?: boolean;
  readonly json?: boolean;
}

interface Dialogue {
  readonly session: Session;
  /** Present if the session existed before this command. */
  readonly status?: Status;
  readonly attendant: Attendant;
  readonly stop: AbortSignal;
  /** Sends the message and follows its exchange. Given an opening or nothing, it follows that exchange or the latest. The first Ctrl-C interrupts it. */
  readonly exchange: (message?: string | Opening) => Promise<Followed>;
}

const CHAT_HELP = `Each line is a message, except for these:
  /help   Show this text
  /exit   Leave, as Ctrl-D does. The session stays, and the same command continues it
Ctrl-C interrupts a reply. At the prompt, it leaves.`;

function chosenLoop({ build: { loops } }: LoopFile, name: string | undefined): Loop {
  const loop = name === undefined ? loops[0] : loops.find((candidate) => candidate.name === name);
  if (loop) return loop;
  const names = loops.map((candidate) => `"${candidate.name}"`).join(', ');
  throw new LongloopError('unknown_loop', `The file has no loop "${name ?? ''}". Its loops: ${names}.`);
}

async function openSession(
  sessions: SessionClient,
  loopFile: LoopFile,
  options: ConverseOptions,
): Promise<Pick<Dialogue, 'session' | 'status'>> {
  const { session: named, loop: asked } = options;
  const chosen = chosenLoop(loopFile, asked).name;
  const id = named ?? chosen;
  const found = await sessions
    .session(id)
    .status()
    .catch((error: unknown) => {
      if (error instanceof LongloopError && error.code === 'not_found') return undefined;
      throw error;
    });
  // A workflow that was refused at its start is closed and unpinned, and its id is free.
  const status = found?.state === 'closed' && found.fingerprints.restore === '' ? undefined : found;
  const own = loopFile.build.loops.find(({ name }) => name === status?.loop)?.name;
  if (status && status.state !== 'closed' && named === undefined) {
    note(`Continuing the session ${oneLine(id)}. To start afresh, add --session <new id>.`, 'dim');
  }
  return { session: sessions.session(id, { ...sessionOptionsOf(options), loop: asked ?? own ?? chosen }), status };
}

/** Runs a worker for the file's loops in this process, for as long as `talk` takes. */
async function converse(
  file: string,
  options: ConverseOptions,
  talk: (dialogue: Dialogue) => Promise<ExitCode>,
): Promise<ExitCode> {
  const [{ connect, withServer }, { withLoopWorker }] = await Promise.all([
    import('../hosting/server.js'),
    import('../hosting/workers.js'),
  ]);
  const loopFile = await readLoopFile(file);
  chosenLoop(loopFile, options.loop);

  const attend = async (sessions: SessionClient): Promise<ExitCode> => {
    const { session, status } = await openSession(sessions, loopFile, options);
    const converterFile = loopFile.dataConverter && file;
    const attendant = new Attendant(session, { ...options, file: converterFile, ownsWorker: true });
    let interruption: AbortController | undefined;
    const stop = stopSignal(() => {
      if (!interruption || interruption.signal.aborted) return false;
      interruption.abort();
      return true;
    });
    const exchange = async (message?: string | Opening): Promise<Followed> => {
      const sent = typeof message === 'string' ? await session.send(message, { watch: !options.json }) : undefined;
      const { signal: interrupted } = (interruption = new AbortController());
      const output = options.json ? 'json' : 'stream';
      const opening = typeof message === 'object' ? message : await openingOf(session, sent?.id);
      const followed = await followExchange({ session, attendant, output, signal: stop, interrupted }, opening);
      interruption = undefined;
      return interrupted.aborted ? { ...followed, code: EXIT.interrupted } : followed;
    };
    try {
      return await talk({ session, status, attendant, stop, exchange });
    } finally {
      attendant.close();
    }
  };
  return withServer(options, 'always', async (server) => {
    const { sessions } = await connect(server, loopFile);
    return withLoopWorker(server, loopFile, {}, () => attend(sessions));
  });
}

async function run(file: string, given: string | undefined, options: ConverseOptions): Promise<ExitCode> {
  const message = given === undefined ? undefined : await readMessage(given);
  return converse(file, options, async ({ session, status, attendant, stop, exchange }) => {
    if (message === undefined) {
      if (!status) throw badInput(`There is no session "${session.id}" to continue. Give a message to start it.`);
      // Resuming tries a failed exchange again, but not under a changed loop.
      if (await resumeUnlessDrifted(session)) {
        const { state, pending, drift, ...others } = await session.status();
        const code = await attendant.attend({ ...others, state, drift, pending: [] }, stop);
        if (code !== undefined && options.json) printJson({ state, pending, drift });
        if (code !== undefined) return code;
        await session.resume(attributionOf());
      }
    }
    const { code, reply } = await exchange(message);
    for (const wait of reply ? (await session.status()).waits : []) {
      note(`${waitText(wait)}. It can wake the session only while a worker runs.`, 'dim');
    }
    return code;
  });
}

function chat(file: string, options: ConverseOptions): Promise<ExitCode> {
  return converse(file, options, async ({ session, status, attendant, stop, exchange }) => {
    if (status?.state === 'closed') {
      throw new LongloopError('session_closed', `The session "${session.id}" is closed. Fork it, or use another id.`);
    }
    if (isInteractive()) note(`Session ${oneLine(session.id)}. /help lists the commands, and /exit leaves.`, 'dim');
    const isBusy = status !== undefined && (status.exchange !== undefined || status.queued > 0);
    // A request of a call in the background can be pending while no exchange runs.
    if (status && !isBusy) await attendant.attend({ ...status, drift: undefined }, stop);
    let last = isBusy ? await exchange() : undefined;
    let failed = false;
    while (!last || last.reply) {
      failed ||= last?.code === EXIT.failed;
      const line = await prompt(session, attendant, last?.end ?? status?.length ?? 0, stop);
      if (typeof line === 'object') {
        last = await exchange(line);
        continue;
      }
      if (line === undefined || line.trim() === '/exit') {
        if (isInteractive()) return EXIT.ok;
        return stop.aborted ? EXIT.interrupted : failed ? EXIT.failed : EXIT.ok;
      }
      if (line.trim() === '/help') note(CHAT_HELP);
      else if (line.trim() !== '') last = await exchange(line);
    }
    if (!isInteractive()) note('Any further input was not sent.');
    return last.code;
  });
}

function conversationOptions(command: Command): Command {
  return command
    .option('--session <id>', "the session to start or continue (default: the loop's name)")
    .option('--adopt', 'accept a change of the loop since the session last ran');
}

export function addConverseCommands(program: Command): void {
  addCommand(program, {
    usage: 'run <file> [message]',
    summary: 'Send one message, with a server and a worker of its own',
    details:
      'It prints the text as it arrives. Running it again continues the session; a new --session starts afresh. ' +
      'The message "-" is read from stdin. With no message, it takes up the latest one where it stopped. ' +
      "The default loop is the file's first.",
    examples: ['run support.ts "Refund order 17" --session ticket-42'],
    options: [conversationOptions, startOptions, portOption, jsonOption('the reply as JSON, and ask nothing')],
    run,
  });
  addCommand(program, {
    usage: 'chat <file>',
    summary: 'Talk to a loop, with a server and a worker of its own',
    details:
      'Each line is a message, except /help and /exit. Ctrl-C interrupts a reply, and again exits. The same --session reattaches.',
    examples: ['chat support.ts --session ticket-42'],
    options: [conversationOptions, startOptions, portOption],
    run: chat,
  });
}
