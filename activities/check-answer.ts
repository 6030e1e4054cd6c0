import { Context } from '@temporalio/activity';
import type { OutputCheck } from '../src/definition/loop/answer.js';
import type { CheckSubjects } from '../src/definition/policy/check.js';
import type { Offer } from '../src/definition/loop/offer.js';
import type { InferenceResult } from '../src/messages/inference.js';
import { toolCall } from '../src/messages/values.js';
import { refusalOf } from '../src/session/rules/check-rules.js';
import type { CheckedEntry, Position, Refusal } from '../src/session/log/entries.js';
import { shortDigest } from '../src/session/frozen/ids.js';
import type { Checks } from './checks.js';

export interface CheckedAnswer {
  /** The model's response with the text that may be stored. */
  readonly result: InferenceResult;
  /** What the loop's output schema made of that text. */
  readonly answer?: OutputCheck;
  readonly checked: readonly CheckedEntry[];
  /** At most one of these is set: the exchange is refused, or the model must answer again. */
  readonly refusal?: Refusal;
  readonly objection?: Refusal;
}

/** Checks the text of a turn. If the turn goes on to calls, a check that objects only removes the text. */
export async function checkAnswer(
  checks: Checks,
  offer: Offer,
  result: InferenceResult,
  after: Position,
): Promise<CheckedAnswer> {
  const { turn, stop } = result;
  let answer: OutputCheck | undefined;
  const withText = async (text: string): Promise<CheckSubjects['answer']> => {
    answer = stop === 'answer' ? await offer.parseOutput(text) : undefined;
    return { text, output: answer && 'output' in answer ? structuredClone(answer.output) : undefined };
  };
  const first = await withText(turn.text);
  if (!checks.has('answer') || (turn.text === '' && stop !== 'answer')) return { result, answer, checked: [] };

  const idempotencyKey = shortDigest(`${after.digest}/${turn.text}`);
  const attempt = { idempotencyKey, signal: Context.current().cancellationSignal };
  const { subject, findings, objection } = await checks.run('answer', first, attempt, withText);
  const checked = findings.map((finding) => ({ type: 'checked' as const, ...finding }));
  if (!objection) return { result: checked.length > 0 ? reworded(result, subject.text) : result, answer, checked };

  const withheld = { result: reworded(result, ''), checked };
  if (objection.verdict === 'retry')
    return stop === 'answer' ? { ...withheld, objection: refusalOf(objection) } : withheld;
  return stop === 'needs_tools' ? withheld : { ...withheld, refusal: refusalOf(objection) };
}

/**
 * Replay data and citations hold the original text, so they are dropped. So is the turn's provider: one that knew the calls
 * for its own would refuse them without their signed reasoning.
 */
function reworded({ turn, stop, usage, contextTokens, model }: InferenceResult, text: string): InferenceResult {
  const calls = turn.calls.map((call) => toolCall(call.id, call.name, call.arguments));
  return { turn: { text, calls }, stop, usage, contextTokens, model };
}
