import { proxyActivities } from '@temporalio/workflow';

const { print } = proxyActivities({
  startToCloseTimeout: '10 minutes',
  cancellationType: 'WAIT_CANCELLATION_COMPLETED',
});

/** A workflow of the application's own, for a tool to wait for. */
export function printJob(directory, task) {
  return print(directory, task);
}
