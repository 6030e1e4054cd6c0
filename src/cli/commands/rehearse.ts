import { appendFile, writeFile } from 'node:fs/promises';
import { InvalidArgumentError, Option, type Command } from 'commander';
import type { RehearseOptions } from '../../operations/rehearsal/options.js';
import type { Rehearsal } from '../../operations/rehearsal/report.js';
import { errorText } from '../../messages/text.js';
import { operate, readLoopFile } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { readText } from '../input.js';
import type { LoopFile } from '../hosting/loop-file.js';
import { addCommand, filterOptions, json, jsonOption, offset, type OperatorOptions } from '../options.js';
import { estimateText, percent } from '../render/rehearsal/summary.js';
import { reportLines } from '../render/rehearsal/text.js';
import { stopSignal } from '../signals.js';
import { note, print, printJson, withProgress } from '../render/terminal.js';

interface Flags extends OperatorOptions, Pick<RehearseOptions, 'loop' | 'sample' | 'seed' | 'maxCost' | 'maxTokens'> {
  readonly label?: readonly string[];
  readonly control?: string | false;
  readonly estimate?: boolean;
  readonly html?: string;
  readonly maxChanged?: number;
  readonly export?: readonly string[];
  readonly mode?: string;
  readonly context?: unknown;
}

function amount(text: string): number {
  if (!/^(\d+\.?\d*|\.\d+)$/.test(text)) throw new InvalidArgumentError('Give a number, such as 0.5.');
  return Number(text);
}

function share(text: string): number {
  const value = text.endsWith('%') ? amount(text.slice(0, -1)) / 100 : amount(text);
  if (value > 1) throw new InvalidArgumentError('Give a share from 0 to 1, or a percentage such as 10%.');
  return value;
}

async function rehearseWith(loopFile: LoopFile, options: RehearseOptions, flags: Flags): Promise<Rehearsal> {
  const { export: files, mode, context } = flags;
  if (!files) return operate(flags, 'log', ({ sessions }) => sessions.rehearse(options), { loopFile });
  const texts = new Map<string, string>();
  for (const file of files) texts.set(file, await readText(file));
  const { rehearseExports } = await import('../../operations/rehearsal/exported.js');
  return rehearseExports(options, { texts, mode, context });
}

/** A gate passes only on what is known, so a turn of the sample that was not compared counts as changed. */
function gate({ candidate, estimate }: Rehearsal, maxChanged: number): ExitCode {
  const drawn = estimate.turns + (estimate.leftOut ?? 0);
  const unknown = drawn - candidate.compared;
  const worst = (candidate.changed + unknown) / drawn;
  // A percentage divided by 100 may fall just short of the same share of the turns.
  if (worst <= maxChanged + Number.EPSILON) return EXIT.ok;
  const counting = unknown > 0 ? `, counting the ${unknown} that were not compared` : '';
  note(`${percent(worst)} of the turns changed${counting}. --max-changed allows ${percent(maxChanged)}.`, 'red');
  return EXIT.failed;
}

async function rehearse(file: string, flags: Flags): Promise<ExitCode> {
  const { loop, label: labels, sample, seed, maxCost, maxTokens, html, maxChanged } = flags;
  if (!flags.export && (flags.mode ?? flags.context) !== undefined)
    throw badInput('--mode and --context go with --export. A live session has its own.');
  const loopFile = await readLoopFile(file);
  const control =
    flags.control === undefined || flags.control === false ? flags.control : (await readLoopFile(flags.control)).build;
  // A path that cannot be written must be found out before any money is spent.
  if (html !== undefined) {
    await appendFile(html, '').catch((error: unknown) => {
      throw badInput(`Cannot write ${html}: ${errorText(error)}`);
    });
  }

  const [stopped, estimated] = [stopSignal(), new AbortController()];
  const report = await withProgress('Sampling turns', (update) => {
    const options: RehearseOptions = {
      ...{ ...loopFile.build, loop, labels, sample, seed, maxCost, maxTokens, control },
      signal: AbortSignal.any([stopped, estimated.signal]),
      onEstimate(estimate) {
        if (flags.estimate) estimated.abort();
        else note(estimateText(estimate));
        update(`Rehearsing: 0 of ${estimate.turns}`);
      },
      onProgress(done, total) {
        update(`Rehearsing: ${done} of ${total}`);
      },
    };
    return rehearseWith(loopFile, options, flags);
  });

  try {
    if (flags.json) printJson(flags.estimate ? report.estimate : report);
    else print(flags.estimate ? estimateText(report.estimate) : reportLines(report).join('\n'));
  } finally {
    if (html !== undefined)
      await writeFile(html, await (await import('../render/rehearsal/page.js')).reportPage(report));
  }
  if (stopped.aborted) return EXIT.interrupted;
  if (flags.estimate) return EXIT.ok;
  if (report.candidate.compared === 0) return EXIT.failed;
  return maxChanged === undefined ? EXIT.ok : gate(report, maxChanged);
}

export function addRehearseCommand(program: Command): void {
  addCommand(program, {
    usage: 'rehearse <file>',
    summary: "Ask a loop file's model for recorded turns again, and report what changes",
    details: 'No tool runs and no session is written to. The model calls cost money, up to the cap.',
    examples: [
      'rehearse support.ts --sample 50 --max-cost 5 --html rehearsal.html',
      'rehearse support.ts --export saved/*.jsonl --control old/support.ts --max-changed 10%',
    ],
    options: [
      filterOptions,
      (command) =>
        command
          .option('--sample <turns>', 'how many turns, up to 1,000 (default: 20)', offset)
          .option('--seed <number>', 'the same seed picks the same turns (default: 1)', offset)
          .option('--max-cost <dollars>', 'the cap on spending (default: 1)', amount)
          .option('--max-tokens <count>', 'a cap on tokens (default: 500,000 if a price is unknown)', offset)
          .option('--control <file>', "the old loop file (default: a retained loop, or the session's log)")
          .option('--no-control', 'make no control run')
          .addOption(
            new Option('--estimate', 'print the estimate, and call no model').conflicts(['html', 'maxChanged']),
          )
          .option('--max-changed <share>', 'exit with 1 if more turns change, as in 0.1 or 10%', share)
          .option('--html <file>', 'also write the whole report as one page')
          .addOption(new Option('--export <files...>', 'read exported sessions, and use no server').conflicts('label'))
          .option('--mode <name>', 'with --export: the mode (default: the initial one)')
          .option('--context <json>', "with --export: the sessions' context", json),
      jsonOption('the whole report as JSON'),
    ],
    run: rehearse,
  });
}
