import { sleep } from '@temporalio/workflow';
import { parseInput } from '../src/session/errors.js';
import { segmentOwner, type SegmentOwner } from '../src/session/log/segment-links.js';
import { activity, retries } from './activities.js';
import { asFailure } from './failures.js';

/**
 * Holds bytes of a session's log as its second argument, and stays open so that retention never deletes them. It ends
 * when its owner has been found closed or gone twice running. Any doubt keeps it open.
 */
export async function loopSegment(input: SegmentOwner): Promise<void> {
  const owner = parseOwner(input);
  const isGone = (): Promise<boolean> => activity('isOwnerGone', owner, retries(3)).catch(() => false);
  for (let sightings = 0; ;) {
    sightings = (await isGone()) ? sightings + 1 : 0;
    if (sightings === 2) return;
    await sleep(owner.checkMs);
  }
}

function parseOwner(input: unknown): SegmentOwner {
  try {
    return parseInput('segment owner', segmentOwner, input);
  } catch (error) {
    throw asFailure(error);
  }
}
