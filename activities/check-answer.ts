import { Context } from '@temporalio/activity';
import pMap from 'p-map';
import type { OutputCheck } from '../src/definition/loop/answer.js';
import type { CheckSubjects } from '../src/definition/policy/check.js';
import type { Checked } from '../src/definition/policy/run-checks.js';
import type { Offer } from '../src/definition/loop/offer.js';
import type { InferenceResult } from '../src/messages/inference.js';
import { toolCall, type AssistantTurn, type Message, type ToolCall } from '../src/messages/values.js';
import { refusalOf } from '../src/session/rules/check-rules.js';
import type { CheckedEntry, Position, Refusal, TurnBody } from '../src/session/log/entries.js';
import { shortDigest } from '../src/session/frozen/ids.js';
import type { Finding } from '../src/session/state/pin.js';
import type { Attempt, CheckedContent } from './check-content.js';
import type { Checks } from './checks.js';
import { citationText, replayTexts } from './turn-asides.js';

export interface CheckedAnswer {
  /** The model's response with the text that may be stored. */
  readonly result: InferenceResult & Pick<TurnBody, 'shownArguments'>;
  /** What the loop's output schema made of that text. */
  readonly answer?: OutputCheck;
  readonly checked: readonly CheckedEntry[];
  /** At most one of these is set: the exchange is refused, or the model must answer again. */
  readonly refusal?: Refusal;
  readonly objection?: Refusal;
}

const ARGUMENTS_AT_ONCE = 8;

/** Checks all that a turn would show to a reader or send back to the model. */
export async function checkAnswer(
  checks: Checks,
  offer: Offer,
  result: InferenceResult,
  after: Position,
): Promise<CheckedAnswer> {
  const idempotencyKey = shortDigest(`${after.digest}/${result.turn.text}`);
  const attempt = { idempotencyKey, signal: Context.current().cancellationSignal };
  const checked = await checkText(checks, offer, result, attempt);
  const shownArguments = await argumentsToShow(checks, checked.result.turn, attempt);
  return shownArguments ? { ...checked, result: { ...checked.result, shownArguments } } : checked;
}

/** A tool gets its arguments as they are, which is for the call checks to judge. A reader gets them as the answer checks allow. */
async function argumentsToShow(
  checks: Checks,
  turn: AssistantTurn,
  attempt: Attempt,
): Promise<TurnBody['shownArguments']> {
  const changes = await changedArguments(checks, turn, attempt);
  if (changes.length === 0) return undefined;
  return turn.calls.map((_, at) => changes.find(({ index }) => index === at)?.text ?? null);
}

/** Gives the arguments that the answer checks change, by the index of their call. Those that a check objects to are emptied. */
async function changedArguments(
  checks: Checks,
  turn: Pick<AssistantTurn, 'text' | 'calls'>,
  attempt: Attempt,
): Promise<{ index: number; text: string; finding: Finding }[]> {
  if (!checks.has('answer')) return [];
  const change = async ({ arguments: text }: ToolCall, index: number): ReturnType<typeof changedArguments> => {
    if (/^[\s{}]*$/.test(text)) return [];
    const checked = await checks.run('answer', { text, source: 'arguments' }, { ...attempt, beside: turn.text });
    const last = checked.findings.at(-1);
    if (!last) return [];
    return [{ index, text: checked.objection ? '{}' : checked.subject.text, finding: { ...last, verdict: 'replace' } }];
  };
  return (await pMap(turn.calls, change, { concurrency: ARGUMENTS_AT_ONCE })).flat();
}

/** If the turn goes on to calls, a check that objects only removes the text. */
async function checkText(
  checks: Checks,
  offer: Offer,
  result: InferenceResult,
  attempt: Attempt,
): Promise<CheckedAnswer> {
  const { turn, stop } = result;
  let answer: OutputCheck | undefined;
  const withText = async (text: string): Promise<CheckSubjects['answer']> => {
    answer = stop === 'answer' ? await offer.parseOutput(text) : undefined;
    return { text, output: answer && 'output' in answer ? structuredClone(answer.output) : undefined };
  };
  const first = await withText(turn.text);
  if (!checks.has('answer', 'result')) return { result, answer, checked: [] };

  const { subject, findings, objection }: Checked<CheckSubjects['answer']> =
    turn.text === '' && stop !== 'answer'
      ? { subject: first, findings: [] }
      : await checks.run('answer', first, attempt, withText);
  const checked = findings.map((finding) => ({ type: 'checked' as const, ...finding }));
  if (checked.length === 0) {
    const dropped = await droppedAsides(checks, result, first, attempt);
    if (!dropped) return { result, answer, checked };
    const citations = dropped.source === 'citations' ? undefined : result.citations;
    return {
      result: { ...reworded(result, turn.text), citations },
      answer,
      checked: [{ type: 'checked', ...dropped }],
    };
  }
  if (!objection) return { result: reworded(result, subject.text), answer, checked };

  const withheld = { result: reworded(result, ''), checked };
  if (objection.verdict === 'retry')
    return stop === 'answer' ? { ...withheld, objection: refusalOf(objection) } : withheld;
  return stop === 'needs_tools' ? withheld : { ...withheld, refusal: refusalOf(objection) };
}

/**
 * Checks a turn that was imported. One that has a verdict loses its replay data, as the model's own does. This model did not
 * write its calls, so it too reads their arguments as a reader would. A turn has no files, so those changes take their place.
 */
export async function checkImportedTurn(
  checks: Checks,
  message: Message & { role: 'assistant' },
  text: string,
  attempt: Attempt,
): Promise<CheckedContent> {
  const own = text === '' ? undefined : await checks.run('answer', { text }, attempt);
  if (own?.objection) return { findings: own.findings, objection: own.objection };
  const turn = { text: own?.subject.text ?? text, calls: 'turn' in message ? message.turn.calls : [] };
  const changes = await changedArguments(checks, turn, attempt);
  const findings = [...(own?.findings ?? []), ...changes.map(({ finding }) => finding)];
  const files = changes.length > 0 ? changes.map(({ index, text }) => ({ index, text })) : undefined;
  if (findings.length > 0) return { findings, text: turn.text, files };
  const dropped = 'turn' in message ? await droppedAsides(checks, message, { text }, attempt) : undefined;
  return { findings: dropped ? [dropped] : [] };
}

/**
 * Checks what comes with an answer that has passed: citations, hosted tools' results and reasoning. They are signed or point
 * into one another, so they cannot be edited. Any verdict on one has it dropped, which is logged as a replacement.
 */
async function droppedAsides(
  checks: Checks,
  { turn, citations = [] }: Pick<InferenceResult, 'turn' | 'citations'>,
  answer: CheckSubjects['answer'],
  attempt: Attempt,
): Promise<Finding | undefined> {
  const { reasoning, hosted } = replayTexts(turn);
  const cited = { source: 'citations', tool: 'citations', text: citationText(citations) } as const;
  const fetched = [cited, ...hosted.map((one) => ({ source: 'hostedTool' as const, ...one }))];
  for (const aside of [...fetched, { source: 'reasoning' as const, text: reasoning }]) {
    const { source, text } = aside;
    if (text === '') continue;
    const setting = { ...attempt, beside: answer.text };
    const asResult = 'tool' in aside ? await checks.run('result', { ...aside, input: undefined }, setting) : undefined;
    const { findings } = asResult?.findings.length
      ? asResult
      : await checks.run('answer', { ...answer, source, text }, setting);
    const last = findings.at(-1);
    if (last) return { ...last, verdict: 'replace' };
  }
  return undefined;
}

/**
 * Replay data and citations hold the original text, so they are dropped. So is the turn's provider: one that knew the calls
 * for its own would refuse them without their signed reasoning.
 */
function reworded({ turn, stop, usage, contextTokens, model }: InferenceResult, text: string): InferenceResult {
  const calls = turn.calls.map((call) => toolCall(call.id, call.name, call.arguments));
  return { turn: { text, calls }, stop, usage, contextTokens, model };
}
