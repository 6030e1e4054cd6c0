import { randomUUID } from 'node:crypto';
import type { Session } from '../../src/index.js';
import { ANSWER, SYSTEM, task, TOOL_DESCRIPTION } from '../workers/reading.js';
import { Lab, type WorkerKind } from './lab.js';
import { range } from './lists.js';

export const NAMES: Record<WorkerKind, string> = { floor: 'floor', longloop: 'longloop', peer: '`@temporalio/ai-sdk`' };
export const KINDS = ['floor', 'longloop', 'peer'] as const;

/** Does a job of so many steps in a new workflow, from the caller's request to the caller's result. */
export type Contender = (workflowId: string, steps: number) => Promise<void>;

function checkAnswer(answer: unknown, whole: unknown): void {
  if (answer !== ANSWER) throw new Error(`The job was not done: ${JSON.stringify(whole)}`);
}

export async function readPages(session: Session, pages: number, first?: number): Promise<void> {
  const reply = await session.ask(task(pages, first));
  checkAnswer(reply.text, reply);
}

export async function startContender(lab: Lab, kind: WorkerKind, section: string): Promise<Contender> {
  const taskQueue = `${section}-${kind}`;
  await lab.worker(kind, { taskQueue });
  const sessions = lab.sessions(taskQueue);
  const { workflow } = lab.client;
  const contenders: Record<WorkerKind, Contender> = {
    floor: (workflowId, steps) => workflow.execute('floor', { taskQueue, workflowId, args: [steps] }),
    longloop: (id, steps) => readPages(sessions.session(id, { loop: 'reader' }), steps),
    peer: async (workflowId, steps) => {
      const input = { system: SYSTEM, description: TOOL_DESCRIPTION, prompt: task(steps) };
      const answer: unknown = await workflow.execute('reader', { taskQueue, workflowId, args: [input] });
      checkAnswer(answer, answer);
    },
  };
  return contenders[kind];
}

export interface Race {
  readonly sessions: number;
  readonly steps: number;
  readonly rounds: number;
}

/** Milliseconds for each round of each contender. */
export type Timings = Record<WorkerKind, number[]>;

async function timeRound(lab: Lab, kind: WorkerKind, contender: Contender, { sessions, steps }: Race): Promise<number> {
  const ids = range(sessions).map(() => randomUUID());
  const start = performance.now();
  await Promise.all(ids.map((id) => contender(id, steps)));
  const elapsed = performance.now() - start;
  // An open session would roll over when idle, in another contender's round.
  if (kind === 'longloop') await Promise.all(ids.map((id) => lab.client.workflow.getHandle(id).terminate()));
  return elapsed;
}

/** The contenders take turns, and each round is opened by another one. */
async function race(lab: Lab, section: string, sizes: Race, warmUp: Race): Promise<Timings> {
  const field = await Promise.all(KINDS.map(async (kind) => [kind, await startContender(lab, kind, section)] as const));
  for (const [kind, contender] of field) await timeRound(lab, kind, contender, warmUp);
  const timings: Timings = { floor: [], longloop: [], peer: [] };
  for (const round of range(sizes.rounds)) {
    const first = round % field.length;
    for (const [kind, contender] of [...field.slice(first), ...field.slice(0, first)]) {
      timings[kind].push(await timeRound(lab, kind, contender, sizes));
    }
  }
  await lab.stopWorkers();
  return timings;
}

/** Races on the lab's tuned server, and then on a default one. */
export async function raceOnBoth(
  lab: Lab,
  section: string,
  sizes: Record<'tuned' | 'default', Race>,
): Promise<Record<'tuned' | 'default', Timings>> {
  const warmUp = { sessions: lab.size(10, 1), steps: lab.size(15, 1), rounds: 1 };
  const tuned = await race(lab, section, sizes.tuned, warmUp);
  const untuned = await Lab.open(lab.options, 'default');
  const timings = { tuned, default: await race(untuned, `${section}-default`, sizes.default, warmUp) };
  await untuned.close();
  return timings;
}
