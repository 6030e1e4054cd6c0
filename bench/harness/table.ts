export type Row = readonly string[];

export interface Table {
  readonly title: string;
  readonly method: string;
  readonly head: Row;
  readonly rows: readonly Row[];
}

export function markdown({ title, method, head, rows }: Table): string {
  const line = (cells: Row): string => `| ${head.map((_, column) => cells[column] ?? '').join(' | ')} |`;
  return [`## ${title}`, '', method, '', ...[head, head.map(() => '---'), ...rows].map(line), ''].join('\n');
}

/** The two cells under the headings "Target" and "Met". */
export function target(text: string, met: boolean): Row {
  return [text, met ? 'yes' : '**no**'];
}

export function figure(value: number, digits = 0): string {
  return value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export const MB = 1_000_000;

export const megabytes = (bytes: number, digits = 2): string => `${figure(bytes / MB, digits)} MB`;
export const milliseconds = (ms: number, digits = 0): string => `${figure(ms, digits)} ms`;
export const seconds = (ms: number): string => `${figure(ms / 1_000, 2)} s`;
export const times = (ratio: number): string => `${figure(ratio, 2)} ×`;
