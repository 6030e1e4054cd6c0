import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { z } from 'zod';
import { directoryStore } from '../../src/files/index.js';
import { defineLoop, defineTool } from '../../src/index.js';
import { scriptedClient } from '../../src/testing/index.js';
import { createLoopWorker } from '../../src/worker/index.js';
import { unconfined } from '../../src/workspace/index.js';
import { actionsOf, counted } from '../harness/actions.js';
import { Lab } from '../harness/lab.js';
import { at, median, range } from '../harness/lists.js';
import { measureSnapshots } from '../harness/snapshots.js';
import { figure, milliseconds, target, times, type Row, type Table } from '../harness/table.js';
import { copyTree, filesIn, realTree } from '../harness/trees.js';

interface StepFigures {
  readonly ms: number;
  readonly actions: number;
}

/** Gives the time and the actions of one step, for a loop without a workspace and for one whose tool reads a file. */
async function measureSteps(lab: Lab, tree: string, bundle: string): Promise<StepFigures[]> {
  const [steps, rounds] = [lab.size(20, 2), lab.size(5, 1)];
  const client = scriptedClient(({ messages }) => {
    const made = (messages.length - 1 - messages.findLastIndex(({ message }) => message.role === 'user')) / 2;
    return made < steps ? { calls: [{ name: 'read' }] } : 'Done.';
  });
  const common = { client, model: { provider: 'bench', name: 'instant' }, compaction: false } as const;
  const tool = { name: 'read', description: 'Reads.', input: z.object({}), idempotent: true };
  const reading = defineTool({
    ...tool,
    workspace: 'read',
    run: async (_, { workspace }) => (await workspace.read('src/index.ts')).toString('utf8', 0, 1_000),
  });
  const setup = ({ dir }: { dir: string }): Promise<void> => copyTree(tree, dir);
  const loops = [
    defineLoop({ ...common, name: 'plain', tools: [defineTool({ ...tool, run: () => 'x'.repeat(1_000) })] }),
    defineLoop({ ...common, name: 'files', tools: [reading], workspace: { sandbox: unconfined(), setup } }),
  ];

  const taskQueue = randomUUID();
  const connection = await NativeConnection.connect({ address: lab.address });
  const files = directoryStore(lab.options.scratch.file(taskQueue));
  const worker = await createLoopWorker({ loops, connection, taskQueue, files, workflowBundle: { codePath: bundle } });
  const measure = async (): Promise<StepFigures[]> => {
    const sessions = loops.map(({ name }) => lab.sessions(taskQueue).session(randomUUID(), { loop: name }));
    const timings = sessions.map((): number[] => []);
    const actions: number[] = [];
    for (const session of sessions) await session.ask('Warm up.');
    for (const session of sessions) actions.push(counted(await actionsOf(lab, () => session.ask('Count.'))) / steps);
    for (const index of range(rounds * sessions.length).map((turn) => turn % sessions.length)) {
      const start = performance.now();
      await at(sessions, index).ask('Read.');
      at(timings, index).push((performance.now() - start) / steps);
    }
    for (const session of sessions) await session.close();
    return timings.map((all, index) => ({ ms: median(all), actions: at(actions, index) }));
  };
  return worker.runUntil(measure).finally(() => connection.close());
}

async function rowsFor(lab: Lab, size: number, bundle: string): Promise<Row[]> {
  const folder = lab.options.scratch.file(`w${size}`);
  const tree = await realTree(`${folder}/tree`, size);
  const files = figure(filesIn(tree));
  const commits = lab.size(1_000, 20);
  const { commitMs, gitMs, bytes, puts, restores } = await measureSnapshots(tree, folder, commits, lab.size(3, 1));
  const steps = await measureSteps(lab, tree, bundle);
  const [plain, reading] = [at(steps, 0), at(steps, 1)];
  rmSync(folder, { recursive: true });

  const compared = (what: string, ms: number, baseline: string, baselineMs: number, most: number): Row => [
    files,
    what,
    milliseconds(ms),
    `${baseline}: ${milliseconds(baselineMs)}`,
    times(ms / baselineMs),
    ...target(`at most ${times(most)}`, ms <= most * baselineMs),
  ];
  const added = reading.actions - plain.actions;
  return [
    compared('Committing a one-line edit', commitMs, 'git', gitMs, 1.5),
    [
      files,
      'Stored for one',
      `${figure(bytes / 1_000, 1)} KB in ${figure(puts, 2)} puts`,
      '',
      '',
      ...target('under 20 KB', bytes < 20_000),
    ],
    ...restores.map(({ ms, tarMs }, index) =>
      compared(`Restoring after ${index === 0 ? '1 commit' : `${figure(commits)} commits`}`, ms, 'tar', tarMs, 2),
    ),
    compared('A step with a reading tool', reading.ms, 'no workspace', plain.ms, 1.2),
    [files, 'Actions added to a step', figure(added, 2), '', '', ...target('at most 1', added <= 1)],
  ];
}

export async function workspaces({ options }: Lab): Promise<Table> {
  if (!Runtime._instance) Runtime.install({ logger: new DefaultLogger('ERROR') });
  const bundle = await options.scratch.bundle('workspaces');
  const lab = await Lab.open(options, 'default');
  const rows: Row[] = [];
  try {
    for (const size of lab.size([3_000, 30_000], [1_000])) rows.push(...(await rowsFor(lab, size, bundle)));
  } finally {
    await lab.close();
  }
  return {
    title: 'Workspaces',
    method:
      "This project's source with a part of its node_modules, and a directory store on the same disk. Git does `add -A` and " +
      '`write-tree` with a separate `GIT_DIR`, and tar extracts a `tar.gz`. Steps run on a default server. Times are medians.',
    head: ['Files', 'What', 'longloop', 'Baseline', 'Ratio', 'Target', 'Met'],
    rows,
  };
}
