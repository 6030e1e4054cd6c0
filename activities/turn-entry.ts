import type { OutputCheck } from '../src/definition/loop/answer.js';
import { callToJson, turnReplayToJson } from '../src/messages/codecs.js';
import { digestJson, digestText } from '../src/messages/digest.js';
import type { InferenceResult, ModelKey } from '../src/messages/inference.js';
import { parseArguments } from '../src/messages/parse-json.js';
import { head, jsonBytes, wellFormedJson } from '../src/messages/text.js';
import type { ToolCall } from '../src/messages/values.js';
import type { Guard } from '../src/session/protocol/activity-inputs.js';
import type { TurnBody, TurnEntry } from '../src/session/log/entries.js';
import { refuseOver } from '../src/session/errors.js';
import { shortDigest } from '../src/session/frozen/ids.js';
import { INLINE_BYTES } from '../src/session/frozen/thresholds.js';
import { ownLog, type Host } from './host.js';
import type { ModelCallInput } from './model-call.js';

const PREVIEW_TEXT_BYTES = 64 * 1024;
const PREVIEW_ARGUMENT_BYTES = 32 * 1024;

/** Makes the log entry of a turn. `answer` is what the loop's output schema made of it. */
export async function turnEntry(
  host: Host,
  input: ModelCallInput,
  asked: ModelKey | undefined,
  result: InferenceResult & Pick<TurnBody, 'shownArguments'>,
  answer?: OutputCheck,
): Promise<TurnEntry> {
  const { turn, usage, prefix, shownArguments } = result;
  const model = asked ?? result.model;
  const { stop } = result;
  const output = answer && 'output' in answer ? answer.output : undefined;
  const invalidOutput = answer && 'invalid' in answer ? answer.invalid : undefined;
  const calls = turn.calls.map((call) => callToJson(call) as TurnBody['calls'][number]);
  const citations = result.citations?.length ? result.citations : undefined;
  const body: TurnBody = { text: turn.text, calls, replay: turnReplayToJson(turn), output, citations, shownArguments };
  const signatures = turn.calls.map(signature);
  const facts = {
    type: 'turn' as const,
    mode: input.mode,
    model: model && { provider: model.provider, name: model.name },
    prefix,
    stop,
    usage,
    contextTokens: result.contextTokens,
    signatures,
    key: calls.length > 0 ? shortDigest([input.last.digest, ...signatures].join('/')) : undefined,
    invalidOutput,
  };
  return withBody(host, input, facts, body);
}

/** The text that the model had given when an interrupt stopped it. It has no replay data, since it was never signed. */
export async function cutOffTurn(
  host: Host,
  input: ModelCallInput,
  model: ModelKey | undefined,
  text: string,
): Promise<TurnEntry> {
  const facts = {
    type: 'turn',
    mode: input.mode,
    model: model && { provider: model.provider, name: model.name },
    stop: 'interrupted',
    signatures: [],
  } as const;
  return withBody(host, input, facts, { text, calls: [], replay: turnReplayToJson({ text, calls: [] }) });
}

/** A large body goes to segments, and the entry keeps a preview of it. */
async function withBody(
  host: Host,
  input: Guard,
  facts: Omit<TurnEntry, keyof TurnBody>,
  body: TurnBody,
): Promise<TurnEntry> {
  const stored = await ownLog(host, input.nonce).segments.store(body, "The model's turn");
  if ('value' in stored) return { ...facts, ...body };
  const entry = { ...facts, ...preview(body), segments: stored.segments };
  refuseOver(2 * INLINE_BYTES, jsonBytes(entry), "The list of the turn's calls", 'Ask the model for fewer at once.');
  return entry;
}

function preview({ text, calls }: TurnBody): TurnBody {
  const share = Math.floor(PREVIEW_ARGUMENT_BYTES / Math.max(1, calls.length));
  return {
    text: head(text, PREVIEW_TEXT_BYTES),
    calls: calls.map(({ id, name, arguments: all }) => ({ id, name: head(name, 128), arguments: head(all, share) })),
    replay: {},
  };
}

function signature(call: ToolCall): string {
  try {
    return digestJson(wellFormedJson([call.name, parseArguments(call)])).slice(0, 16);
  } catch {
    return digestText(`${call.name} ${call.arguments}`).slice(0, 16);
  }
}
