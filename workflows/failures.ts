import { ApplicationFailure } from '@temporalio/workflow';
import { safeText } from '../src/messages/text.js';
import { DriftError, LongloopError } from '../src/session/errors.js';

/** Only a Temporal failure fails an update or a workflow. Any other error fails the workflow task, which is right for a bug. */
export function asFailure(error: unknown, ...details: unknown[]): unknown {
  if (!(error instanceof LongloopError)) return error;
  if (error instanceof DriftError)
    details.push({ fingerprint: error.fingerprint, changes: error.changes, delegate: error.delegate });
  return ApplicationFailure.nonRetryable(safeText(error.message), error.code, ...details);
}

/** For what this worker must be able to read. It fails the workflow task, so that another worker gets to try. */
export function undecodable(what: string): Error {
  return new Error(`${what} cannot be decoded. Give every worker the data converter that it was written with.`);
}
