import type { Session } from '../client/session.js';
import type { Pending } from '../session/log/entries.js';
import { LongloopError } from '../session/errors.js';
import { noteIfNoWorker, operateOn } from './access.js';
import { badInput, EXIT, type ExitCode } from './exit.js';
import { confirmed } from './keyboard.js';
import type { OperatorOptions } from './options.js';
import { note } from './render/terminal.js';
import { diffHint, pendingLines, requestLines } from './render/wording.js';

/** A person's response to a pending request. */
interface Verdict {
  readonly kind: Pending['kind'];
  /** What to ask on a terminal, if the command did not name the request. */
  readonly question: string;
  /** The word that reports success, such as "Approved". */
  readonly done: string;
  /** True if the loop's own code must check the verdict. */
  readonly needsLoop?: boolean;
  readonly give: (session: Session, id: string) => Promise<void>;
}

const AWAITED: Record<Pending['kind'], string> = {
  approval: 'approval',
  unknown_outcome: 'its outcome to be settled',
  question: 'an answer',
};

async function onlyRequest(session: Session, kind: Pending['kind'], options: OperatorOptions): Promise<Pending> {
  const pending = (await session.status()).pending.filter((request) => request.kind === kind);
  const [first] = pending;
  if (first && pending.length === 1) return first;
  const what = AWAITED[kind];
  if (!first) throw new LongloopError('not_found', `No call of the session "${session.id}" waits for ${what}.`);
  const listed = pending.flatMap((request) => pendingLines(session.id, request, options));
  throw badInput([`${pending.length} calls wait for ${what}, so name one.`, ...listed].join('\n'));
}

/** Gives the verdict on the named request, or on the session's only request of that kind. */
export function giveVerdict(
  sessionId: string,
  named: string | undefined,
  options: OperatorOptions,
  verdict: Verdict,
): Promise<ExitCode> {
  return operateOn(sessionId, options, verdict.needsLoop ? 'loop' : 'workflows', async (session, connected) => {
    let request = named;
    if (request === undefined) {
      const only = await onlyRequest(session, verdict.kind, options);
      note([...requestLines(only), ...diffHint(session.id, only, options)].join('\n'));
      if (!(await confirmed(verdict.question, `Name the request: ${only.id}`))) return EXIT.failed;
      request = only.id;
    }
    await verdict.give(session, request);
    note(`${verdict.done} ${request}.`);
    await noteIfNoWorker(session, connected);
    return EXIT.ok;
  });
}
