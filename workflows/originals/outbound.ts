import { workflowInfo, type WorkflowInterceptors, type WorkflowOutboundCallsInterceptor } from '@temporalio/workflow';
import { SOURCE } from '../../src/session/log/publication.js';
import { SESSION_WORKFLOW } from '../../src/session/protocol/names.js';
import { noteOriginal } from './originals.js';

/** It comes after the application's interceptors, so it sees each activity's result first. */
export function interceptors(): WorkflowInterceptors {
  const outbound: WorkflowOutboundCallsInterceptor = {
    scheduleActivity(input, next) {
      const result = next(input);
      // Awaiting it would delay the workflow by a turn, which could change the order of its commands on replay.
      result.then(
        (value) => {
          noteOriginal(SOURCE.activity(input.options.activityId ?? ''), value);
        },
        () => undefined,
      );
      return result;
    },
  };
  return workflowInfo().workflowType === SESSION_WORKFLOW ? { outbound: [outbound] } : {};
}
