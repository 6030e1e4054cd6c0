import { realpath, stat } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { DataConverter } from '@temporalio/common';
import { findUp } from 'find-up-simple';
import { register as registerRequire } from 'tsx/cjs/api';
import { register as registerImport } from 'tsx/esm/api';
import { z } from 'zod';
import { Build, type BuildOptions } from '../../definition/loop/build.js';
import { isLoop, type Loop } from '../../definition/loop/loop.js';
import { errorText, issuesText } from '../../messages/text.js';
import { LongloopError, parseInput } from '../../session/errors.js';
import { badInput } from '../exit.js';
import type { FileStore } from '../../files/store.js';
import { fileStoreShape } from '../../files/temporal.js';

export interface LoopFile {
  readonly build: BuildOptions & { readonly loops: readonly [Loop, ...Loop[]] };
  readonly dataConverter?: DataConverter;
  readonly files?: FileStore;
}

type Exports = Partial<Record<'default' | 'retained' | 'runtimes' | 'dataConverter' | 'files' | '__esModule', unknown>>;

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

/**
 * Runs a TypeScript or JavaScript file, and checks its exports as a worker would. `onSource` is told the path of each
 * file that went into it, also if loading fails.
 */
export async function loadLoopFile(
  file: string,
  onSource: (path: string) => void = () => undefined,
): Promise<LoopFile> {
  const found = await stat(file).catch(() => undefined);
  if (!found?.isFile()) throw badInput(`There is no loop file at ${file}. Give the path of a .ts or .js file.`);
  const path = await realpath(file);
  try {
    return await checked(await importFile(path, onSource));
  } catch (error) {
    throw new LongloopError('invalid_definition', `Cannot load ${file}${lineIn(path, error)}: ${errorText(error)}`);
  }
}

async function importFile(path: string, onSource: (path: string) => void): Promise<Exports> {
  const tsconfig = process.env.TSX_TSCONFIG_PATH || (await findUp('tsconfig.json', { cwd: dirname(path) }));
  if (tsconfig) onSource(tsconfig);
  compileRequiredFiles(tsconfig, onSource);
  registerImport({
    tsconfig,
    onImport(url) {
      if (url.startsWith('file:')) onSource(fileURLToPath(url));
    },
  });
  const namespace = (await import(pathToFileURL(path).href)) as Exports;
  // In a project without "type": "module" the file is CommonJS, and its exports are the namespace's default.
  const inner = namespace.default as Exports | null | undefined;
  return inner?.__esModule || inner?.default ? inner : namespace;
}

/** Lets `require` load TypeScript, which a project without "type": "module" needs. */
function compileRequiredFiles(tsconfig: string | undefined, onSource: (path: string) => void): void {
  /* eslint-disable @typescript-eslint/no-deprecated -- these are the hooks that tsx replaces */
  const { extensions } = createRequire(import.meta.url);
  const loadJavaScript = extensions['.js'];
  // This half of tsx takes its tsconfig only from the environment. Programs that tools start must not inherit ours.
  const inherited = process.env.TSX_TSCONFIG_PATH;
  if (tsconfig) process.env.TSX_TSCONFIG_PATH = tsconfig;
  registerRequire();
  if (!inherited) delete process.env.TSX_TSCONFIG_PATH;
  // tsx would recompile each required ES module as CommonJS, which fails on an import-only package. Node can require it.
  extensions['.js'] = loadJavaScript;

  for (const extension of Object.getOwnPropertyNames(extensions)) {
    const load = extensions[extension];
    extensions[extension] = (module, path): unknown => {
      onSource(path);
      return load?.(module, path);
    };
  }
  /* eslint-enable @typescript-eslint/no-deprecated */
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
  // A loop file may have an export of its own by this name, such as a list or a tool, so only a store's shape is taken.
  const isMeantAsStore = typeof exports.files === 'object' && exports.files !== null && 'put' in exports.files;
  const files = isMeantAsStore ? parseInput('export `files`', fileStoreShape, exports.files) : undefined;
  return { build, dataConverter: exports.dataConverter as DataConverter | undefined, files };
}

function lineIn(path: string, error: unknown): string {
  const frame = (error as Error | undefined)?.stack
    ?.split('\n')
    .find((line) => /^\s+at /.test(line) && line.includes(path));
  const line = frame && /:(\d+):\d+\)?$/.exec(frame)?.[1];
  return line ? ` (line ${line})` : '';
}
