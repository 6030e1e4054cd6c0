import { createRequire } from 'node:module';

/** The compiled workflows, found by the package's own name so that code run from source finds them too. */
export const WORKFLOWS_PATH = createRequire(import.meta.url).resolve('longloop/workflows');
