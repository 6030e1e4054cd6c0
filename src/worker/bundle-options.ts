import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import type { BundleOptions } from '@temporalio/worker';

/** The compiled workflows, found by the package's own name so that code run from source finds them too. */
export const WORKFLOWS_PATH = createRequire(import.meta.url).resolve('longloop/workflows');

type Sharing = Pick<BundleOptions, 'preloadModules' | 'webpackConfigHook'>;

/**
 * Bundler options that load our modules once for all workflows. Temporal otherwise loads them afresh for each, which costs
 * over 1 MB a session, mostly for zod's schemas. This is safe because no module of ours holds state.
 *
 * Temporal freezes all that a shared module exports, and a frozen schema cannot parse. So webpack first joins the modules
 * into one that exports only the workflows. It cannot if other code imports zod too, so we share nothing when the
 * application gives any `customisations` of the bundle, such as a converter's path or an interceptor module.
 */
export function sharedModules(...customisations: unknown[]): Sharing | undefined {
  if (customisations.flat().some((given) => given !== undefined)) return undefined;
  return {
    preloadModules: [WORKFLOWS_PATH],
    webpackConfigHook: (config) => ({ ...config, optimization: { ...config.optimization, concatenateModules: true } }),
  };
}

/** Puts ours around an application's workflow interceptor modules. `workflows/originals/originals.ts` says why. */
export function interceptorModules(
  modules: readonly string[] = [],
  plugins: readonly unknown[] = [],
): string[] | undefined {
  const own = (name: string): string => join(dirname(WORKFLOWS_PATH), 'originals', name);
  return modules.length + plugins.length > 0 ? [own('inbound.js'), ...modules, own('outbound.js')] : undefined;
}
