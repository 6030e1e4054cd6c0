import { randomUUID } from 'node:crypto';
import { rankTools } from '../../src/definition/tools/find-tools.js';
import { directoryStore } from '../../src/files/index.js';
import { SessionClient, type Memory } from '../../src/index.js';
import { readPages } from '../harness/contenders.js';
import type { Lab } from '../harness/lab.js';
import { at, median, range } from '../harness/lists.js';
import { realTools, SERVERS } from '../harness/mcp-servers.js';
import { prose } from '../harness/prose.js';
import { figure, milliseconds, target, times, type Row, type Table } from '../harness/table.js';
import { TOOL_QUERIES } from '../harness/tool-queries.js';

const LOOPS = ['ten-tools', 'thousand-tools'] as const;
type LoopName = (typeof LOOPS)[number];
const SEARCHES = 50;
const VALUE_BYTES = 200;

async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

async function deferredRows(lab: Lab, steps: number, rounds: number): Promise<Row[]> {
  const taskQueue = 'toolkit';
  const worker = await lab.worker('longloop', { taskQueue });
  const sessions = lab.sessions(taskQueue);
  const timePerStep = async (loop: LoopName): Promise<number> => {
    const session = sessions.session(randomUUID(), { loop });
    const elapsed = await timed(() => readPages(session, steps));
    // An open session would roll over when idle, in a later round.
    await lab.client.workflow.getHandle(session.id).terminate();
    return elapsed / steps;
  };

  const [{ bytes: tokens }] = await Promise.all([worker.next('request'), timePerStep('thousand-tools')]);
  await timePerStep('ten-tools');
  const timings: Record<LoopName, number[]> = { 'ten-tools': [], 'thousand-tools': [] };
  for (const round of range(rounds)) {
    for (const loop of round % 2 === 0 ? LOOPS : LOOPS.toReversed()) timings[loop].push(await timePerStep(loop));
  }
  const ratio = median(timings['thousand-tools'].map((ms, round) => ms / at(timings['ten-tools'], round)));
  return [
    ['First request with 1,000 deferred tools', `${figure(tokens)} tokens`, ...target('under 2,000', tokens < 2_000)],
    ['A step with ten tools', milliseconds(median(timings['ten-tools']), 1)],
    [
      'A step with 1,000 deferred tools',
      `${milliseconds(median(timings['thousand-tools']), 1)}, ${times(ratio)}`,
      ...target('at most 1.1 ×', ratio <= 1.1),
    ],
  ];
}

async function rankingRows(lab: Lab): Promise<Row[]> {
  const tools = await realTools(lab);
  const absent = TOOL_QUERIES.filter(([tool]) => !tools.has(tool)).map(([tool]) => tool);
  if (absent.length > 0) throw new Error(`The servers have no ${absent.join(', ')}.`);
  const hits = (wording: 1 | 2): string => {
    const places = TOOL_QUERIES.map((query) =>
      rankTools(tools, query[wording]).findIndex(({ name }) => name === query[0]),
    );
    const [found, first] = [places.filter((place) => place >= 0), places.filter((place) => place === 0)];
    return `${found.length} of ${places.length}; first in ${first.length}`;
  };
  return [
    [`The right one of ${tools.size} real tools is in the first five, by keywords`, hits(1)],
    ["The same, by a person's own words", hits(2)],
  ];
}

async function memoryRows(lab: Lab, count: number): Promise<Row[]> {
  const directory = lab.options.scratch.file('memory');
  // Each store object has a cache of its own, as each process has.
  const open = (): Memory => new SessionClient(lab.client, { files: directoryStore(directory) }).memory('bench');
  const valueOf = (number: number): string => prose(`fact ${number}`, VALUE_BYTES);
  const [writer, reader] = [open(), open()];
  const writes: number[] = [];
  for (const number of range(count))
    writes.push(await timed(() => writer.update(`fact-${number}`, () => valueOf(number))));

  const search = async (number: number): Promise<void> => {
    const query = valueOf(number % count)
      .split(/\W+/, 5)
      .join(' ');
    if ((await reader.search(query)).length === 0) throw new Error(`Nothing was found for "${query}".`);
  };
  const cold = await timed(() => search(0));
  const warm: number[] = [];
  for (const number of range(SEARCHES)) {
    await writer.update('latest', () => number);
    warm.push(await timed(() => search(number + 1)));
  }
  const slowest = Math.max(...warm);
  return [
    ['A write of memory', milliseconds(median(writes), 1)],
    [`A process's first search of ${figure(count)} memories`, milliseconds(cold)],
    [
      'A warm search: median and slowest',
      `${milliseconds(median(warm))} and ${milliseconds(slowest)}`,
      ...target('under 200 ms', slowest < 200),
    ],
  ];
}

export async function toolkit(lab: Lab): Promise<Table> {
  const [steps, rounds] = [lab.size(20, 5), lab.size(20, 2)];
  return {
    title: 'Deferred tools and memory',
    method:
      `${rounds} × ${steps} steps of new sessions on one warm worker; the ratio is the median of the rounds' ratios. ` +
      `Tokens are estimated at three bytes each. The real tools are those of ${Object.keys(SERVERS).length} MCP servers, ` +
      `and the queries for them are model-labelled. Memories have ${VALUE_BYTES} bytes, in the directory store. ` +
      `Each of ${SEARCHES} searches has five words, and follows a write by another client.`,
    head: ['Measure', 'Result', 'Target', 'Met'],
    rows: [
      ...(await deferredRows(lab, steps, rounds)),
      ...(await rankingRows(lab)),
      ...(await memoryRows(lab, lab.size(10_000, 50))),
    ],
  };
}
