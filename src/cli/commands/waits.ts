import type { Command } from 'commander';
import type { Session } from '../../client/session.js';
import type { Attribution } from '../../session/log/entries.js';
import { LongloopError } from '../../session/errors.js';
import { noteIfNoWorker, operateOn } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { confirmed } from '../keyboard.js';
import {
  actorOption,
  addCommand,
  attributionOf,
  attributionOptions,
  fileOption,
  json,
  jsonOption,
} from '../options.js';
import type { OperatorOptions } from '../options.js';
import { oneLine } from '../render/safe-text.js';
import { note, print, printJson } from '../render/terminal.js';
import { giveVerdict } from '../verdict.js';
import { requestLines, waitText } from '../render/wording.js';
import { attachedParts, attachOption } from './files.js';

type Options = OperatorOptions & Attribution;

interface NotifyOptions extends OperatorOptions {
  readonly payload?: unknown;
  readonly id?: string;
  readonly attach?: readonly string[];
}

async function notify(sessionId: string, event: string, options: NotifyOptions): Promise<ExitCode> {
  const parts = options.attach && (await attachedParts(options.attach));
  return operateOn(sessionId, options, 'workflows', async (session, connected) => {
    const { id } = await session.notify({ event, payload: options.payload, id: options.id, parts });
    if (options.json) printJson({ id });
    else print(id);
    await noteIfNoWorker(session, connected);
    return EXIT.ok;
  });
}

/** With two arguments, the second is the answer. With three, it is the request. */
function answer(sessionId: string, second: string, third: string | undefined, options: Options): Promise<ExitCode> {
  const [request, text] = third === undefined ? [undefined, second] : [second, third];
  if (text.trim() === '') throw badInput('The answer is empty.');
  return giveVerdict(sessionId, request, options, {
    kind: 'question',
    question: 'Send this answer?',
    done: 'Answered',
    async give(session, id) {
      if (text === id) throw badInput("That is the request's id. Give the answer after it.");
      await session.answer({ id, answer: text, actor: attributionOf(options).actor });
    },
  });
}

/** A question is a wait too, though the status lists it as a request. */
async function onlyWait(session: Session): Promise<{ id: string; text: string }> {
  const { waits, pending } = await session.status();
  const questions = pending.filter(({ kind }) => kind === 'question');
  const all = [
    ...waits.map((wait) => ({ id: wait.id, text: waitText(wait) })),
    ...questions.map((request) => ({ id: request.id, text: oneLine(requestLines(request).join(' ')) })),
  ];
  const [first] = all;
  if (!first) throw new LongloopError('not_found', `The session "${session.id}" has no open wait.`);
  if (all.length === 1) return first;
  throw badInput(
    [`${all.length} waits are open, so name one.`, ...all.map(({ id, text }) => `${id}  ${text}`)].join('\n'),
  );
}

function cancelWait(sessionId: string, named: string | undefined, options: Options): Promise<ExitCode> {
  return operateOn(sessionId, options, 'workflows', async (session, connected) => {
    let id = named;
    if (id === undefined) {
      const only = await onlyWait(session);
      note(only.text);
      if (!(await confirmed('Cancel it?', `Name the wait: ${only.id}`))) return EXIT.failed;
      id = only.id;
    }
    await session.cancelWait({ id, ...attributionOf(options) });
    note(`Cancelled ${id}.`);
    await noteIfNoWorker(session, connected);
    return EXIT.ok;
  });
}

export function addWaitCommands(program: Command): void {
  addCommand(program, {
    usage: 'answer <session> <request> [answer]',
    summary: "Answer a tool's question",
    details:
      'The request may be left out if only one question is pending. A script should name it, so that a retry is safe.',
    examples: ['answer ticket-42 "Ship it by air"', 'answer ticket-42 <request> Yes --actor Ann'],
    options: [(command) => command.usage('[options] <session> [request] <answer>'), actorOption, fileOption],
    run: answer,
  });
  addCommand(program, {
    usage: 'notify <session> <event>',
    summary: 'Tell a session of an event',
    details: 'It ends the oldest wait for that event, or is kept for the next one. The id of the event is printed.',
    examples: [`notify ticket-42 parcel-arrived --payload '{"signedBy":"Bo"}' --id delivery-7`],
    options: [
      (command) =>
        command
          .option('--payload <json>', 'what the waiting tool is given', json)
          .option('--id <id>', 'the id of the event: sending it again never doubles the event'),
      attachOption,
      jsonOption('{"id": the id of the event}'),
      fileOption,
    ],
    run: notify,
  });
  addCommand(program, {
    usage: 'cancel-wait <session> [wait]',
    summary: 'End a wait or a question, and cancel the work that it waits for',
    details: '`status` gives the ids. The wait may be left out if only one is open.',
    examples: ['cancel-wait ticket-42 --reason "The order was withdrawn"'],
    options: [attributionOptions, fileOption],
    run: cancelWait,
  });
}
