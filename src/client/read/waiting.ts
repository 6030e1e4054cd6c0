import { WorkflowFailedError } from '@temporalio/client';
import { DriftError, LongloopError } from '../../session/errors.js';
import { NOTHING_TO_COMPACT } from '../../session/protocol/outcomes.js';
import { explainSilence, isUnanswered } from '../../store/server-calls.js';
import { handleOf, type Address } from '../transport/address.js';
import type { WatchEvent } from './watch.js';

// The waits that follow a command whose work goes on after the session has accepted it.

/** Reads a watch until a compaction has ended, and rejects if it failed. False means that the watch ended first. */
export async function untilCompacted(events: AsyncIterable<WatchEvent>): Promise<boolean> {
  for await (const event of events) {
    const entry = event.type === 'entry' ? event.entry : undefined;
    if (entry?.type === 'compaction') return true;
    if (entry?.type === 'blocked') throw new DriftError(entry.drift);
    if (entry?.type !== 'compaction_failed') continue;
    if (entry.error.code === NOTHING_TO_COMPACT) return true;
    throw new LongloopError('compaction_failed', `Nothing was compacted, and nothing is lost. ${entry.error.message}`);
  }
  return false;
}

/** Waits until the session's workflow has ended, in whatever way. */
export async function untilEnded(address: Address): Promise<void> {
  try {
    await handleOf(address).result();
  } catch (error) {
    if (error instanceof WorkflowFailedError) return;
    throw isUnanswered(error) ? await explainSilence(address.endpoint, error) : error;
  }
}
