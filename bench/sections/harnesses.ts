import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import pMap from 'p-map';
import { acpAgent, geminiCli, type Harness } from '../../src/acp/index.js';
import { directoryStore } from '../../src/files/index.js';
import { defineLoop, SessionClient, type Session } from '../../src/index.js';
import { createLoopWorker } from '../../src/worker/index.js';
import { bubblewrap } from '../../src/workspace/index.js';
import { installAgent } from '../../test/agents/install.js';
import { processesOf } from '../../test/support/processes.js';
import { API_KEY, startProvider, type Reply, type SeenRequest } from '../../test/support/provider.js';
import { startDirect } from '../harness/direct-agent.js';
import { Lab } from '../harness/lab.js';
import { median, range } from '../harness/lists.js';
import { figure, milliseconds, target, times, type Row, type Table } from '../harness/table.js';

const model = { provider: 'google', name: 'gemini-2.5-flash' };
const KEEP_ALIVE_MS = 1_000;

/** An agent that starts in a few milliseconds, and asks for one command. */
const ASKER = `
const send = (message) => console.log(JSON.stringify({ jsonrpc: '2.0', ...message }));
require('node:readline').createInterface({ input: process.stdin }).on('line', (line) => {
  const { id, method } = JSON.parse(line);
  if (method !== 'session/prompt') return send({ id, result: { protocolVersion: 1, agentCapabilities: { loadSession: true }, sessionId: 's' } });
  const toolCall = { toolCallId: 'c', kind: 'execute', title: 'ls', rawInput: {} };
  send({ id: 1, method: 'session/request_permission', params: { sessionId: 's', toolCall, options: [] } });
});`;

/** Runs as many commands as the last message asks for, or the one that has been approved. */
function script({ messages }: SeenRequest): Reply {
  const asked = messages.findLastIndex(({ role, text }) => role === 'user' && /Run \d+|now approved/.test(text));
  const wanted = Number(/Run (\d+)/.exec(messages[asked]?.text ?? '')?.[1] ?? 1);
  const made = messages.slice(asked).filter(({ role }) => role === 'tool').length;
  // Gemini CLI takes a repeated command for a loop.
  const command = `date +%s%3N > started-${made}`;
  return made < wanted ? { calls: [{ name: 'run_shell_command', arguments: { command } }] } : { text: 'Done.' };
}

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Sends a message, and gives the id of the request for approval that follows. */
async function requestOf(session: Session, message: string): Promise<string> {
  const { id } = await session.send(message);
  for await (const event of session.watch()) {
    if (event.type !== 'entry') continue;
    if (event.entry.type === 'approval_requested') return event.entry.id;
    if (event.entry.type === 'reply') break;
  }
  throw new Error(`The agent did not ask: ${JSON.stringify(await session.reply(id))}`);
}

async function measure(lab: Lab, sessions: SessionClient, command: string, url: string, mark: string): Promise<Row[]> {
  const [steps, rounds, waiting] = [lab.size(10, 2), lab.size(3, 1), lab.size(200, 5)];
  const open = (loop: string): Session => sessions.session(randomUUID(), { loop });
  const folder = lab.options.scratch.file('direct');

  const direct = await startDirect(command, model, url, folder);
  const [allowed, screened] = [open('allowed'), open('screened')];
  const [directSteps, allowedSteps, screenedSteps]: [number[], number[], number[]] = [[], [], []];
  await Promise.all([direct.prompt('Run 1'), allowed.ask('Run 1'), screened.ask('Run 1')]);
  for (let round = 0; round < rounds; round += 1) {
    directSteps.push((await timed(() => direct.prompt(`Run ${steps}`))) / (steps + 1));
    allowedSteps.push((await timed(() => allowed.ask(`Run ${steps}`))) / (steps + 1));
    screenedSteps.push((await timed(() => screened.ask(`Run ${steps}`))) / (steps + 1));
  }
  await direct.stop();

  // The agent that loads by itself has as short a history as ours.
  const briefFolder = lab.options.scratch.file('brief');
  const brief = await startDirect(command, model, url, briefFolder);
  await brief.prompt('Run 1');
  await brief.stop();

  const [loads, lates]: [number[], number[]] = [[], []];
  for (let round = 0; round < rounds; round += 1) {
    const session = open('asking');
    const id = await requestOf(session, 'Run 1');
    while (processesOf(mark).length > 0) await sleep(100);
    const start = Date.now();
    await session.decide({ id, approved: true });
    for await (const event of session.watch()) if (event.type === 'entry' && event.entry.type === 'reply') break;
    lates.push(Number(await (await session.workspace()).read('started-0')) - start);
    const loading = startDirect(command, model, url, briefFolder, brief.sessionId);
    loads.push(await timed(() => loading));
    await (await loading).stop();
  }

  await pMap(range(waiting), () => requestOf(open('many'), 'Go.'), { concurrency: 4 });
  await sleep(2 * KEEP_ALIVE_MS);
  const left = processesOf(mark).length;
  const ratio = median(lates) / median(loads);
  const stepRow = (what: string, ours: number): Row => {
    const added = ours - median(directSteps);
    return [
      what,
      milliseconds(ours),
      milliseconds(median(directSteps)),
      `+${milliseconds(added)}`,
      ...target('under 300 ms', added < 300),
    ];
  };
  return [
    stepRow('A step, with `approval: false`', median(allowedSteps)),
    stepRow('A step, with a predicate that allows it', median(screenedSteps)),
    [
      "A late approval, to its command's start",
      milliseconds(median(lates)),
      `loading: ${milliseconds(median(loads))}`,
      times(ratio),
      ...target('at most 1.3 ×', ratio <= 1.3),
    ],
    [`Processes of ${figure(waiting)} waiting sessions`, figure(left), '', '', ...target('none', left === 0)],
  ];
}

export async function harnesses({ options }: Lab): Promise<Table> {
  if (!Runtime._instance) Runtime.install({ logger: new DefaultLogger('ERROR') });
  const [command, codePath] = await Promise.all([installAgent('geminiCli'), options.scratch.bundle('harnesses')]);
  const [lab, provider] = [await Lab.open(options, 'default'), await startProvider(script)];
  const [taskQueue, mark] = [randomUUID(), randomUUID()];
  const gemini = { command, baseURL: provider.url, apiKey: API_KEY };
  const waits = { keepAlive: KEEP_ALIVE_MS, env: { MARK: mark } };
  const agents: Record<string, Harness> = {
    allowed: geminiCli({ ...gemini, approval: false, keepAlive: '5 min' }),
    screened: geminiCli({ ...gemini, keepAlive: '5 min', approval: ({ kind }) => kind !== 'execute' }),
    asking: geminiCli({ ...gemini, ...waits }),
    many: acpAgent({ command: process.execPath, args: ['--eval', ASKER], ...waits }),
  };
  const workspace = { sandbox: bubblewrap() };
  const loops = Object.entries(agents).map(([name, client]) => defineLoop({ name, client, model, workspace }));
  const connection = await NativeConnection.connect({ address: lab.address });
  const files = directoryStore(options.scratch.file(taskQueue));
  const sessions = new SessionClient(lab.client, { taskQueue, files, timeoutMs: 60_000 });
  try {
    const worker = await createLoopWorker({ loops, connection, taskQueue, files, workflowBundle: { codePath } });
    return {
      title: 'Harnesses',
      method:
        'Gemini CLI with an instant model, on a default server, against the same agent in the same sandbox under the ACP SDK ' +
        'alone. A step is a response with one command. The waiting sessions have a stub as their agent. Times are medians.',
      head: ['What', 'longloop', 'Direct', 'Difference', 'Target', 'Met'],
      rows: await worker.runUntil(() => measure(lab, sessions, command, provider.url, mark)),
    };
  } finally {
    await Promise.all([connection.close(), provider.close()]);
    await lab.close();
  }
}
