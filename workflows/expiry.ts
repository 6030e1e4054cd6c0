import { ApplicationFailure, CancellationScope, sleep } from '@temporalio/workflow';
import { LongloopError } from '../src/session/errors.js';
import type { Envelope } from '../src/session/protocol/inputs.js';

// The server keeps an update for a worker that may come much later, when its caller has long been told that it failed.
// So a caller says when its command expires, by the server's clock.

/** A command that was accepted in time gets this much longer for the activities that it needs. */
const FINISH_MS = 5_000;

const EXPIRED = 'The command expired before it could be applied, and it never will be. Send it again.';

/** For validators alone, which are not replayed and so may read the clock. The failure tells the caller the time. */
export function refuseUntimely({ expiresAt = Infinity }: Envelope): void {
  const now = Date.now();
  if (now > expiresAt) throw ApplicationFailure.nonRetryable(EXPIRED, 'expired', { now });
}

/** Runs a command that waits for an activity before it takes effect. It must call `refuseLate` just before that. */
export function withinExpiry<T>({ expiresAt }: Envelope, work: (refuseLate: () => void) => Promise<T>): Promise<T> {
  if (expiresAt === undefined) return work(() => undefined);
  const timer = new CancellationScope();
  let isLate = false;
  timer
    .run(() => sleep(Math.max(1, Math.ceil(expiresAt + FINISH_MS - Date.now()))))
    .then(
      () => (isLate = true),
      () => undefined,
    );
  const refuseLate = (): void => {
    if (isLate) throw new LongloopError('expired', EXPIRED);
  };
  return work(refuseLate).finally(() => {
    timer.cancel();
  });
}
