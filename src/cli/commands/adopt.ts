import type { Command } from 'commander';
import type { Session } from '../../client/session.js';
import type { Attribution } from '../../session/log/entries.js';
import { LongloopError } from '../../session/errors.js';
import type { Change } from '../../session/state/pin.js';
import type { TextChange } from '../../session/log/policy-texts.js';
import { operate, operateOn } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { confirmed } from '../keyboard.js';
import { lastEntry } from '../../client/read/log-search.js';
import { addCommand, attributionOf, attributionOptions, commandLine, fileOption, jsonOption } from '../options.js';
import type { OperatorOptions } from '../options.js';
import { oneLine } from '../render/safe-text.js';
import { isInteractive, note, print, printJson, withProgress } from '../render/terminal.js';
import { changeLines, counted, driftLines } from '../render/wording.js';

interface AdoptOptions extends OperatorOptions, Attribution {
  readonly fingerprint?: string;
  readonly all?: boolean;
  readonly loop?: string;
  readonly from?: string;
}

interface Adopted {
  readonly changes: readonly Change[];
  readonly texts: readonly TextChange[];
}

const NOTHING: Adopted = { changes: [], texts: [] };

/** The changes of the session's latest adoption, as its log has them. */
async function recordedChanges(session: Session): Promise<Adopted> {
  const entry = await lastEntry(session, ({ type }) => type === 'adopted');
  if (entry?.type !== 'adopted') return NOTHING;
  return { changes: entry.changes, texts: await session.textChanges({ at: entry.offset }) };
}

function adoptOne(id: string, options: AdoptOptions): Promise<ExitCode> {
  return operateOn(id, options, 'loop', async (session) => {
    const { drift, fingerprints } = await session.status();
    const offered = drift && { changes: drift.changes, texts: await session.textChanges() };
    const fingerprint = options.fingerprint ?? drift?.fingerprint;
    if (fingerprint === undefined) {
      const wayOut = `Give a plan's --fingerprint, or have it check the worker: ${commandLine(options, 'resume', id)}`;
      throw new LongloopError('conflict', `The session "${id}" is not blocked. ${wayOut}`);
    }
    if (drift && options.fingerprint === undefined) {
      if (fingerprint === '')
        throw new LongloopError(
          'drift',
          'No worker has the loop of this session and accepts its context. Run one that does.',
        );
      if (isInteractive()) note(driftLines(drift, offered?.texts).join('\n'));
      if (!(await confirmed('Adopt the change?', `Add --fingerprint ${fingerprint}`))) return EXIT.blocked;
    }

    await session.adopt({ fingerprint, ...attributionOf(options) });
    const known = drift?.fingerprint === fingerprint ? offered : undefined;
    const { changes, texts } =
      known ?? (fingerprint === fingerprints.restore ? NOTHING : await recordedChanges(session));
    if (options.json) printJson({ fingerprint, changes, texts });
    else if (changes.length === 0) print(`${oneLine(id)} already has this fingerprint.`);
    else print([`${oneLine(id)} adopted:`, ...changeLines(changes, texts)].join('\n'));
    return EXIT.ok;
  });
}

function adoptAll(loop: string, fingerprint: string, options: AdoptOptions): Promise<ExitCode> {
  return operate(options, 'loop', async ({ sessions }) => {
    const pinnedTo = new Map<string, string>();
    const { adopted, failed } = await withProgress('Listing', async (update) => {
      for await (const session of sessions.list({ loop, state: 'open' })) pinnedTo.set(session.id, session.fingerprint);
      const onProgress = (done: number, total: number): void => {
        update(`Adopting: ${done} of ${total}`);
      };
      return sessions.adoptAll({ loop, fingerprint, from: options.from, onProgress, ...attributionOf(options) });
    });

    // Sessions that had the same pin accepted the same changes, so only one log of each group is read.
    const groups = new Map<string | undefined, Adopted & { sessions: string[] }>();
    for (const id of adopted) {
      const group = groups.get(pinnedTo.get(id)) ?? {
        ...(await recordedChanges(sessions.session(id))),
        sessions: [],
      };
      groups.set(pinnedTo.get(id), group);
      group.sessions.push(id);
    }
    if (options.json) printJson({ fingerprint, adopted: [...groups.values()], failed });
    else {
      for (const { changes, texts, sessions: ids } of groups.values()) {
        print([`${counted(ids.length, 'session')} adopted:`, ...changeLines(changes, texts)].join('\n'));
      }
      for (const { id, error } of failed) note(oneLine(`${id}: ${error.message}`), 'red');
      if (adopted.length + failed.length === 0) print('No open session has this change to adopt.');
    }
    return failed.length > 0 ? EXIT.failed : EXIT.ok;
  });
}

function adopt(id: string | undefined, options: AdoptOptions): Promise<ExitCode> {
  const { all, loop, from, fingerprint } = options;
  if (id !== undefined && (all ?? loop ?? from) === undefined) return adoptOne(id, options);
  if (id === undefined && all && loop !== undefined && fingerprint) return adoptAll(loop, fingerprint, options);
  throw badInput('Name one session, or give --all with --loop and --fingerprint. `longloop plan` prints that command.');
}

export function addAdoptCommand(program: Command): void {
  addCommand(program, {
    usage: 'adopt [session]',
    summary: "Accept the worker's changed loop, on the record",
    details: 'It prints the changes. On a terminal it asks first, unless --fingerprint says what was reviewed.',
    examples: [
      'adopt ticket-42 --reason "The old model is retired"',
      'adopt --all --loop support --fingerprint <from plan>',
    ],
    options: [
      (command) =>
        command
          .option('--fingerprint <hex>', 'accept only this one (default: the one that blocks the session)')
          .option('--all', 'every open session of --loop; running it again tries only those that failed')
          .option('--loop <name>', 'with --all: the loop')
          .option('--from <hex>', 'with --all: only the sessions that are pinned to this fingerprint'),
      attributionOptions,
      jsonOption('the fingerprint and the changes as JSON'),
      fileOption,
    ],
    run: adopt,
  });
}
