import { KINDS, NAMES, raceOnBoth } from '../harness/contenders.js';
import { shared, type Lab, type WorkerKind } from '../harness/lab.js';
import { median } from '../harness/lists.js';
import { figure, milliseconds, target, times, type Table } from '../harness/table.js';

export const stepTimes = shared(async (lab) => {
  const sizes = {
    tuned: { sessions: 1, steps: lab.size(100, 5), rounds: lab.size(5, 2) },
    default: { sessions: 1, steps: lab.size(20, 2), rounds: lab.size(3, 1) },
  };
  return { sizes, timings: await raceOnBoth(lab, 'steps', sizes) };
});

export async function steps(lab: Lab): Promise<Table> {
  const { sizes, timings } = await stepTimes(lab);
  const rows = (['tuned', 'default'] as const).flatMap((server) => {
    const { steps, rounds } = sizes[server];
    const all = (kind: WorkerKind): number[] => timings[server][kind].map((ms) => ms / steps);
    const typical = (kind: WorkerKind): number => median(all(kind));
    const most = server === 'tuned' ? 1.12 : 1.06;
    return KINDS.map((kind) => [
      `${server}, ${rounds} × ${steps} steps`,
      NAMES[kind],
      milliseconds(typical(kind), 1),
      `${figure(Math.min(...all(kind)), 1)} to ${figure(Math.max(...all(kind)), 1)}`,
      times(typical(kind) / typical('floor')),
      ...(kind === 'longloop' ? target(`at most ${times(most)}`, typical(kind) <= most * typical('floor')) : []),
    ]);
  });
  return {
    title: 'Time per step',
    method: "One new session, from the caller's request to its reply, divided by its steps. Contenders take turns.",
    head: ['Server', 'Contender', 'Median', 'Range', 'To the floor', 'Target', 'Met'],
    rows,
  };
}
