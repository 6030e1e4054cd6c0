import { at, range } from './lists.js';
import type { Sample } from './stored.js';
import { figure, MB, megabytes } from './table.js';

const [WIDTH, HEIGHT] = [760, 380];
const PLOT = { left: 60, right: 570, top: 70, bottom: 330 };
/** Mid-tones, each with a contrast of about 4 to 1 on white and on near-black. */
const COLOURS = { ink: '#757e88', peer: '#d9532c', all: '#2f7de1', run: '#1f9150' };

function ticks(largest: number): number[] {
  const magnitude = 10 ** Math.floor(Math.log10(largest / 6));
  const step = magnitude * ([1, 2, 5].find((factor) => factor * magnitude * 6 >= largest) ?? 10);
  return range(Math.floor(largest / step) + 1).map((index) => index * step);
}

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;
}

/** History size against steps, as an SVG with no background. */
export function historyChart(ours: readonly Sample[], peer: readonly Sample[], terminated: boolean): string {
  const [ourEnd, peerEnd] = [at(ours, -1), at(peer, -1)];
  const tallest = Math.max(ourEnd.all, peerEnd.all);
  const x = (steps: number): number => +(PLOT.left + (steps / ourEnd.steps) * (PLOT.right - PLOT.left)).toFixed(1);
  const y = (bytes: number): number => +(PLOT.bottom - (bytes / tallest) * (PLOT.bottom - PLOT.top)).toFixed(1);

  const line = (samples: readonly Sample[], size: 'run' | 'all', colour: string): string => {
    const points = samples.map((sample) => `${x(sample.steps)},${y(sample[size])}`).join(' ');
    return `<polyline points="${points}" fill="none" stroke="${colour}" stroke-width="2.5" stroke-linejoin="round"/>`;
  };
  const label = (left: number, top: number, colour: string, name: string, detail: string): string =>
    text(left + 12, top, name, `fill="${colour}" font-weight="bold"`) + text(left + 12, top + 17, detail);

  const largestRun = Math.max(...ours.map(({ run }) => run));
  const runLabelTop = y(ourEnd.run) - 12;
  const fate = `${terminated ? 'terminated by the server after' : 'at'} step ${peerEnd.steps}`;
  const title = 'History size against steps, with 4 KB tool results';
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="${COLOURS.ink}">`,
    `<title>${title}</title>`,
    text(PLOT.left, 24, title, 'font-size="15" font-weight="bold"'),
    ...ticks(tallest).flatMap((bytes) => [
      `<path d="M${PLOT.left} ${y(bytes)}H${PLOT.right}" stroke="${COLOURS.ink}" stroke-opacity="0.3"/>`,
      text(PLOT.left - 8, y(bytes) + 4, `${bytes / MB} MB`, 'text-anchor="end"'),
    ]),
    ...ticks(ourEnd.steps).map((steps) => text(x(steps), PLOT.bottom + 20, figure(steps), 'text-anchor="middle"')),
    text((PLOT.left + PLOT.right) / 2, PLOT.bottom + 40, 'steps', 'text-anchor="middle"'),
    line(peer, 'all', COLOURS.peer),
    line(ours, 'all', COLOURS.all),
    line(ours, 'run', COLOURS.run),
    `<circle cx="${x(peerEnd.steps)}" cy="${y(peerEnd.all)}" r="4.5" fill="${COLOURS.peer}"/>`,
    label(x(peerEnd.steps), y(peerEnd.all) - 14, COLOURS.peer, '@temporalio/ai-sdk', fate),
    label(
      PLOT.right,
      Math.min(y(ourEnd.all) - 4, runLabelTop - 38),
      COLOURS.all,
      'longloop, all stored',
      `${megabytes(ourEnd.all, 1)} in runs and segments`,
    ),
    label(PLOT.right, runLabelTop, COLOURS.run, 'longloop, current run', `at most ${megabytes(largestRun, 1)}`),
    '</svg>\n',
  ].join('\n');
}
