// The application's own activities. These two stand in for its ticket system.

export function readTicket(id: string): Promise<{ customer: string; text: string }> {
  return Promise.resolve({ customer: 'c_17', text: `Ticket ${id}: I was charged twice.` });
}

export function assignTicket(id: string, team: string): Promise<string> {
  return Promise.resolve(`Ticket ${id} went to ${team}.`);
}
