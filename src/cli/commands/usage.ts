import { Option, type Command } from 'commander';
import pMap from 'p-map';
import type { SessionSummary } from '../../client/read/listing.js';
import type { SessionClient } from '../../client/session-client.js';
import { addUsage, markEstimate, NO_USAGE, type Usage } from '../../messages/values.js';
import { operate } from '../access.js';
import { EXIT, type ExitCode } from '../exit.js';
import { addCommand, fileOption, filterOptions, jsonOption, type OperatorOptions } from '../options.js';
import { printTable, type Column } from '../render/table.js';
import { note, printJson, withProgress } from '../render/terminal.js';
import { costText, counted, usageText } from '../render/wording.js';

/** A part of a session's usage, with the name of its group. The name is null if it belongs to none. */
type Share = readonly [name: string | null, usage: Usage];

const SHARES = {
  loop: ({ loop }, usage) => [[loop, usage]],
  label: ({ labels }, usage) => (labels.length > 0 ? labels : [null]).map((label) => [label, usage]),
  model: ({ usageByModel = [] }, usage) => {
    const known = usageByModel.map((model): Share => [`${model.provider}/${model.name}`, model.usage]);
    const rest = known.reduce((left, [, share]) => addUsage(left, share, -1), usage);
    // What is left after subtracting costs has a cost of zero, which would read as free.
    return rest.totalTokens > 0 ? [...known, [null, { ...rest, cost: undefined, unpricedTokens: undefined }]] : known;
  },
} satisfies Record<string, (session: SessionSummary, usage: Usage) => Share[]>;

interface UsageOptions extends OperatorOptions {
  readonly by: keyof typeof SHARES;
  readonly loop?: string;
  readonly label?: readonly string[];
}

interface Sum {
  readonly sessions: number;
  readonly usage: Usage;
}

type Group = Sum & { readonly name: string | null };

const NOTHING: Sum = { sessions: 0, usage: NO_USAGE };

function plus(sum: Sum, usage: Usage | undefined): Sum {
  return { sessions: sum.sessions + 1, usage: addUsage(sum.usage, usage) };
}

/** Sums the sessions by group. The most expensive group comes first. */
function groupsOf(sessions: readonly SessionSummary[], by: UsageOptions['by']): Group[] {
  const sums = new Map<string | null, Sum>();
  for (const session of sessions) {
    for (const [name, usage] of SHARES[by](session, session.usage ?? NO_USAGE))
      sums.set(name, plus(sums.get(name) ?? NOTHING, usage));
  }
  return Array.from(sums, ([name, sum]) => ({ name, ...sum })).sort(
    ({ usage: a }, { usage: b }) => (b.cost ?? 0) - (a.cost ?? 0) || b.totalTokens - a.totalTokens,
  );
}

const FIGURES: Column<Group>[] = [
  ['SESSIONS', ({ sessions }) => String(sessions)],
  ['INPUT', ({ usage }) => markEstimate(usage.inputTokens, usage)],
  ['CACHED', ({ usage }) => String(usage.cacheReadTokens ?? 0)],
  ['OUTPUT', ({ usage }) => markEstimate(usage.outputTokens, usage)],
  ['COST', ({ usage }) => costText(usage)],
];

/** A listing has the usage as of a session's last reply or change of state, so that of an unfinished exchange is read. */
async function upToDate(sessions: SessionClient, listed: SessionSummary): Promise<SessionSummary> {
  if (!listed.usage || listed.state === 'idle' || (listed.state === 'closed' && !listed.terminated)) return listed;
  // The session may have been deleted since it was listed.
  const { usage, usageByModel } = await sessions
    .session(listed.id)
    .status()
    .catch(() => listed);
  return { ...listed, usage, usageByModel };
}

function usage(options: UsageOptions): Promise<ExitCode> {
  const { by, loop, label: labels } = options;
  return operate(options, 'server', async ({ sessions }) => {
    const found = new Map<string | undefined, SessionSummary>();
    await withProgress('Listing', async (update) => {
      for await (const session of sessions.list({ loop, labels }))
        update(`Listing: ${counted(found.set(session.id, session).size, 'session')}`);
    });
    // A session's usage includes that of its delegates, so those would count twice.
    const own = [...found.values()].filter(({ parent }) => !found.has(parent));
    const current = await pMap(own, (session) => upToDate(sessions, session), { concurrency: 16 });
    const known = current.filter((session) => session.usage);
    const groups = groupsOf(known, by);
    const total = known.reduce((sum, session) => plus(sum, session.usage), NOTHING);
    const unknownSessions = own.length - known.length;
    if (options.json) {
      printJson({ by, groups, total, unknownSessions });
      return EXIT.ok;
    }
    if (groups.length > 0) printTable([[by.toUpperCase(), ({ name }) => name ?? '(none)'], ...FIGURES], groups);
    note(`In all: ${counted(total.sessions, 'session')}, ${usageText(total.usage)}.`);
    if (unknownSessions > 0)
      note(
        `Left out: ${counted(unknownSessions, 'session')} of 0.1.0, whose usage only \`status\` can tell.`,
        'yellow',
      );
    return EXIT.ok;
  });
}

export function addUsageCommand(program: Command): void {
  const by = new Option('--by <group>', 'what to sum by').choices(Object.keys(SHARES)).default('loop');
  addCommand(program, {
    usage: 'usage',
    summary: 'Sum the tokens and dollars that sessions have used',
    details:
      'Into a pipe it prints the group, sessions, input, cached and output tokens, and cost. It needs no worker.',
    examples: ['usage --by model', 'usage --by label --loop support --json'],
    options: [(command) => command.addOption(by), filterOptions, jsonOption('the sums as JSON'), fileOption],
    run: usage,
  });
}
