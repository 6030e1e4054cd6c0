import type { FailureKind } from '../../messages/inference.js';
import type { FaultReport } from './fault.js';
import type { ModelRequest } from './prompt.js';
import { hasNewMedia, isNearWindow } from './request-facts.js';
import {
  saysInvalid,
  saysModelGone,
  saysOverflow,
  saysSpent,
  saysStaleReplay,
  saysTooLarge,
  subjectOf,
} from './wording.js';

export interface FaultClass {
  readonly kind: FailureKind;
  readonly contentRejected?: boolean;
  readonly quotaSpent?: boolean;
  readonly modelGone?: boolean;
}

/** These outrank a 4xx status. General codes such as `api_error` are not here, since servers put them on any error. */
const RETRYABLE_CODES = new Set([
  ...['rate_limit_exceeded', 'slow_down', 'server_is_overloaded'],
  ...['rate_limit_error', 'timeout_error', 'overloaded_error'],
  ...['RESOURCE_EXHAUSTED', 'UNAVAILABLE', 'DEADLINE_EXCEEDED', 'CANCELLED'],
  // Groq: the model wrote a bad call, and may write a good one the next time.
  'tool_use_failed',
]);

const ACCOUNT_CODES = new Set([
  ...['invalid_api_key', 'authentication_error', 'permission_error'],
  ...['FAILED_PRECONDITION', 'UNAUTHENTICATED', 'PERMISSION_DENIED'],
]);

const GONE_CODE =
  /^(model_?(not_?found|decommissioned|deprecated|retired)|(invalid|unknown)_model|not_found(_error)?)$/i;

/** With these, whatever is too long is the server's queue or the wait in it, and not the prompt. */
const BUSY = [429, 502, 503, 504];

/** An error inside a stream has no status. These codes stand for a 400 there. */
const BAD_REQUEST_CODE = /^(invalid_|image_|INVALID_ARGUMENT$)/;

/**
 * Decides what the session does about a fault: try again, compact, or fail. A wrong answer is costly, because a missed
 * overflow is never compacted, and content that is blamed is hidden from the model.
 */
export function classify(report: FaultReport, request: ModelRequest): FaultClass {
  const { status, codes, message } = report;
  if (isSpent(report)) return { kind: 'permanent', quotaSpent: true };
  if (isModelGone(report, request)) return { kind: 'permanent', modelGone: true };
  if (status === 401 || codes.some((code) => ACCOUNT_CODES.has(code))) return { kind: 'permanent' };
  if (!BUSY.includes(status ?? 0) && [...codes, message].some(saysOverflow)) return { kind: 'context_overflow' };
  // The body is too large, whether by its text or by its files, and a compaction takes away the oldest of both.
  if (status === 413 || codes.includes('request_too_large')) return { kind: 'context_overflow' };
  if (isTransient(report)) return { kind: 'retryable' };
  if (!isBadRequest(report)) return { kind: 'permanent' };

  if (saysTooLarge(message) && !hasNewMedia(request) && isNearWindow(request)) return { kind: 'context_overflow' };
  const subject = subjectOfReport(report, request);
  if (subject) return { kind: 'permanent', contentRejected: subject === 'content' };
  // The provider has not said what is wrong, so the request itself is the only evidence.
  if (isNearWindow(request)) return { kind: 'context_overflow' };
  return { kind: 'permanent', contentRejected: status === 415 || hasNewMedia(request) };
}

/** True if the provider refused replay data, so that the same request without it may succeed. */
export function rejectsReplay(report: FaultReport): boolean {
  return report.status === 400 && saysStaleReplay(textOf(report));
}

const textOf = ({ codes, message }: FaultReport): string => [...codes, message].join('; ');

function isSpent({ status, codes, message, quotaSpent, retryAfterMs }: FaultReport): boolean {
  if (status === 402 || quotaSpent || codes.some(saysSpent)) return true;
  // A provider that says when to come back expects the request to pass then, whatever else it says.
  return retryAfterMs === undefined && saysSpent(message);
}

function isModelGone({ status, codes, message }: FaultReport, { model }: ModelRequest): boolean {
  if (status === 404 || status === 410 || codes.some((code) => GONE_CODE.test(code))) return true;
  return [undefined, 400, 403, 422, 500].includes(status) && saysModelGone(message, model.name);
}

function isTransient(report: FaultReport): boolean {
  const { status, codes, shouldRetry } = report;
  if (shouldRetry !== undefined) return shouldRetry;
  if (codes.some((code) => RETRYABLE_CODES.has(code))) return true;
  if (isBadRequest(report)) return false;
  return status === undefined || [408, 409, 429].includes(status) || (status >= 500 && ![501, 505].includes(status));
}

function isBadRequest({ status, codes, message }: FaultReport): boolean {
  if (status === undefined) return codes.some((code) => BAD_REQUEST_CODE.test(code));
  return status === 500 ? saysInvalid(message) : [400, 415, 422].includes(status);
}

function subjectOfReport(report: FaultReport, { model }: ModelRequest): ReturnType<typeof subjectOf> {
  const { param } = report;
  if (saysStaleReplay(textOf(report))) return 'settings';
  if (param && /^(url|file|image)/.test(param)) return 'content';
  if (param && !/^(input|messages|contents|prompt)\b/.test(param)) return 'settings';
  return subjectOf(`${param ?? ''}; ${textOf(report)}`, model.name);
}
