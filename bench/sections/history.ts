import { mkdir, writeFile } from 'node:fs/promises';
import { TerminatedFailure, WorkflowFailedError } from '@temporalio/client';
import { historyChart } from '../harness/chart.js';
import { NAMES, startContender } from '../harness/contenders.js';
import { shared, type Lab, type WorkerKind } from '../harness/lab.js';
import { at } from '../harness/lists.js';
import { ROOT } from '../harness/scratch.js';
import { executions, growth, type Sample } from '../harness/stored.js';
import { MB, megabytes, target, times, type Row, type Table } from '../harness/table.js';

const IMAGES = new URL('docs/images/', ROOT);

interface Outcome {
  readonly samples: readonly Sample[];
  /** The server's reason for terminating the workflow, if it did. */
  readonly terminated?: string;
}

async function grow(lab: Lab, kind: WorkerKind, steps: number, tool: string): Promise<Outcome> {
  const contender = await startContender(lab, kind, 'history');
  const terminated = await contender(`history-${kind}`, steps).then(
    () => undefined,
    (error: unknown) => {
      if (error instanceof WorkflowFailedError && error.cause instanceof TerminatedFailure) return error.cause.message;
      throw error;
    },
  );
  const samples = await growth(lab.client, await executions(lab.client, `history-${kind}`), tool);
  if (!terminated && samples.length !== steps) throw new Error(`${kind} shows ${samples.length} of ${steps} steps.`);
  return { samples, terminated };
}

export const historySizes = shared(async (lab) => {
  const [early, steps] = [lab.size(100, 5), lab.size(400, 10)];
  const floor = await startContender(lab, 'floor', 'history');
  await floor('history-floor', early);
  const { historySize: floorBytes = NaN } = await lab.client.workflow.getHandle('history-floor').describe();
  const ours = await grow(lab, 'longloop', steps, 'runTool');
  const peer = await grow(lab, 'peer', steps, 'read');
  return { early, steps, floorBytes, ours, peer };
});

export async function history(lab: Lab): Promise<Table> {
  const { early, steps, floorBytes, ours, peer } = await historySizes(lab);
  const chart = historyChart(ours.samples, peer.samples, peer.terminated !== undefined);
  if (!lab.options.quick) {
    await mkdir(IMAGES, { recursive: true });
    await writeFile(new URL('history.svg', IMAGES), chart);
  }

  const earlyBytes = ({ samples }: Outcome): number => at(samples, early - 1).all;
  const cells = (outcome: Outcome): Row => {
    const last = at(outcome.samples, -1);
    const ending = outcome.terminated ? `terminated ("${outcome.terminated}")` : 'answered';
    const largest = Math.max(...outcome.samples.map(({ run }) => run));
    return [
      megabytes(earlyBytes(outcome)),
      times(earlyBytes(outcome) / floorBytes),
      `${ending} after step ${last.steps}`,
      megabytes(largest),
      megabytes(last.all),
    ];
  };
  return {
    title: 'History',
    method: `One job of ${steps} steps, with the sizes that the server recorded after each step.`,
    head: ['Contender', `At ${early} steps`, 'To the floor', 'End', 'Largest run', 'All stored', 'Target', 'Met'],
    rows: [
      [NAMES.floor, megabytes(floorBytes), times(1)],
      [NAMES.longloop, ...cells(ours), ...target('at most 0.9 MB at 100 steps', earlyBytes(ours) <= 0.9 * MB)],
      [NAMES.peer, ...cells(peer)],
    ],
  };
}
