import { KINDS, NAMES, raceOnBoth } from '../harness/contenders.js';
import type { Lab, WorkerKind } from '../harness/lab.js';
import { median } from '../harness/lists.js';
import { figure, target, times, type Table } from '../harness/table.js';

export async function throughput(lab: Lab): Promise<Table> {
  const sessions = lab.size(50, 3);
  const sizes = {
    tuned: { sessions, steps: lab.size(20, 2), rounds: lab.size(3, 1) },
    default: { sessions, steps: lab.size(10, 2), rounds: 1 },
  };
  const timings = await raceOnBoth(lab, 'throughput', sizes);

  const rows = (['tuned', 'default'] as const).flatMap((server) => {
    const { steps, rounds } = sizes[server];
    const rate = (kind: WorkerKind): number => (sessions * steps * 1_000) / median(timings[server][kind]);
    const isAhead = rate('longloop') > rate('peer');
    const goal =
      server === 'tuned'
        ? target('at least 0.88 ×, and ahead of the peer', isAhead && rate('longloop') >= 0.88 * rate('floor'))
        : target('ahead of the peer', isAhead);
    return KINDS.map((kind) => [
      `${server}, ${rounds} × ${steps} steps a session`,
      NAMES[kind],
      figure(rate(kind), 1),
      times(rate(kind) / rate('floor')),
      ...(kind === 'longloop' ? goal : []),
    ]);
  });
  return {
    title: 'Steps a second',
    method: `${sessions} new sessions at once on one worker, until the last has its reply. The median of the rounds.`,
    head: ['Server', 'Contender', 'Steps a second', 'To the floor', 'Target', 'Met'],
    rows,
  };
}
