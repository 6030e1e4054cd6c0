import { stat } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { DataConverter } from '@temporalio/common';
import { register as registerRequire } from 'tsx/cjs/api';
import { register as registerImport } from 'tsx/esm/api';
import { z } from 'zod';
import { Build, type BuildOptions } from '../definition/build.js';
import { isLoop, type Loop } from '../definition/loop.js';
import { errorText, issuesText } from '../messages/text.js';
import { LongloopError } from '../session/errors.js';
import { badInput } from './exit.js';

export interface LoopFile {
  readonly build: BuildOptions & { readonly loops: readonly [Loop, ...Loop[]] };
  readonly dataConverter?: DataConverter;
}

type Exports = Partial<Record<'default' | 'retained' | 'runtimes' | 'dataConverter' | '__esModule', unknown>>;

const converterExport = z.object({
  dataConverter: z
    .strictObject({
      payloadConverterPath: z.string(),
      failureConverterPath: z.string(),
      payloadCodecs: z.array(z.unknown()),
      externalStorage: z.unknown(),
    })
    .partial()
    .optional(),
});

/** Runs a TypeScript or JavaScript file, and checks its exports as a worker would. */
export async function loadLoopFile(file: string): Promise<LoopFile> {
  const path = resolve(file);
  const found = await stat(path).catch(() => undefined);
  if (!found?.isFile()) throw badInput(`There is no loop file at ${file}. Give the path of a .ts or .js file.`);
  try {
    return await checked(await importFile(path));
  } catch (error) {
    throw new LongloopError('invalid_definition', `Cannot load ${file}${lineIn(path, error)}: ${errorText(error)}`);
  }
}

async function importFile(path: string): Promise<Exports> {
  // tsx would recompile each required ES module as CommonJS, which fails on an import-only package. Node can require it.
  /* eslint-disable @typescript-eslint/no-deprecated -- this is the hook that tsx replaces */
  const { extensions } = createRequire(import.meta.url);
  const loadJavaScript = extensions['.js'];
  registerRequire();
  extensions['.js'] = loadJavaScript;
  /* eslint-enable @typescript-eslint/no-deprecated */
  registerImport();
  const namespace = (await import(pathToFileURL(path).href)) as Exports;
  // In a project without "type": "module" the file is CommonJS, and its exports are the namespace's default.
  const inner = namespace.default as Exports | null | undefined;
  return inner?.__esModule || inner?.default ? inner : namespace;
}

async function checked(exports: Exports): Promise<LoopFile> {
  const [first, ...others] = [exports.default].flat();
  if (!isLoop(first) || !others.every(isLoop)) {
    throw new Error('its default export must be a loop or an array of loops: export default defineLoop({ … })');
  }
  const { retained, runtimes } = exports as Omit<BuildOptions, 'loops'>;
  const build = { loops: [first, ...others] as const, retained, runtimes };
  await new Build(build).close();
  const { error } = converterExport.safeParse({ dataConverter: exports.dataConverter });
  if (error) throw new Error(issuesText(error));
  return { build, dataConverter: exports.dataConverter as DataConverter | undefined };
}

function lineIn(path: string, error: unknown): string {
  const frame = (error as Error | undefined)?.stack
    ?.split('\n')
    .find((line) => /^\s+at /.test(line) && line.includes(path));
  const line = frame && /:(\d+):\d+\)?$/.exec(frame)?.[1];
  return line ? ` (line ${line})` : '';
}
