import { Option, type Command } from 'commander';
import type { Attribution } from '../../session/log/entries.js';
import { operateOn } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { addCommand, attributionOf, attributionOptions, fileOption, jsonOption } from '../options.js';
import type { OperatorOptions } from '../options.js';
import { print, printJson } from '../render/terminal.js';
import { giveVerdict } from '../verdict.js';

type Options = OperatorOptions & Attribution;

interface DecideOptions extends Options {
  /** JSON text, which is passed on as it was typed so that no number is rounded. */
  readonly arguments?: string;
}

interface SettleOptions extends Options {
  readonly result?: string;
  readonly failed?: boolean;
  readonly rerun?: boolean;
}

function decide(
  approved: boolean,
): (session: string, request: string | undefined, options: DecideOptions) => Promise<ExitCode> {
  return (session, request, options) =>
    giveVerdict(session, request, options, {
      kind: 'approval',
      question: approved ? `Approve it${options.arguments === undefined ? '' : ' with your arguments'}?` : 'Deny it?',
      done: approved ? 'Approved' : 'Denied',
      needsLoop: options.arguments !== undefined,
      give: (target, id) => target.decide({ id, approved, arguments: options.arguments, ...attributionOf(options) }),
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
    examples: ['approve ticket-42 --reason "Checked the receipt"', `approve ticket-42 --arguments '{"cents":500}'`],
    options: [
      (command) => command.option('--arguments <json>', "run with these in place of all of the model's"),
      attributionOptions,
      fileOption,
    ],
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
