import { ApplicationFailure, proxyActivities, workflowInfo } from '@temporalio/workflow';
import { runSession } from 'longloop/workflows';
import type * as activities from './activities.js';
import type { triage } from './triage.js';

const { readTicket, assignTicket, sendToDesk } = proxyActivities<typeof activities>({
  startToCloseTimeout: '1 minute',
});

/** The application's own workflow, with a session as one of its steps. */
export async function routeTicket(id: string): Promise<string> {
  const { customer, text } = await readTicket(id);
  const { output, outcome } = await runSession<typeof triage>(
    { loop: 'triage', message: text, context: { customer } },
    { workflowId: `triage-${id}` },
  );
  if (!output) throw ApplicationFailure.nonRetryable(`Triage gave no answer: ${outcome}`);
  return assignTicket(id, output.team);
}

/** A Schedule can only start a workflow, so this one passes its message on. Its id has the time of the run. */
export async function remindDesk(customer: string, text: string): Promise<void> {
  await sendToDesk(customer, text, workflowInfo().workflowId);
}
