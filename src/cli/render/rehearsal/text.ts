import {
  isChanged,
  type Rehearsal,
  type RehearsedTurn,
  type TurnContent,
} from '../../../operations/rehearsal/report.js';
import { abridge } from '../../../messages/text.js';
import { oneLine, visible } from '../safe-text.js';
import { callTexts, headline, kindRows, noteTexts, stoppedText, usageRows, verdictText } from './summary.js';

const SHOWN_CASES = 10;
const SHOWN_ANSWERS = 3;
const LINE_BYTES = 400;

/** Each piece of a model's or a user's text takes one labelled line, so that none can pose as part of the report. */
function row(label: string, text: string): string {
  return `  ${label.padEnd(9)} ${visible(abridge(text, LINE_BYTES))}`;
}

function saidRows(label: string, said: TurnContent & { readonly problem?: string }): string[] {
  const pieces = [
    said.text,
    ...callTexts(said).map((call) => `calls ${call}`),
    said.problem && `problem: ${said.problem}`,
  ];
  const shown = pieces.filter((piece): piece is string => !!piece);
  return (shown.length > 0 ? shown : ['(nothing)']).map((piece, index) => row(index === 0 ? label : '', piece));
}

function turnLines({ session, offset, prompt, recorded, candidate, control }: RehearsedTurn): string[] {
  return [
    '',
    `${visible(session)} at offset ${offset}: ${verdictText(candidate)}`,
    row('after', prompt.replace('\n', ' ')),
    ...saidRows('recorded', recorded),
    ...saidRows('new', candidate),
    ...(control?.kind === 'same_calls'
      ? [row('control', 'the same calls as recorded')]
      : control
        ? saidRows('control', control)
        : []),
  ];
}

function section(title: string, turns: readonly RehearsedTurn[], most: number): string[] {
  if (turns.length === 0) return [];
  const more = turns.length > most ? ['', `And ${turns.length - most} more, which --html and --json show.`] : [];
  return ['', title, ...turns.slice(0, most).flatMap(turnLines), ...more];
}

export function reportLines(report: Rehearsal): string[] {
  const kinds = kindRows(report);
  const width = Math.max(0, ...kinds.map(([kind]) => kind.length));
  const table = [['', 'new', 'control'] as const, ...kinds].map(
    ([kind, candidate, control]) => `  ${kind.padEnd(width)} ${candidate.padStart(5)} ${control.padStart(8)}`,
  );
  const worst = report.turns.filter(({ candidate: { kind } }) => isChanged(kind) || kind === 'failed');
  const answers = report.turns.filter(
    ({ candidate, recorded }) => candidate.kind === 'answer' && candidate.text !== recorded.text,
  );
  const notes = noteTexts(report).map(oneLine);
  return [
    headline(report),
    ...[stoppedText(report) ?? []].flat(),
    ...(kinds.length > 0
      ? ['', ...usageRows(report).map(([name, usage]) => `  ${name.padEnd(13)} ${usage}`), '', ...table]
      : []),
    ...section('The worst cases:', worst, SHOWN_CASES),
    ...section('Answers that read differently:', answers, SHOWN_ANSWERS),
    ...(notes.length > 0 ? ['', ...notes] : []),
  ];
}
