import { Option, type Command } from 'commander';
import type { SendOptions } from '../../client/session.js';
import { LongloopError } from '../../session/errors.js';
import { noteIfNoWorker, operateOn } from '../access.js';
import { Attendant } from '../attendant.js';
import { followExchange, openingOf } from '../exchange.js';
import { EXIT, type ExitCode } from '../exit.js';
import { readMessage } from '../input.js';
import { addCommand, fileOption, jsonOption, startOptions } from '../options.js';
import type { OperatorOptions, StartOptions } from '../options.js';
import { shellWord } from '../render/safe-text.js';
import { stopSignal } from '../signals.js';
import { print, printJson } from '../render/terminal.js';
import { attachedParts, attachOption } from './files.js';

interface Options extends OperatorOptions, StartOptions, Pick<SendOptions, 'id' | 'whenBusy' | 'actor'> {
  readonly wait: boolean;
  readonly attach?: readonly string[];
}

async function send(sessionId: string, given: string, options: Options): Promise<ExitCode> {
  const [text, files] = [await readMessage(given), await attachedParts(options.attach)];
  const message = files.length > 0 ? [{ type: 'text', text } as const, ...files] : text;
  const needs = options.wait || options.loop !== undefined ? 'loop' : 'workflows';
  return operateOn(sessionId, options, needs, async (session, access) => {
    const { id } = await session
      .send(message, { id: options.id, whenBusy: options.whenBusy, actor: options.actor })
      .catch((error: unknown) => {
        if (error instanceof LongloopError && ['no_worker', 'no_server', 'overloaded'].includes(error.code)) {
          error.message += `\nTo send it again without doubling it, add --id ${shellWord(error.messageId ?? '')}`;
        }
        throw error;
      });
    if (!options.wait) {
      if (options.json) printJson({ id });
      else print(id);
      await noteIfNoWorker(session, access);
      return EXIT.ok;
    }
    const attendant = new Attendant(session, options);
    try {
      const output = options.json ? 'json' : 'text';
      return (await followExchange({ session, attendant, output, signal: stopSignal() }, await openingOf(session, id)))
        .code;
    } finally {
      attendant.close();
    }
  });
}

export function addSendCommand(program: Command): void {
  const whenBusy = new Option('--when-busy <policy>', 'if an exchange is running (default: queue)');
  addCommand(program, {
    usage: 'send <session> <message>',
    summary: 'Send a message to a running worker, and print the reply',
    details:
      'With --loop it starts the session if need be. The message "-" is read from stdin. Ctrl-C ends only the waiting.',
    examples: ['send ticket-42 "Refund order 17" --loop support --id m1'],
    options: [
      (command) =>
        command
          .option('--id <id>', 'the message id: sending it again never doubles the message')
          .option('--actor <name>', 'who sends it, for the record')
          .addOption(whenBusy.choices(['queue', 'steer', 'reject']))
          .option('--no-wait', 'print the message id once it is stored, and end'),
      attachOption,
      startOptions,
      jsonOption('the reply as JSON, and ask nothing'),
      fileOption,
    ],
    run: send,
  });
}
