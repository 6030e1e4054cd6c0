import { inspect, isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import type { LogEntry, Session } from '../../src/index.js';
import { afterEdit, claimsOf, digestOf, FIRST_FILES, readFiles, type Files } from './coder.js';
import { entries, type Trace } from './evidence.js';
import type { LedgerLine } from './ledger.js';

// Each check gives its violations, as sentences that name the session.

/** A late result is left out, since it says that its changes were rolled back. */
function claimsIn(entry: LogEntry): ReturnType<typeof claimsOf> {
  return entry.type === 'result' && entry.message.role === 'tool' ? claimsOf(entry.message.content) : {};
}

/** Gives each entry with the files that the results say there were before it and after it. */
function* replay({ log }: Trace): Generator<{ entry: LogEntry; before: Files; after: Files }> {
  let after = FIRST_FILES;
  for (const entry of log) {
    const [before, { stamp }] = [after, claimsIn(entry)];
    if (stamp) after = afterEdit(before, stamp);
    yield { entry, before, after };
  }
}

/** Each call found on its worker's disk just what the results before it say. */
export function* checkFound(trace: Trace): Generator<string> {
  for (const { entry, before } of replay(trace)) {
    const { found } = claimsIn(entry);
    const where = `${trace.id}: the call that ended at ${entry.offset}`;
    if (found && found !== digestOf(before)) yield `${where} found other files than the results before it say.`;
    if (!found && entry.type === 'result' && entry.status === 'ok') yield `${where} does not say what it found.`;
    if (entry.type === 'late_result' && entry.tool !== 'look' && entry.status === 'ok' && !entry.filesRolledBack)
      yield `${where} came late, and does not say that its changes were rolled back.`;
  }
}

/**
 * Reads the store at each offset where the results say that the files changed, or the log names a snapshot, and at the
 * end. Between those offsets, neither the results nor the files can change.
 */
export async function checkStored(session: Session, trace: Trace, deadline: AbortSignal): Promise<string[]> {
  const steps = [...replay(trace)].filter(
    ({ entry, before, after }) => before !== after || 'snapshot' in entry || entry === trace.log.at(-1),
  );
  const compare = async ({ entry, after }: (typeof steps)[number]): Promise<string[]> => {
    const where = `${trace.id}: the files after entry ${entry.offset}`;
    try {
      deadline.throwIfAborted();
      const stored = await readFiles(await session.workspace({ at: entry.offset + 1 }));
      return isDeepStrictEqual(stored, after) ? [] : [`${where} differ.\n${JSON.stringify({ stored, said: after })}`];
    } catch (error) {
      return [`${where} cannot be read: ${inspect(error)}`];
    }
  };
  return (await pMap(steps, compare, { concurrency: 4 })).flat();
}

/** No call has two edits in the results, whatever number of attempts it took. */
export function* checkEditedOnce(attempts: readonly LedgerLine[], coders: readonly Trace[]): Generator<string> {
  const refs = new Map(attempts.map(({ key, ref }) => [key, ref]));
  const seen = new Set<string | undefined>();
  for (const stamp of keptStamps(coders)) {
    const ref = refs.get(stamp);
    if (ref === undefined || seen.has(ref)) yield `${ref ?? 'No call'} made the further edit ${stamp}.`;
    seen.add(ref);
  }
}

function keptStamps(coders: readonly Trace[]): string[] {
  return entries(coders, 'result').flatMap((entry) => claimsIn(entry).stamp ?? []);
}

export function editFigures(attempts: readonly LedgerLine[], coders: readonly Trace[]): Record<string, number> {
  const kept = keptStamps(coders);
  const pids = new Map(attempts.map(({ key, pid }) => [key, pid]));
  const moves = coders.flatMap((trace) =>
    keptStamps([trace]).filter((stamp, index, all) => index > 0 && pids.get(stamp) !== pids.get(all[index - 1])),
  );
  return {
    'Edits of files committed': kept.length,
    'Edits begun and rolled back': attempts.length - kept.length,
    'Moves of a workspace to another worker': moves.length,
  };
}
