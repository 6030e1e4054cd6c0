import { oneLine } from './safe-text.js';
import { print } from './terminal.js';

export type Column<Item> = readonly [title: string, cell: (item: Item) => string];

/** Prints aligned columns with a header on a terminal, and tab-separated rows elsewhere. */
export function printTable<Item>(columns: readonly Column<Item>[], items: readonly Item[]): void {
  const rows = items.map((item) => columns.map(([, cell]) => oneLine(cell(item))));
  if (!process.stdout.isTTY) {
    for (const row of rows) print(row.join('\t'));
    return;
  }
  const header = columns.map(([title]) => title);
  const widths = header.map((title, at) =>
    rows.reduce((most, row) => Math.max(most, row[at]?.length ?? 0), title.length),
  );
  for (const row of [header, ...rows]) {
    const line = row.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join('  ');
    print(line.trimEnd(), row === header ? 'dim' : undefined);
  }
}
