// Usage: node test/replay/record.js <built checkout> <version> [--earlier <built checkout>] [scenario...]
//
// Runs the scenarios on that checkout, and adds their histories and logs to test/histories/<version>. A scenario that
// is already saved there is left alone, so no file is ever replaced. `--earlier` is the release before, whose sessions
// the scenarios in takeovers.js take over. Those in harnesses.js need `bwrap` on PATH.
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir, hostname, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { gzipSync } from 'node:zlib';
import pMap from 'p-map';
import { loadBuild } from '../upgrade/load-build.js';
import { findLeak } from './leaks.js';
import { logPath, readRuns, replay } from './saved.js';
import { filesIn, readWhole, storePath } from './saved-store.js';
import { SCENARIOS } from './scenarios/index.js';
import { IDENTITY, Stage } from './stage.js';

const { values, positionals } = parseArgs({ options: { earlier: { type: 'string' } }, allowPositionals: true });
const [checkout, version, ...only] = positionals;
if (!version)
  throw new Error(
    'Usage: node test/replay/record.js <built checkout> <version> [--earlier <built checkout>] [scenario...]',
  );
const folder = fileURLToPath(new URL(`../histories/${version}`, import.meta.url));
mkdirSync(folder, { recursive: true });

const build = await loadBuild(checkout);
const { sdk } = build;
const [server, workflowBundle] = await Promise.all([build.startDevServer(), build.bundle()]);
const { address } = server;
const connection = await sdk.worker.NativeConnection.connect({ address });
const client = new sdk.client.Client({
  connection: await sdk.client.Connection.connect({ address, channelArgs: { 'grpc.max_receive_message_length': -1 } }),
  identity: IDENTITY,
});

const scratch = mkdtempSync(join(tmpdir(), 'longloop-record-'));
const OF_THIS_MACHINE = [
  ...[checkout, values.earlier ?? checkout, join(folder, '../../..'), homedir()].map((path) => `${resolve(path)}/`),
  scratch,
  process.execPath,
  // Temporal's default identity is `<pid>@<host>`. A short name by itself could match by chance.
  hostname().length > 5 ? hostname() : `@${hostname()}`,
];

/** Writes all of these pairs of a path and a text, or none if one of them names this machine. */
function writeNew(files) {
  for (const [path, text] of files) {
    const leak = findLeak(text, OF_THIS_MACHINE);
    if (leak) throw new Error(`${path} would name this machine: ${leak}`);
  }
  for (const [path, text] of files) writeFileSync(path, gzipSync(text, { level: 9 }), { flag: 'wx' });
}

/** The runs that a scenario deleted, as an erasure does, each with the history that it had then. */
const deleted = [];
const { workflowService } = client;
const deleteRun = workflowService.deleteWorkflowExecution.bind(workflowService);
workflowService.deleteWorkflowExecution = async (request) => {
  const handle = client.workflow.getHandle(request.workflowExecution.workflowId, request.workflowExecution.runId);
  const [run, history] = await Promise.all([handle.describe(), handle.fetchHistory()]).catch(() => []);
  if (run && !deleted.some(({ runId }) => runId === run.runId)) deleted.push({ ...run, history });
  return deleteRun(request);
};

async function runsOf(stage) {
  const gone = deleted.filter(({ taskQueue }) => taskQueue === stage.name);
  const listed = (await stage.runs()).filter(({ runId }) => !gone.some((run) => run.runId === runId));
  return [...gone, ...listed].sort((a, b) => a.startTime - b.startTime);
}

/**
 * A scenario may return a function that picks the runs worth keeping. By default segments are left out, unless it has a
 * file store. Then that is saved too, with all that the release reads of the sessions once no worker runs.
 */
async function record([name, scenario]) {
  const { earlier } = values;
  const stage = new Stage({ build, client, connection, workflowBundle, name, address, earlier, scratch });
  let pick;
  try {
    pick = (await scenario(stage)) ?? ((runs) => runs.filter(({ type }) => stage.files || type !== 'loopSegment'));
  } finally {
    await stage.end();
  }
  const runs = pick(stage.frozen ?? (await runsOf(stage)));
  const files = [];
  for (const [index, { workflowId, runId, history: kept }] of runs.entries()) {
    const fetched = kept ?? (await client.workflow.getHandle(workflowId, runId).fetchHistory());
    const history = JSON.parse(sdk.protos.historyToJSON(fetched), (key, value) => (key === 'stackTrace' ? '' : value));
    files.push([join(folder, `${name}-${index + 1}.json.gz`), JSON.stringify({ workflowId, history })]);
  }
  if (stage.files) {
    const ids = new Set(runs.flatMap(({ type, workflowId }) => (type === 'loopSession' ? workflowId : [])));
    const read = await readWhole(stage.sessions, ids);
    files.push([storePath(folder, name), JSON.stringify({ files: filesIn(stage.filesFolder), read })]);
  }
  writeNew(files);
  console.log(`${name}: ${runs.length} runs`);
}

const scenarios = Object.entries(SCENARIOS)
  .map(([name, scenario]) => [name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`), scenario])
  .filter(([name]) => only.length === 0 || only.includes(name))
  .filter(([name]) => !readdirSync(folder).some((file) => file.startsWith(`${name}-1.json`)));
const recordOrReport = (scenario) =>
  record(scenario).catch((error) => {
    console.error(`${scenario[0]} failed:`, error);
    process.exitCode = 1;
  });
await pMap(scenarios, recordOrReport, { concurrency: 6 });
await connection.close();
await server.stop();
rmSync(scratch, { recursive: true });

const unlogged = readRuns(folder, sdk.protos.historyFromJSON).filter(({ name }) => !existsSync(logPath(folder, name)));
for (const [name, { error, log }] of await replay(sdk.worker.Worker, workflowBundle, unlogged)) {
  if (error) throw new Error(`The checkout cannot replay ${name}.`, { cause: error });
  writeNew([[logPath(folder, name), log.map((line) => `${line}\n`).join('')]]);
}
// A client's abandoned poll may still be retrying, and would throw if its connection were closed.
process.exit();
