import type { WithStartWorkflowOperation, Workflow } from '@temporalio/client';

type Operation = WithStartWorkflowOperation<Workflow>;

/**
 * Makes the start of an update-with-start, for a client from any copy of the SDK. A bundler or a second install can give the
 * caller's client another copy than ours.
 *
 * The SDK's own class would not do, since a client reaches into it by symbols that are private to its copy. It would start
 * the workflow, and then throw. It reads one symbol, to see that the operation is unused, and sets that. After that it reads
 * only the callbacks that give the workflow's handle, which we do not need.
 */
export function startOperation(workflowTypeOrFunc: string, options: Operation['options']): Operation {
  const fields: Partial<Operation> = { workflowTypeOrFunc, options };
  return new Proxy(fields as Operation, {
    get(target, key): unknown {
      const isUsed = Object.getOwnPropertySymbols(target).length > 0;
      return typeof key === 'symbol' && isUsed && !(key in target) ? () => undefined : Reflect.get(target, key);
    },
  });
}
