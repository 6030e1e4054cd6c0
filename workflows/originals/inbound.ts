import { workflowInfo, type WorkflowInboundCallsInterceptor, type WorkflowInterceptors } from '@temporalio/workflow';
import { SOURCE } from '../../src/session/log/publication.js';
import { SESSION_WORKFLOW } from '../../src/session/protocol/names.js';
import { noteOriginal } from './originals.js';

/** It comes before the application's interceptors, so it sees each input first. */
export function interceptors(): WorkflowInterceptors {
  const signals = new Map<string, number>();
  const inbound: WorkflowInboundCallsInterceptor = {
    execute(input, next) {
      noteOriginal(SOURCE.start, input.args[0]);
      return next(input);
    },
    handleUpdate(input, next) {
      noteOriginal(SOURCE.update(input.updateId), input.args[0]);
      return next(input);
    },
    handleSignal(input, next) {
      const count = (signals.get(input.signalName) ?? 0) + 1;
      signals.set(input.signalName, count);
      noteOriginal(SOURCE.signal(input.signalName, count), input.args[0]);
      return next(input);
    },
  };
  return workflowInfo().workflowType === SESSION_WORKFLOW ? { inbound: [inbound] } : {};
}
