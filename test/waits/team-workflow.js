import { proxyActivities } from '@temporalio/workflow';

export function chargeOnce(taskQueue) {
  return proxyActivities({ taskQueue, startToCloseTimeout: 300, retry: { maximumAttempts: 1 } }).chargeTwice();
}
