import { z } from 'zod';
import { InferenceError, type FailureKind } from '../../messages/inference.js';
import { errorText, issuesText, redact, safeText } from '../../messages/text.js';
import { isFields, parseJson } from './json.js';

/** An error that the provider sent, as yet unread and unredacted. One from inside a stream has no status. */
export class Fault extends Error {
  constructor(
    readonly body: unknown,
    readonly status?: number,
    readonly headers?: Pick<Headers, 'get'>,
  ) {
    super('The provider sent an error');
  }
}

const lenient = <T extends z.ZodType>(schema: T): z.ZodCatch<z.ZodOptional<T>> => schema.optional().catch(undefined);
const word = lenient(z.union([z.string(), z.number()]));

const googleDetail = z.object({
  retryDelay: lenient(z.string()),
  metadata: lenient(z.object({ quota_limit_value: word })),
  violations: lenient(z.array(z.object({ quotaId: word, quotaValue: word }))),
});

const errorBody = z.object({
  message: lenient(z.string()),
  code: word,
  type: word,
  status: word,
  param: lenient(z.string()),
  details: lenient(z.array(googleDetail)),
  // OpenRouter's own message is "Provider returned error".
  metadata: lenient(z.object({ raw: lenient(z.string()) })),
});

interface Report extends Pick<z.infer<typeof errorBody>, 'param' | 'details'> {
  readonly status?: number;
  readonly codes: readonly string[];
  readonly message: string;
}

/** Servers wrap the same few fields in `error`, in a list, in both or in neither. */
function unwrap(body: unknown): unknown {
  if (Array.isArray(body)) return unwrap(body[0]);
  if (!isFields(body)) return body;
  return isFields(body.error) ? unwrap(body.error) : { message: body.error ?? body.detail, ...body };
}

function read(fault: Fault): Report {
  const body = unwrap(typeof fault.body === 'string' ? (parseJson(fault.body) ?? fault.body) : fault.body) ?? '';
  const { message, code, type, status, metadata, ...rest } = errorBody.safeParse(body).data ?? {};
  const words = [code, status, type];
  const text = message ?? (typeof body === 'string' ? body : JSON.stringify(body));
  return {
    ...rest,
    status: fault.status ?? words.map(Number).find((number) => number >= 400 && number < 600),
    codes: words.filter((value): value is string => typeof value === 'string' && value !== 'error'),
    message: [text, metadata?.raw].filter(Boolean).join(': ').slice(0, 16_000),
  };
}

/** A known code outranks the status. */
const RETRYABLE_CODES = new Set([
  ...['server_error', 'rate_limit_exceeded', 'slow_down', 'server_is_overloaded'],
  ...['rate_limit_error', 'api_error', 'timeout_error', 'overloaded_error'],
  ...['RESOURCE_EXHAUSTED', 'INTERNAL', 'UNAVAILABLE', 'DEADLINE_EXCEEDED', 'CANCELLED'],
  // Groq: the model wrote a bad call, and may not the next time.
  'tool_use_failed',
]);

const ACCOUNT_CODES = new Set([
  ...['insufficient_quota', 'credit_balance_exhausted', 'organization_usage_limit_exceeded'],
  ...['organization_spend_limit_exceeded', 'project_spend_limit_exceeded', 'invalid_api_key', 'model_not_found'],
  ...['authentication_error', 'billing_error', 'permission_error', 'not_found_error'],
  ...['FAILED_PRECONDITION', 'UNAUTHENTICATED', 'PERMISSION_DENIED', 'NOT_FOUND'],
]);

/** What a 400 would have said, for errors inside a stream. */
const BAD_REQUEST_CODE = /^(invalid_|image_|INVALID_ARGUMENT$|request_too_large$)/;
const CONTENT_STATUSES = [400, 413, 415, 422];

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join('|'), 'i');

const OVERFLOW = anyOf(
  /context_length_exceeded|exceeds the context window/, // OpenAI
  /prompt is too long|exceed context limit/, // Anthropic
  /input is too long/, // Bedrock
  /input token count.{0,40}exceeds the maximum/, // Google
  /maximum context length|maximum model length/, // DeepSeek, Mistral, OpenRouter, vLLM
  /exceed_context_size_error/, // llama.cpp
  /prompt too long/, // Ollama Cloud
  /reduce the length of the messages/, // Groq
);

const STALE_REPLAY = anyOf(
  /invalid_encrypted_content|of type 'reasoning'|required 'reasoning' item/, // OpenAI
  /invalid .?signature|bound to a different conversation|thinking.? blocks?/, // Anthropic
  /thought.?signature/, // Google
);

/** llama.cpp answers 500 to what its flags forbid: "tools param requires --jinja flag". */
const MISSING_FLAG = /requires --\w+ flag/;

const CONTENT_PARAM = /^(input|messages|contents|prompt|url|file|image)/;
const ABOUT_CONTENT = /\b(messages|contents|input)[.[]\d|image|\b(file|pdf|document|mime|media|audio|video)/i;
const ABOUT_SETTINGS = anyOf(
  /api.?key|credential|quota|billing|credit balance|usage limits|location is not supported/,
  /(invalid|unknown|unsupported|no such).model|model.{0,80}(not found|not exist|decommissioned|deprecated)/,
  /(unknown|unsupported|unrecognized).(parameter|request argument|name|value)|not support tools|extra inputs/,
  /effort|temperature|top_?p|max_?(output_?|completion_)?tokens|stop_?sequences|thinking|reasoning_content/,
  /\btools[.[]\d|tool.choice|function.?declarations|schema|response.?(format|mime)|output_config|generation.?config/,
  /cache_control|stream_options/,
);
const ABOUT_SCHEMA = /schema|response.?mime|\btools[.[]\d|function.?declarations|(invalid|unknown).model/i;

const wording = ({ codes, message }: Report): string => `${codes.join(' ')} ${message}`;

/** A limit of zero never clears, and a day's does not within any retry. */
function isSpentGoogleQuota({ details = [] }: Report): boolean {
  return details.some(
    ({ metadata, violations = [] }) =>
      String(metadata?.quota_limit_value) === '0' ||
      violations.some(({ quotaId, quotaValue }) => String(quotaId).includes('PerDay') || String(quotaValue) === '0'),
  );
}

function isBadRequest({ status, codes }: Report): boolean {
  return status === undefined ? codes.some((code) => BAD_REQUEST_CODE.test(code)) : CONTENT_STATUSES.includes(status);
}

function isAccountFault(report: Report): boolean {
  return report.codes.some((code) => ACCOUNT_CODES.has(code)) || isSpentGoogleQuota(report);
}

function kindOf(report: Report, shouldRetry: string | null | undefined): FailureKind {
  const { status, codes, message } = report;
  if (isAccountFault(report) || MISSING_FLAG.test(message)) return 'permanent';
  if (status !== 429 && OVERFLOW.test(wording(report))) return 'context_overflow';
  if (shouldRetry === 'true') return 'retryable';
  // Groq calls a request that is larger than its rate limit "rate_limit_exceeded", with a 413.
  if (shouldRetry === 'false' || status === 413) return 'permanent';
  if (codes.some((code) => RETRYABLE_CODES.has(code))) return 'retryable';
  if (status === undefined) return isBadRequest(report) ? 'permanent' : 'retryable';
  return [408, 409, 429].includes(status) || (status >= 500 && status !== 501 && status !== 505)
    ? 'retryable'
    : 'permanent';
}

/** True unless the error is evidently about the account, the model or a setting. */
function blamesContent(report: Report): boolean {
  const text = wording(report);
  if (!isBadRequest(report) || isAccountFault(report) || STALE_REPLAY.test(text)) return false;
  if (report.param) return CONTENT_PARAM.test(report.param);
  return !ABOUT_SETTINGS.test(text) || (ABOUT_CONTENT.test(text) && !ABOUT_SCHEMA.test(text));
}

function retryDelayMs({ headers }: Fault, { details = [] }: Report): number | undefined {
  const after = headers?.get('retry-after') ?? '';
  return [
    parseFloat(headers?.get('retry-after-ms') ?? ''),
    /^[\d.]+$/.test(after) ? Number(after) * 1000 : Math.max(0, Date.parse(after) - Date.now()),
    ...details.map(({ retryDelay = '' }) => parseFloat(retryDelay) * 1000),
  ]
    .map(Math.ceil)
    .find((ms) => ms >= 0 && Number.isFinite(ms));
}

/** The provider refused signed or encrypted reasoning that was sent back to it. */
export function rejectsReplay(error: unknown): boolean {
  return error instanceof Fault && error.status === 400 && STALE_REPLAY.test(wording(read(error)));
}

const ADDRESSES = /\b[a-z]{2,5}:\/\/[^\s"'<>]+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?/gi;

/** Error text is stored in history, which must hold no credential and no endpoint. */
function scrub(text: string, secrets: readonly unknown[]): string {
  const known = secrets
    .filter((secret) => typeof secret === 'string')
    .flatMap((secret) => (URL.canParse(secret) ? [new URL(secret).host, new URL(secret).hostname] : []).concat(secret));
  // Local servers are given keys such as "x", which must not be cut out of other words.
  const short = known.filter((secret) => secret.length < 8);
  const words = text
    .replace(ADDRESSES, '[address]')
    .replace(/[\w-]+/g, (token) => (short.includes(token) ? '[redacted]' : token));
  return safeText(
    redact(
      words,
      known.filter((secret) => !short.includes(secret) || /\W/.test(secret)),
    ),
  );
}

/** Node's network errors name the host in their message, but not in their code. */
function networkCode(error: unknown): string | undefined {
  if (!isFields(error)) return undefined;
  const { code, cause } = error;
  return (
    networkCode(cause) ??
    (typeof code === 'string' && /^(?!ERR_)[A-Z][A-Z_]+$|^ERR_(TLS|SSL)_/.test(code) ? code : undefined)
  );
}

export function toInferenceError(error: unknown, secrets: readonly unknown[]): InferenceError {
  if (error instanceof InferenceError) return error;
  if (error instanceof Fault) {
    const report = read(error);
    const kind = kindOf(report, error.headers?.get('x-should-retry'));
    const start =
      error.status === undefined ? 'The provider failed mid-stream' : `The provider answered ${error.status}`;
    const code = report.codes[0] === undefined ? '' : ` (${report.codes[0]})`;
    return new InferenceError(kind, start + scrub(`${code}: ${report.message}`, secrets), {
      retryAfterMs: kind === 'retryable' ? retryDelayMs(error, report) : undefined,
      contentRejected: kind === 'permanent' && blamesContent(report),
    });
  }
  if (error instanceof z.ZodError) {
    return new InferenceError('retryable', `The provider's stream held an unreadable event: ${issuesText(error)}`);
  }
  const code = networkCode(error);
  return new InferenceError(
    'retryable',
    code
      ? `The connection to the provider failed (${code}).`
      : `The model call failed: ${scrub(errorText(error), secrets)}`,
  );
}
