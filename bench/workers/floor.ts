import { Worker } from '@temporalio/worker';
import { serve } from '../harness/serve.js';
import { connect } from './connect.js';

await serve(async (settings) =>
  Worker.create({
    ...(await connect(settings, 'ERROR')),
    activities: { nothing: () => Promise.resolve() },
    // As createLoopWorker has them. Eager dispatch of activities is the SDK's default.
    stickyQueueScheduleToStartTimeout: '1 second',
    maxCachedWorkflows: 200,
    maxConcurrentWorkflowTaskExecutions: 8,
    maxConcurrentActivityTaskPolls: 4,
  }),
);
