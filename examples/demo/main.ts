/** `npm start`. Every line that states a result is printed from, or checked against, what really happened. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { DriftError, type LogEntry, type Session } from 'longloop';
import { showConsole } from './console.js';
import { openStage, type Stage, type WorkerProcess } from './stage.js';

const GIVE_UP_MS = 100_000;
const MODEL_A = { AGENT_MODEL: 'scripted/model-a' };
const MODEL_B = { AGENT_MODEL: 'scripted/model-b' };
const FILE = 'CHANGES.md';
const WRITTEN = '# Changes\n';
const EDITED = `${WRITTEN}- Seal the kettle.\n`;

function say(who: string, what: string): void {
  console.log(`   ${who.padEnd(9)} ${what}`);
}

async function entriesOf<Type extends LogEntry['type']>(
  session: Session,
  type: Type,
): Promise<(LogEntry & { type: Type })[]> {
  const entries: LogEntry[] = [];
  for await (const entry of session.log()) entries.push(entry);
  return entries.filter((entry): entry is LogEntry & { type: Type } => entry.type === type);
}

async function showCalls(who: string, session: Session): Promise<void> {
  for (const { turn } of await entriesOf(session, 'turn')) {
    for (const call of turn.calls) say(who, `calls ${call.name} ${call.arguments}`);
  }
}

/** Checks the file that the session's log names. This needs no worker. */
async function showFile(coder: Session, expected: string, remark: string): Promise<void> {
  const text = (await (await coder.workspace()).read(FILE)).toString();
  assert.equal(text, expected);
  say('files', `${FILE} is ${JSON.stringify(text)}: ${remark}`);
}

async function surviveACrash(stage: Stage, session: Session): Promise<WorkerProcess> {
  const { sessions, startWorker, refunds, copiesOf } = stage;
  console.log('\n1. A worker dies in the middle of a refund, and of an edit');
  const pauses = { SUPPORT_PAYMENT_MS: String(GIVE_UP_MS), CODER_PAUSE_SECONDS: String(GIVE_UP_MS / 1000) };
  const first = await startWorker({ ...MODEL_A, ...pauses });
  say('worker 1', `started on model-a (pid ${first.pid})`);
  const request = 'My kettle leaks. Please refund order 17.';
  const coder = sessions.session('job-7', { loop: 'coder' });
  const [{ id }, job] = await Promise.all([session.send(request), coder.send('Note the fix in the changelog.')]);
  say('customer', request);

  while (refunds().length === 0 || !copiesOf(FILE).includes(EDITED)) await sleep(50);
  await showCalls('agent', session);
  await showCalls('coder', coder);
  assert.ok(!(await entriesOf(session, 'result')).some(({ tool }) => tool === 'refund'), 'the refund ended too soon');
  assert.equal(await first.stop('SIGKILL'), 'SIGKILL');
  const killedAt = Date.now();
  say('worker 1', 'killed with SIGKILL: the money has moved, the line is on its disk, and neither tool has returned');
  await showFile(coder, WRITTEN, 'the finished edit is kept, and the other is rolled back');

  const second = await startWorker(MODEL_A);
  say('worker 2', `started on model-a (pid ${second.pid})`);
  const reply = await session.reply(id);
  const seconds = ((Date.now() - killedAt) / 1000).toFixed(1);
  assert.equal(reply.outcome, 'answered');
  assert.match(JSON.stringify((await entriesOf(session, 'result')).at(-1)), /repeated\W+true/);
  say('worker 2', 'ran the refund again with the same idempotency key');
  say('agent', `${reply.text} (${seconds} s after the kill)`);
  assert.deepEqual(
    refunds().map(({ order, cents }) => [order, cents]),
    [['17', 2_500]],
  );
  say('ledger', '1 refund: order 17, $25.00');

  assert.equal((await coder.reply(job.id)).outcome, 'answered');
  say('worker 2', 'restored the files, and ran the command again');
  await showFile(coder, EDITED, 'the line is there once');
  return second;
}

async function rehearseTheChange({ rehearse }: Stage, session: Session): Promise<void> {
  const { length } = await session.status();
  const { candidate, control, turns } = await rehearse(MODEL_B);
  assert.ok(control, 'the rehearsal had no control');
  assert.equal((await session.status()).length, length, 'the rehearsal wrote to the session');
  say('operator', `rehearses ${candidate.compared} recorded turns on model-b. No tool runs`);
  say('rehearsal', `calls changed in ${candidate.changed} (control on model-a: ${control.changed})`);
  for (const { recorded, candidate: now } of turns.filter((turn) => turn.candidate.kind === 'answer')) {
    say('rehearsal', `"${recorded.text}" → "${now.text}"`);
  }
}

async function refuseAChange(stage: Stage, session: Session, previous: WorkerProcess): Promise<void> {
  const { startWorker, refunds } = stage;
  console.log('\n2. A deploy changes the model under the live session');
  await previous.stop('SIGTERM');
  const third = await startWorker(MODEL_B);
  say('worker 3', `replaces worker 2, on model-b (pid ${third.pid})`);
  const thanks = 'Thank you!';
  const { id } = await session.send(thanks);
  say('customer', thanks);

  const drift = await session.reply(id).catch((error: unknown) => error);
  assert.ok(drift instanceof DriftError, 'the changed model was not refused');
  const authors = async (): Promise<unknown[]> => (await entriesOf(session, 'turn')).map(({ model }) => model?.name);
  assert.ok(!(await authors()).includes('model-b'), 'model-b answered before it was adopted');
  for (const { field, was, now } of drift.changes) {
    say('session', `blocked, with the message kept. ${field}: ${JSON.stringify(was)} → ${JSON.stringify(now)}`);
  }

  await rehearseTheChange(stage, session);
  await session.adopt({ fingerprint: drift.fingerprint, actor: 'demo', reason: 'model-a is retired' });
  const [adoption] = await entriesOf(session, 'adopted');
  assert.ok(adoption?.reason, 'the adoption is not in the log');
  say('operator', `adopts the change, on the record: "${adoption.reason}"`);
  const reply = await session.reply(id);
  assert.equal((await authors()).at(-1), 'model-b');
  say('agent', `${reply.text} (from model-b)`);
  assert.equal(refunds().length, 1);
  await third.stop('SIGTERM');
}

function fail(reason: string): never {
  console.error(`\nThe demo failed: ${reason}`);
  process.exit(1);
}

try {
  if (parseArgs({ options: { console: { type: 'boolean' } } }).values.console) await showConsole();
  console.log('A support agent and a coder on a real Temporal server, with real worker processes.');
  console.log('Their models are scripted, so no API key is needed.');
  const stage = await openStage();
  setTimeout(fail, GIVE_UP_MS, 'it made no progress.');
  const session = stage.sessions.session('ticket-42', { loop: 'support' });
  await refuseAChange(stage, session, await surviveACrash(stage, session));
  console.log('\nChecked: one refund and one edit despite the crash, and no new model without consent.');
  console.log('Next: npx longloop chat examples/support.ts');
  process.exit(0);
} catch (error) {
  fail(error instanceof Error ? error.message : String(error));
}
