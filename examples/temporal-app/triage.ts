import { defineLoop } from 'longloop';
import { scriptedClient } from 'longloop/testing';
import { z } from 'zod';

// The model is scripted, so that the example needs no key. For a real one, use `anthropic()` and its model's name.
const client = scriptedClient(({ messages }) => {
  const urgent = JSON.stringify(messages).includes('charged twice');
  return JSON.stringify({ team: urgent ? 'billing' : 'support', urgent });
});

export const triage = defineLoop({
  name: 'triage',
  client,
  model: { provider: 'scripted', name: 'triage' },
  system: 'You decide which team gets a ticket.',
  context: z.object({ customer: z.string() }),
  briefing: ({ context }) => `The customer is ${context.customer}.`,
  output: z.object({ team: z.enum(['billing', 'support']), urgent: z.boolean() }),
});
