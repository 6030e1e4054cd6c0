import {
  ApplicationFailure,
  QueryNotRegisteredError,
  QueryRejectedError,
  WorkflowExecutionAlreadyStartedError,
  WorkflowFailedError,
  WorkflowNotFoundError,
  WorkflowUpdateFailedError,
} from '@temporalio/client';
import { errorText } from '../../messages/text.js';
import { DriftError, LongloopError, type ErrorCode } from '../../session/errors.js';
import { ERASED_REPEAT } from '../../session/log/erasure.js';
import { NEVER_STARTED, SESSION_WORKFLOW } from '../../session/protocol/names.js';
import type { Drift } from '../../session/state/pin.js';
import { isOpen } from '../../store/executions.js';
import { askServer, isUnanswered } from '../../store/server-calls.js';
import { describe, handleOf, type Address } from './address.js';

export function closedError({ id }: Address): LongloopError {
  return new LongloopError('session_closed', `The session "${id}" is closed. Fork it, or use another id.`);
}

export function existsError({ id }: Address): LongloopError {
  return new LongloopError('session_exists', `The session "${id}" exists. Use another id, or delete it first.`);
}

export function notASessionError({ id }: Address): LongloopError {
  return new LongloopError('session_mismatch', `The id "${id}" belongs to a workflow that is not a session.`);
}

export function notFoundError({ id }: Address): LongloopError {
  return new LongloopError(
    'not_found',
    `There is no session "${id}". Check the id. A session starts with a message that names its loop.`,
  );
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is LongloopError {
  return error instanceof LongloopError && codes.includes(error.code);
}

/** True if we gave up on a request that got no answer, so that it may have arrived all the same. */
export function isSilence(error: unknown): error is LongloopError {
  return error instanceof LongloopError && isUnanswered(error);
}

/** True if the server refused a query or an update because an operator has paused the workflow. */
export function isRefusedAsPaused(error: unknown): boolean {
  const PAUSED = 8;
  if (error instanceof QueryRejectedError) return (error.status as number) === PAUSED;
  return isUnanswered(error) && /workflow is paused/i.test(errorText((error as Error).cause));
}

/** Takes the refusal of an update. If the session only refused a repeat, to keep an erased text out, all is well. */
export function unlessErasedRepeat(error: unknown): undefined {
  const failure = error instanceof WorkflowUpdateFailedError ? error.cause : undefined;
  if (failure instanceof ApplicationFailure && failure.details?.[0] === ERASED_REPEAT) return undefined;
  throw error;
}

/** The session throws a `LongloopError` as a failure whose type is the code. */
function fromFailure(failure: ApplicationFailure): LongloopError {
  const { type, message, details } = failure;
  if (type === 'drift') return new DriftError(details?.[0] as Drift);
  return new LongloopError(type as ErrorCode, message, details?.length ? { cause: failure } : undefined);
}

/** What a session told beside its refusal. */
export function detailsOf({ cause }: LongloopError): Readonly<{ now?: number; makesRoom?: boolean; oldest?: number }> {
  return (cause instanceof ApplicationFailure ? cause.details?.[0] : undefined) ?? {};
}

/** Says why the workflow failed before it became a session. It is undefined if it did not. */
export async function startRefusal(address: Address): Promise<LongloopError | undefined> {
  if ((await describe(address))?.status.name !== 'FAILED') return undefined;
  const error: unknown = await askServer(address.endpoint, () => handleOf(address).result()).catch(
    (thrown: unknown) => thrown,
  );
  const cause = error instanceof WorkflowFailedError ? error.cause : undefined;
  return cause instanceof ApplicationFailure && cause.details?.[0] === NEVER_STARTED ? fromFailure(cause) : undefined;
}

/** Turns the SDK's error for a refused query or update into one that a caller can act on, where there is one. */
export async function explainRefusal(address: Address, error: unknown): Promise<unknown> {
  if (isRefusedAsPaused(error)) {
    return new LongloopError('busy', `The workflow "${address.id}" is paused. Unpause it in Temporal, and try again.`);
  }
  const failure = error instanceof WorkflowUpdateFailedError ? error.cause : undefined;
  const endedFirst = failure instanceof ApplicationFailure && failure.type === 'AcceptedUpdateCompletedWorkflow';
  if (/no registered handler/i.test(failure?.message ?? '')) return unknownRequest(address, error);
  if (failure instanceof ApplicationFailure && !endedFirst) return fromFailure(failure);

  const isOver =
    endedFirst || error instanceof WorkflowNotFoundError || error instanceof WorkflowExecutionAlreadyStartedError;
  if (!isOver && !(error instanceof QueryNotRegisteredError)) return error;
  const found = await describe(address);
  if (!found) return notFoundError(address);
  if (found.type !== SESSION_WORKFLOW) return notASessionError(address);
  if (errorText(error).includes('did not register a handler')) return unknownRequest(address, error);
  // The session was started between the request and this look.
  if (error instanceof WorkflowNotFoundError && isOpen(found)) return notFoundError(address);
  return (await startRefusal(address)) ?? (isOver ? closedError(address) : error);
}

/** The workflow has no handler for a request: it is no session, or its worker's release lacks the request. */
async function unknownRequest(address: Address, cause: unknown): Promise<LongloopError> {
  if ((await describe(address))?.type !== SESSION_WORKFLOW) return notASessionError(address);
  return new LongloopError('upgrade_needed', 'The worker does not know this request: upgrade longloop on it.', {
    cause,
  });
}

/** Copies an error before facts about one call are added to it. Callers that shared a request got the same error. */
export function copyOf(error: LongloopError, message = error.message): LongloopError {
  const copy = error instanceof DriftError ? new DriftError(error) : new LongloopError(error.code, message, error);
  return Object.assign(copy, error);
}
