import { appendFileSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';

const FOLLOW_PAUSE_MS = 250;

const ledgerLine = z.object({
  /** The tool whose effect this is, or `approval` for the approver's consent. */
  what: z.enum(['charge', 'upsert', 'refund', 'order', 'job', 'book', 'edit', 'approval']),
  /** Names one call of the model's plan. */
  ref: z.string(),
  key: z.string().optional(),
  /** The id of the session or delegate that made the call, or of the workflow that ran the job. */
  session: z.string().optional(),
  /** When the tool was started. Its effect came at `time`. */
  started: z.number().optional(),
  time: z.number(),
  pid: z.number(),
});
export type LedgerLine = z.infer<typeof ledgerLine>;

/** One append to a file, which outlives the process that made it and keeps the order between processes. */
export function record(ledger: string, line: Omit<LedgerLine, 'time' | 'pid'>): void {
  appendFileSync(ledger, `${JSON.stringify({ ...line, time: Date.now(), pid: process.pid })}\n`);
}

export function readLedger(ledger: string): LedgerLine[] {
  const lines = readFileSync(ledger, { encoding: 'utf8', flag: 'a+' }).split('\n').slice(0, -1);
  return lines.map((line) => ledgerLine.parse(JSON.parse(line)));
}

/** Gives each line soon after it is written, until `done` aborts. */
export async function* followLedger(ledger: string, done: AbortSignal): AsyncGenerator<LedgerLine> {
  for (let seen = 0; !done.aborted;) {
    await sleep(FOLLOW_PAUSE_MS);
    const lines = readLedger(ledger).slice(seen);
    seen += lines.length;
    yield* lines;
  }
}

/** Every tool takes this, and so does a delegate: its `task` is the ref of the call. */
export const callInput = z.object({ task: z.string() });

export function refOf(call: { readonly arguments: string }): string {
  return callInput.parse(JSON.parse(call.arguments)).task;
}
