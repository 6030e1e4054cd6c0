import pTimeout from 'p-timeout';
import { z } from 'zod';
import { errorText, safeText } from '../../messages/text.js';
import type { CheckKind, CheckVerdict, Finding } from '../../session/state/pin.js';
import type { Check, CheckRunOptions, CheckSubjects } from './check.js';
import { askAside, askAsUnderstood, type Said } from './readings.js';

const REASON_BYTES = 2_000;

const VERDICTS: Record<CheckKind, readonly CheckVerdict[]> = {
  message: ['refuse', 'replace'],
  call: ['refuse', 'ask'],
  result: ['refuse', 'replace'],
  answer: ['refuse', 'replace', 'retry'],
};

/** An object with one key, whose value is text. Anything else is a mistake, and a mistake must not pass. */
const oneVerdict = z
  .record(z.string(), z.unknown())
  .transform((fields) => Object.entries(fields).filter(([, value]) => value !== undefined))
  .pipe(z.tuple([z.tuple([z.string(), z.string()])]));

export interface CheckSetting extends Omit<CheckRunOptions, 'signal'> {
  /** If it aborts, the checks are given up with no verdict, and `runChecks` rejects. */
  readonly signal?: AbortSignal;
  /** For a subject that has a `source`: the text that it comes with, which the checks have passed. */
  readonly beside?: string;
  readonly onThrow?: (check: string, error: unknown) => void;
}

export interface Checked<Subject> {
  /** The subject with the last replacement. */
  readonly subject: Subject;
  /** Each verdict but a pass, in order. */
  readonly findings: readonly Finding[];
  /** The `refuse` or `retry` that ended the checks, if one did. */
  readonly objection?: Finding;
}

/**
 * Runs the checks of one kind in order. Each sees the text as the ones before it left it, and `withText` makes that
 * subject. An `ask` does not end the checks, since a later one may refuse outright.
 */
export async function runChecks<On extends CheckKind>(
  checks: readonly Check[],
  on: On,
  first: CheckSubjects[On],
  setting: CheckSetting,
  withText = (text: string): CheckSubjects[On] | Promise<CheckSubjects[On]> => ({ ...first, text }),
): Promise<Checked<CheckSubjects[On]>> {
  const findings: Finding[] = [];
  const source = 'source' in first && { source: first.source };
  let subject = first;
  for (const check of checks.filter((one) => one.on === on)) {
    const { verdict, text = '' } = (await judge(check, subject, setting)) ?? {};
    if (verdict === 'replace') {
      if (subject.text === text) continue;
      subject = await withText(text.toWellFormed());
      findings.push({ check: check.name, on, verdict, ...source });
    } else if (verdict) {
      const finding = { check: check.name, on, verdict, reason: safeText(text, REASON_BYTES), ...source };
      findings.push(finding);
      if (verdict !== 'ask') return { subject, findings, objection: finding };
    }
  }
  return { subject, findings };
}

function judge(check: Check, subject: CheckSubjects[CheckKind], { beside, ...setting }: CheckSetting): Promise<Said> {
  // A spread would drop a call's `text`, which is made only when it is read.
  const copy = Object.defineProperties({}, Object.getOwnPropertyDescriptors(subject)) as typeof subject;
  if (check.on === 'call') return verdictOf(check, copy, setting);
  const ask = async (text: string): Promise<Said> => {
    const said = await verdictOf(check, { ...subject, text }, setting);
    return said?.verdict === 'replace' && said.text === text ? undefined : said;
  };
  return 'source' in subject ? askAside(ask, subject.text, beside) : askAsUnderstood(ask, subject.text);
}

async function verdictOf(
  check: Check,
  subject: CheckSubjects[CheckKind],
  { signal, onThrow, ...options }: CheckSetting,
): Promise<Said> {
  const { name, on, run, timeoutMs } = check;
  const own = new AbortController();
  let returned: unknown;
  try {
    signal?.throwIfAborted();
    const deadline = performance.now() + timeoutMs;
    const running = Promise.resolve(run(subject, { ...options, signal: own.signal }));
    const fallback = (): unknown => {
      own.abort();
      return { refuse: `The check gave no verdict within ${timeoutMs} ms.` };
    };
    returned = await pTimeout(running, { milliseconds: timeoutMs, signal, fallback });
    // No timer fires while a check blocks the event loop.
    if (performance.now() > deadline) returned = fallback();
  } catch (error) {
    own.abort();
    signal?.throwIfAborted();
    onThrow?.(name, error);
    // An error may quote the text, and a result or an answer must not be stored unchecked.
    const text = on === 'message' || on === 'call' ? `The check threw: ${errorText(error)}` : 'The check threw.';
    return { verdict: 'refuse', text };
  }
  if (returned === undefined || returned === null) return undefined;

  const [key, text] = oneVerdict.safeParse(returned).data?.[0] ?? ['', ''];
  const verdict = VERDICTS[on].find((allowed) => allowed === key);
  const allowed = VERDICTS[on].map((one) => `{ ${one}: text }`).join(' or ');
  return verdict ? { verdict, text } : { verdict: 'refuse', text: `The check must return nothing, or ${allowed}.` };
}
