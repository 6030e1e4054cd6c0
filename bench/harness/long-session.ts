import { toolCall, toolResult, type Message, type Session } from '../../src/index.js';
import { pageText } from '../workers/reading.js';
import { readPages } from './contenders.js';
import type { Lab } from './lab.js';
import { range } from './lists.js';

// A session of 10,000 steps in seconds: all but the last steps are imported.

/** A run rolls over after about 100 steps, so this many leave the longest history that a reader can meet. */
export const LAST_STEPS = 100;

function* pastSteps(steps: number): Generator<Message> {
  for (const page of range(steps)) {
    yield {
      role: 'assistant',
      turn: { text: '', calls: [toolCall('call', 'read', JSON.stringify({ page, last: page }))] },
    };
    yield toolResult('call', pageText(page % 100));
  }
}

/** Starts the session, and gives the number of steps that it will have after `readLastPages`. */
export async function importPast(lab: Lab, session: Session, firstMessage: string): Promise<number> {
  const steps = lab.size(10_000, 10);
  await session.start({
    messages: [{ role: 'user', text: firstMessage }, ...pastSteps(steps - lab.size(LAST_STEPS, 3))],
  });
  return steps;
}

export function readLastPages(lab: Lab, session: Session): Promise<void> {
  return readPages(session, lab.size(LAST_STEPS, 3));
}
