import type { SessionSummary } from '../../client/read/listing.js';
import { markEstimate } from '../../messages/values.js';
import { printTable, type Column } from './table.js';
import { costText, lastReplyText, spanText } from './wording.js';

/** Scripts read these by position, so a pipe gets no others unless it asks. */
const BASIC: Column<SessionSummary>[] = [
  ['SESSION', ({ id }) => id],
  ['LOOP', ({ loop }) => loop],
  ['STATE', ({ state }) => state],
  ['PENDING', ({ pending }) => pending.join(',')],
];

const FURTHER: Column<SessionSummary>[] = [
  ['WAITING', ({ requests }) => requests.map(({ since }) => age(since)).join(',')],
  ['PAUSED', ({ pausedSince }) => age(pausedSince)],
  ['LAST REPLY', ({ lastReply }) => (lastReply ? lastReplyText(lastReply) : '')],
  ['STARTED', ({ startedAt }) => age(startedAt)],
  ['ACTIVE', ({ activeAt }) => age(activeAt)],
  ['TOKENS', ({ usage }) => (usage ? markEstimate(usage.totalTokens, usage) : '')],
  ['COST', ({ usage }) => costText(usage)],
  ['LABELS', ({ labels }) => labels.join(',')],
];

function age(time: number | undefined): string {
  return time === undefined ? '' : spanText(Date.now() - time);
}

export function printSessions(sessions: readonly SessionSummary[], { long }: { long?: boolean }): void {
  printTable(process.stdout.isTTY || long ? [...BASIC, ...FURTHER] : BASIC, sessions);
}
