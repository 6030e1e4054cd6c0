import { Option, type Command } from 'commander';
import type { Session } from '../../client/session.js';
import type { Attribution, Pending } from '../../session/entries.js';
import { LongloopError } from '../../session/errors.js';
import { noteIfNoWorker, operateOn } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { confirmed } from '../keyboard.js';
import { addCommand, attributionOf, attributionOptions, fileOption, jsonOption } from '../options.js';
import type { OperatorOptions } from '../options.js';
import { note, print, printJson } from '../terminal.js';
import { pendingLines, requestLines } from '../wording.js';

type Options = OperatorOptions & Attribution;

interface SettleOptions extends Options {
  readonly result?: string;
  readonly failed?: boolean;
  readonly rerun?: boolean;
}

interface Verdict {
  readonly kind: Pending['kind'];
  readonly question: string;
  readonly done: string;
  readonly give: (session: Session, id: string) => Promise<void>;
}

async function onlyRequest(session: Session, kind: Pending['kind'], options: Options): Promise<Pending> {
  const pending = (await session.status()).pending.filter((request) => request.kind === kind);
  const [first] = pending;
  if (first && pending.length === 1) return first;
  const what = kind === 'approval' ? 'approval' : 'its outcome to be settled';
  if (!first) throw new LongloopError('not_found', `No call of the session "${session.id}" waits for ${what}.`);
  const listed = pending.flatMap((request) => pendingLines(session.id, request, options));
  throw badInput([`${pending.length} calls wait for ${what}, so name one.`, ...listed].join('\n'));
}

function giveVerdict(id: string, named: string | undefined, options: Options, verdict: Verdict): Promise<ExitCode> {
  return operateOn(id, options, 'workflows', async (session, access) => {
    let request = named;
    if (request === undefined) {
      const only = await onlyRequest(session, verdict.kind, options);
      note(requestLines(only).join('\n'));
      if (!(await confirmed(verdict.question, `Name the request: ${only.id}`))) return EXIT.failed;
      request = only.id;
    }
    await verdict.give(session, request);
    note(`${verdict.done} ${request}.`);
    await noteIfNoWorker(session, access);
    return EXIT.ok;
  });
}

function decide(
  approved: boolean,
): (session: string, request: string | undefined, options: Options) => Promise<ExitCode> {
  return (session, request, options) =>
    giveVerdict(session, request, options, {
      kind: 'approval',
      question: approved ? 'Approve it?' : 'Deny it?',
      done: approved ? 'Approved' : 'Denied',
      give: (target, id) => target.decide({ id, approved, ...attributionOf(options) }),
    });
}

function settle(session: string, request: string | undefined, options: SettleOptions): Promise<ExitCode> {
  const { result, failed, rerun } = options;
  if (result === undefined && !rerun) throw badInput("Give the call's true result with --result, or ask for --rerun.");
  const outcome = result === undefined ? { rerun: true as const } : { result, failed };
  return giveVerdict(session, request, options, {
    kind: 'unknown_outcome',
    question: rerun ? 'Run it again?' : 'Settle it?',
    done: 'Settled',
    give: (target, id) => target.settle({ id, ...outcome, ...attributionOf(options) }),
  });
}

function interrupt(id: string, options: Options & { readonly id?: string }): Promise<ExitCode> {
  return operateOn(id, options, 'workflows', async (session) => {
    const result = await session.interrupt({ id: options.id, ...attributionOf(options) });
    if (options.json) printJson(result);
    else print(result.interrupted ? 'Interrupted.' : 'There was nothing to interrupt.');
    return EXIT.ok;
  });
}

export function addDecideCommands(program: Command): void {
  const details =
    'The request may be left out if only one is pending. A script should name it, so that a retry is safe.';
  addCommand(program, {
    usage: 'approve <session> [request]',
    summary: 'Let a call that waits for approval run',
    details,
    examples: ['approve ticket-42 --reason "Checked the receipt"'],
    options: [attributionOptions, fileOption],
    run: decide(true),
  });
  addCommand(program, {
    usage: 'deny <session> [request]',
    summary: 'Refuse a call that waits for approval',
    details: `The model is told the reason. ${details}`,
    examples: ['deny ticket-42 --reason "Over the limit"'],
    options: [attributionOptions, fileOption],
    run: decide(false),
  });
  addCommand(program, {
    usage: 'settle <session> [request]',
    summary: 'Say what became of a call whose outcome is unknown',
    details,
    examples: ['settle ticket-42 --result "Refunded as re_81"', 'settle ticket-42 --rerun'],
    options: [
      (command) =>
        command
          .option('--result <text>', 'the true result, for the model to read')
          .option('--failed', 'the result is a failure')
          .addOption(
            new Option('--rerun', 'run it again, with the same idempotency key').conflicts(['result', 'failed']),
          ),
      attributionOptions,
      fileOption,
    ],
    run: settle,
  });
  addCommand(program, {
    usage: 'interrupt <session>',
    summary: 'Stop the running exchange',
    details: 'Queued messages stay.',
    examples: ['interrupt ticket-42 --id m1'],
    options: [
      (command) => command.option('--id <message id>', "only if the exchange is this message's"),
      attributionOptions,
      jsonOption('{"interrupted": true or false}'),
      fileOption,
    ],
    run: interrupt,
  });
}
