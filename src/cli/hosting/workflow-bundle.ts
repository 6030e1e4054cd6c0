import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { DataConverter } from '@temporalio/common';

import { DEFAULT_DIRECTORY } from '../../server/directory.js';
import { WORKFLOWS_PATH } from '../../worker/bundle-options.js';
import { bundleLoopWorkflows } from '../../worker/workflow-bundle.js';

const require = createRequire(import.meta.url);

const PREFIX = 'workflows-';
/** The folders of our code that the sandbox may import, relative to the workflows' folder. */
const OWN_CODE = ['.', '../src/session', '../src/messages'];
/** A bundle works only with exactly the SDK that made it. */
const PACKAGES = ['longloop', '@temporalio/worker', '@temporalio/workflow', 'zod'];

/** Returns the name under which the bundle is kept. It changes with any code that goes into the bundle. */
export async function bundleFileName(): Promise<string> {
  const files = PACKAGES.map((name) => require.resolve(`${name}/package.json`));
  for (const folder of OWN_CODE.map((part) => join(dirname(WORKFLOWS_PATH), part))) {
    const names = (await readdir(folder, { recursive: true })).filter((name) => name.endsWith('.js'));
    files.push(...names.sort().map((name) => join(folder, name)));
  }
  const hash = createHash('sha256');
  for (const content of await Promise.all(files.map((file) => readFile(file)))) hash.update(content);
  return `${PREFIX}${hash.digest('hex').slice(0, 32)}.js`;
}

/** The file appears by a rename, so that no other command reads half of it. */
async function save(name: string, code: string): Promise<void> {
  const stale = (await readdir(DEFAULT_DIRECTORY)).filter((other) => other.startsWith(PREFIX) && other !== name);
  await Promise.all(stale.map((other) => rm(join(DEFAULT_DIRECTORY, other), { force: true })));
  const draft = join(DEFAULT_DIRECTORY, `${name}.${process.pid}`);
  await writeFile(draft, code);
  await rename(draft, join(DEFAULT_DIRECTORY, name));
}

/** Bundling takes seconds, so the bundle is kept where a `.longloop` folder exists, unless it holds the user's code. */
export async function workflowBundle({ payloadConverterPath, failureConverterPath }: DataConverter = {}): Promise<{
  code: string;
}> {
  const bundle = (): Promise<{ code: string }> => bundleLoopWorkflows({ payloadConverterPath, failureConverterPath });
  if (payloadConverterPath || failureConverterPath || !existsSync(DEFAULT_DIRECTORY)) return bundle();

  const name = await bundleFileName();
  const saved = await readFile(join(DEFAULT_DIRECTORY, name), 'utf8').catch(() => undefined);
  if (saved) return { code: saved };
  const { code } = await bundle();
  // A folder that cannot be written to costs only time.
  await save(name, code).catch(() => undefined);
  return { code };
}
