import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';

const IMPORT = /^(?:import|export)\s[^;]*?from '(\.[^']*)\.js';/gm;

function importGraph(folders: string[]): Map<string, string[]> {
  const files = folders.flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((file) => join(folder, file)),
  );
  const importsOf = (file: string) =>
    Array.from(readFileSync(file, 'utf8').matchAll(IMPORT), ([, path]) => join(dirname(file), `${path}.ts`));
  return new Map(files.filter((file) => file.endsWith('.ts')).map((file) => [file, importsOf(file)]));
}

function cycles(graph: Map<string, string[]>): string[] {
  const seen = new Set<string>();
  const visit = (file: string, path: string[]): string[] => {
    if (path.includes(file)) return [[...path.slice(path.indexOf(file)), file].join(' > ')];
    if (seen.has(file)) return [];
    seen.add(file);
    return (graph.get(file) ?? []).flatMap((next) => visit(next, [...path, file]));
  };
  return [...graph.keys()].flatMap((file) => visit(file, []));
}

// ESLint's rule against cycles skips `import type`.
test('no file imports itself through others, not even for a type', () => {
  const graph = importGraph(['src', 'workflows', 'activities']);
  expect(cycles(graph)).toEqual([]);

  graph.get('src/definition/mark.ts')!.push('src/definition/loop/loop.ts');
  expect(cycles(graph)).not.toEqual([]);
});
