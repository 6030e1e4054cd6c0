import { once } from 'node:events';
import { appendFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, Connection } from '@temporalio/client';
import { program } from 'commander';
import pMap from 'p-map';
import { directoryStore } from '../../src/files/index.js';
import { SessionClient } from '../../src/index.js';
import { machineFacts } from '../harness/facts.js';
import { at, range } from '../harness/lists.js';
import { Scratch } from '../harness/scratch.js';
import { figure, markdown } from '../harness/table.js';
import { Inbox } from './bursts.js';
import { Callers } from './callers.js';
import { checkStored } from './check-files.js';
import { Cluster } from './cluster.js';
import { hasSealedReceipts, readTraces } from './evidence.js';
import { figures, violations } from './findings.js';
import { readLedger } from './ledger.js';
import { startFlakyProvider } from './model.js';
import { Persistence } from './persistence.js';
import { Saboteur } from './saboteur.js';

const FULL = {
  sessions: 100,
  coders: 10,
  inboxes: 2,
  faults: {
    'Workers killed': 50,
    'Servers killed': 3,
    'Workers frozen': 8,
    'Servers frozen': 3,
    'Event loops blocked': 8,
  },
};
const QUICK = {
  sessions: 6,
  coders: 3,
  inboxes: 1,
  faults: {
    'Workers killed': 5,
    'Servers killed': 1,
    'Workers frozen': 2,
    'Servers frozen': 1,
    'Event loops blocked': 3,
  },
};
/** How long sessions have to end after the last fault, and how long reading them back may take. */
const [SETTLE_MS, READ_MS] = [480_000, 480_000];
const LIMIT_MS = 40 * 60_000;
const SHOWN_VIOLATIONS = 5;

program
  .name('npm run chaos --')
  .description('Kills and freezes workers and the server under working sessions, then checks what they promised.')
  .option('--seed <text>', 'fixes the jobs, decisions, failures and faults, though not how they interleave', '1')
  .option('--quick', `${QUICK.sessions + QUICK.coders} sessions and a few faults`, false)
  .parse();
const { seed, quick } = program.opts<{ seed: string; quick: boolean }>();
const size = quick ? QUICK : FULL;

const scratch = new Scratch('chaos');
const where = `The server's database, the ledger, the faults and the workers' and sessions' logs are in ${scratch.path}.`;
process.on('uncaughtExceptionMonitor', () => {
  scratch.keep = true;
  console.error(where);
});
setTimeout(() => {
  throw new Error(`The run did not end in ${LIMIT_MS / 60_000} minutes.`);
}, LIMIT_MS);

const [taskQueue, ledger, files] = ['chaos', scratch.file('ledger.jsonl'), scratch.file('store')];
const provider = await startFlakyProvider(seed);
const cluster = await Cluster.start(scratch, { taskQueue, ledger, files, providerUrl: provider.url });
const client = new Client({ connection: await Connection.connect({ address: cluster.address }) });
const sessions = new SessionClient(client, { taskQueue, files: directoryStore(files) });
const facts = await machineFacts(client, process.execPath);

const [enough, over] = [new AbortController(), new AbortController()];
const caller = new Persistence(over.signal);
const callers = new Callers(sessions, caller);
const saboteur = new Saboteur(client);
const ids = range(size.sessions).map((index) => `${encodeURIComponent(seed)}-s${index}`);
const coderIds = range(size.coders).map((index) => `${encodeURIComponent(seed)}-c${index}`);
const inboxes = range(size.inboxes).map(
  (index) => new Inbox(sessions, `${encodeURIComponent(seed)}-i${index}`, caller),
);
const roots = [...ids, ...coderIds, ...inboxes.map(({ id }) => id)];
console.error('Filling the inboxes.');
await Promise.all(inboxes.map((inbox) => inbox.fill()));
const requestsBefore = provider.requests.length;
const conversations = Promise.allSettled([
  ...ids.map((id) => callers.converse(id, 'clerk', enough.signal)),
  ...coderIds.map((id) => callers.converse(id, 'coder', enough.signal)),
  ...inboxes.map((inbox) => inbox.flood(enough.signal)),
]);
void Promise.allSettled([
  callers.approve(ledger, over.signal),
  callers.supply(ledger, over.signal),
  saboteur.run(ledger, roots, over.signal),
]);

while (provider.requests.length < requestsBefore + ids.length) await sleep(100);
await cluster.wreck(seed, size.faults, (what) => {
  const line = `${new Date().toISOString()} ${what}, after ${figure(provider.requests.length)} model requests`;
  appendFileSync(scratch.file('faults.log'), `${line}\n`);
  console.error(line);
});
enough.abort();
console.error('Waiting for the sessions to end.');
await Promise.race([conversations, once(AbortSignal.timeout(SETTLE_MS), 'abort')]);
over.abort();

console.error(`${callers.counts.closed} of ${callers.accepted.size} have ended. Reading them back.`);
const traces = await readTraces(client, sessions, roots, AbortSignal.timeout(READ_MS));
const flooded = await Promise.all(
  inboxes.map(async (inbox) => ({
    inbox,
    trace: at(traces, roots.indexOf(inbox.id)),
    isSealed: await hasSealedReceipts(client, inbox.id),
  })),
);
const coders = traces.filter(({ id }) => coderIds.includes(id));
const reading = AbortSignal.timeout(READ_MS);
const misstored = await pMap(coders, (trace) => checkStored(sessions.session(trace.id), trace, reading), {
  concurrency: 2,
});
const { count: rollovers } = await client.workflow.count("ExecutionStatus = 'ContinuedAsNew'");
const { count: segments } = await client.workflow.count("WorkflowType = 'loopSegment'");
await cluster.stop();

const lines = readLedger(ledger);
const aftermath = {
  cluster,
  faults: size.faults,
  provider,
  callers,
  caller,
  stops: saboteur.stops,
  ledger: lines.filter(({ what }) => what !== 'edit'),
  edits: lines.filter(({ what }) => what === 'edit'),
  coders,
  misstored: misstored.flat(),
  traces: traces.filter(({ id }) => !coderIds.includes(id) && !inboxes.some((inbox) => inbox.id === id)),
  inboxes: flooded,
  rollovers,
  segments,
};
const found = Object.entries(violations(aftermath));
const method = `Seed ${seed}, ${figure(process.uptime())} s. Every session was kept at work from the first fault to the last.`;
console.log(markdown({ title: 'Chaos', method, head: ['Measure', 'Result'], rows: [...facts, ...figures(aftermath)] }));
console.log(
  markdown({
    title: 'Checks',
    method: "From the sessions' logs and transcripts, the callers' records, and a ledger that outlives the workers.",
    head: ['Promise', 'Violations'],
    rows: found.map(([promise, broken]) => [promise, figure(broken.length)]),
  }),
);

const broken = found.filter(([, list]) => list.length > 0);
if (broken.length > 0) {
  scratch.keep = true;
  writeFileSync(scratch.file('violations.json'), JSON.stringify(Object.fromEntries(broken), null, 2));
  writeFileSync(scratch.file('sessions.jsonl'), traces.map((trace) => `${JSON.stringify(trace)}\n`).join(''));
  for (const [promise, list] of broken) {
    const firstLines = list.slice(0, SHOWN_VIOLATIONS).map((text) => text.split('\n')[0]);
    console.error([promise, ...firstLines].join('\n- '));
  }
  console.error(`${where}\nTo browse it: temporal server start-dev --db-filename ${scratch.file('temporal.db')}`);
}
// Callers of a session that never ended are still waiting.
process.exit(broken.length > 0 ? 1 : 0);
