import { bundleWorkflowCode, DefaultLogger, type BundleOptions, type WorkflowBundle } from '@temporalio/worker';
import { interceptorModules, sharedModules, WORKFLOWS_PATH } from './bundle-options.js';

/** Bundles longloop's workflows ahead of time, for a worker's `workflowBundle`. The bundle holds none of your loops. */
export function bundleLoopWorkflows({
  logger = new DefaultLogger('ERROR'),
  ...own
}: Omit<BundleOptions, 'workflowsPath'> = {}): Promise<WorkflowBundle> {
  const shared = sharedModules(...(Object.values(own) as unknown[]));
  const workflowInterceptorModules = interceptorModules(own.workflowInterceptorModules, own.plugins);
  return bundleWorkflowCode({ ...own, ...shared, workflowInterceptorModules, logger, workflowsPath: WORKFLOWS_PATH });
}
