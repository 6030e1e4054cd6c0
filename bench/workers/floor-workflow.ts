import { proxyActivities } from '@temporalio/workflow';

const { nothing } = proxyActivities<{ nothing: () => Promise<void> }>({ startToCloseTimeout: '1 minute' });

/** The least that a durable step can cost: one activity for the model, and one for the tool. */
export async function floor(steps: number): Promise<void> {
  for (let step = 0; step < steps; step++) {
    await nothing();
    await nothing();
  }
}
