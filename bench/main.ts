import { fileURLToPath } from 'node:url';
import { Argument, InvalidArgumentError, program } from 'commander';
import { errorText } from '../src/messages/text.js';
import { setup } from './harness/facts.js';
import { findNode } from './harness/install.js';
import { Lab } from './harness/lab.js';
import { ROOT, Scratch } from './harness/scratch.js';
import { markdown, seconds } from './harness/table.js';
import { actions } from './sections/actions.js';
import { bursts } from './sections/bursts.js';
import { consoleSection } from './sections/console.js';
import { checks } from './sections/checks.js';
import { files } from './sections/files.js';
import { harnesses } from './sections/harnesses.js';
import { headline, SHORT_RUN } from './sections/headline.js';
import { history } from './sections/history.js';
import { http } from './sections/http.js';
import { interrupt } from './sections/interrupt.js';
import { listing } from './sections/listing.js';
import { long } from './sections/long.js';
import { memory } from './sections/memory.js';
import { plan } from './sections/plan.js';
import { reading } from './sections/reading.js';
import { recovery } from './sections/recovery.js';
import { stateMemory } from './sections/state-memory.js';
import { steps } from './sections/steps.js';
import { streaming } from './sections/streaming.js';
import { takeover } from './sections/takeover.js';
import { throughput } from './sections/throughput.js';
import { toolkit } from './sections/toolkit.js';
import { waits } from './sections/waits.js';
import { watchers } from './sections/watchers.js';
import { workspaces } from './sections/workspaces.js';

/** In the order in which they run: those that leave much on the server come last. */
const SECTIONS = {
  steps,
  checks,
  toolkit,
  throughput,
  streaming,
  watchers,
  http,
  actions,
  interrupt,
  bursts,
  recovery,
  takeover,
  history,
  headline,
  reading,
  'state-memory': stateMemory,
  workspaces,
  harnesses,
  long,
  files,
  console: consoleSection,
  memory,
  plan,
  listing,
  waits,
};
const PROFILES = fileURLToPath(new URL('.longloop/profiles', ROOT));

function count(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number, 1 or more.');
}

program
  .name('npm run bench --')
  .description('Prints Markdown tables. BENCH_NODE names the Node for the workers, 22.12 or later.')
  .addArgument(new Argument('[sections...]', 'default: all').choices(Object.keys(SECTIONS)))
  .option('--short', "only what the README's table needs, in under ten minutes", false)
  .option('--quick', 'tiny sizes, to check that the benchmark works; leaves the chart alone', false)
  .option('--profile', "write CPU profiles of longloop's workers to .longloop/profiles", false)
  .option('--wait <seconds>', 'in actions: how long to count a long tool and a waiting caller (default: 900)', count)
  .option('--sessions <count>', 'in listing: how many sessions to search among (default: 10000)', count)
  .option('--waiting <count>', 'in waits: how many sessions wait at once (default: 10000)', count)
  .option('--wakes <count>', 'in waits: how often one session wakes itself (default: 5000)', count)
  .option('--changes <count>', 'in waits: how often the state is changed (default: 500)', count)
  .parse();
const { short, quick, profile, wait, sessions, waiting, wakes, changes } = program.opts<{
  short: boolean;
  quick: boolean;
  profile: boolean;
  wait?: number;
  sessions?: number;
  waiting?: number;
  wakes?: number;
  changes?: number;
}>();
const sizes = {
  waitSeconds: wait ?? (quick ? 2 : short ? 45 : 900),
  listedSessions: sessions ?? (quick ? 20 : 10_000),
  waitingSessions: waiting ?? (quick ? 20 : 10_000),
  wakes: wakes ?? (quick ? 10 : 5_000),
  stateChanges: changes ?? (quick ? 5 : 500),
};
const names = short ? [...SHORT_RUN, ...program.args] : program.args;
const chosen = Object.entries(SECTIONS).filter(([name]) => names.length === 0 || names.includes(name));

const node = await findNode().catch((error: unknown) => program.error(errorText(error)));
const options = { quick, ...sizes, node, scratch: new Scratch('bench'), profiles: profile ? PROFILES : undefined };
const lab = await Lab.open(options, 'tuned');
console.log(markdown(await setup(lab)));
for (const [name, measure] of chosen) {
  const start = performance.now();
  try {
    console.log(markdown(await measure(lab)));
  } catch (error) {
    console.error(`The section ${name} failed:`, error);
    process.exitCode = 1;
  }
  await lab.stopWorkers();
  console.error(`${name} took ${seconds(performance.now() - start)}.\n`);
}
await lab.close();
if (profile) console.error(`The profiles are in ${PROFILES}, one for each thread.`);
// A section that failed may have left its provider listening.
process.exit();
