import { getClient } from '@temporalio/activity';
import { SessionClient } from 'longloop';

// The application's own activities. The first two stand in for its ticket system.

export function readTicket(id: string): Promise<{ customer: string; text: string }> {
  return Promise.resolve({ customer: 'c_17', text: `Ticket ${id}: I was charged twice.` });
}

export function assignTicket(id: string, team: string): Promise<string> {
  return Promise.resolve(`Ticket ${id} went to ${team}.`);
}

/** Sends a message to a customer's session, which it starts if need be. A retry has the same id, so it adds nothing. */
export async function sendToDesk(customer: string, text: string, id: string): Promise<void> {
  const session = new SessionClient(getClient()).session(`desk-${customer}`, { loop: 'triage', context: { customer } });
  await session.send(text, { id });
}
