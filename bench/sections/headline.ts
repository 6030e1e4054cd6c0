import { counted } from '../harness/actions.js';
import { NAMES } from '../harness/contenders.js';
import type { Lab } from '../harness/lab.js';
import { at, median } from '../harness/lists.js';
import { figure, megabytes, milliseconds, type Row, type Table } from '../harness/table.js';
import { countedActions } from './actions.js';
import { historySizes } from './history.js';
import { stepTimes } from './steps.js';

/** The sections whose measurements make the README's table. */
export const SHORT_RUN = ['steps', 'actions', 'history', 'headline'];

export async function headline(lab: Lab): Promise<Table> {
  const { sizes, timings } = await stepTimes(lab);
  const cases = await countedActions(lab);
  const { early, steps, ours, peer } = await historySizes(lab);

  const stepRow = (server: 'tuned' | 'default'): Row => [
    `Time per step over ${sizes[server].steps} steps, on a ${server} server`,
    ...(['longloop', 'peer'] as const).map((kind) => milliseconds(median(timings[server][kind]) / sizes[server].steps)),
  ];
  const actionsOf = (kind: string, variant: string): string =>
    figure(
      counted(
        at(
          cases.filter((one) => one.kind === kind && one.variant === variant),
          0,
        ).actions,
      ),
    );
  return {
    title: 'Headline figures',
    method: "The README's table, from the measurements of this run.",
    head: ['Measure', NAMES.longloop, NAMES.peer],
    rows: [
      [`History after ${early} steps`, ...[ours, peer].map(({ samples }) => megabytes(at(samples, early - 1).all, 1))],
      [
        `A job of ${steps} steps`,
        ...[ours, peer].map(({ samples, terminated }) =>
          terminated ? `Terminated after step ${samples.length}` : 'Answered',
        ),
      ],
      stepRow('tuned'),
      stepRow('default'),
      [
        'Billed actions for a task of 45 s, not streaming',
        actionsOf('longloop', 'not streaming'),
        actionsOf('peer', 'not streaming'),
      ],
      [
        'The same, streaming',
        `${actionsOf('longloop', 'streaming, unwatched')}, or ${actionsOf('longloop', 'streaming, watched')} while watched`,
        actionsOf('peer', 'streaming, unwatched'),
      ],
    ],
  };
}
