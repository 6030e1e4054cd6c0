import { withoutAbsentNulls } from '../../definition/tools/absent-nulls.js';
import { canonicalJson } from '../../messages/digest.js';
import type { InferenceResult, Stop, ToolDescription } from '../../messages/inference.js';
import { parseArguments } from '../../messages/parse-json.js';
import { errorText, safeText } from '../../messages/text.js';
import { toolPolicy, type Pin } from '../../session/state/pin.js';
import type { Player } from './player.js';
import type { TurnContent, Take } from './report.js';

type Call = TurnContent['calls'][number];
type Verdict = Pick<Take, 'kind' | 'problem'>;

/** A recorded turn. An export says neither why it ended nor what it was pinned to. */
export interface Recorded extends TurnContent {
  readonly stop?: Stop;
  readonly pin?: Pin;
}

const REFUSALS: readonly (Stop | undefined)[] = ['refusal', 'content_filter'];

function toolOf({ request, loadable }: Player, { name }: Call): ToolDescription | undefined {
  return request.tools.find((tool) => tool.name === name) ?? loadable.deferred.get(name);
}

/** Ignores spacing, the order of keys, and the nulls that some providers write for a field that they leave out. */
function callKey(player: Player, call: Call): string {
  const schema = toolOf(player, call)?.inputSchema ?? {};
  try {
    return canonicalJson([call.name, withoutAbsentNulls(parseArguments(call), schema)]);
  } catch {
    return JSON.stringify([call.name, null, call.arguments]);
  }
}

/** The calls that only one of two turns makes. Their order means nothing, and their number does. */
function unmatched(was: readonly Call[], now: readonly Call[], keyOf: (call: Call) => string): Call[] {
  const balance = new Map<string, { call: Call; count: number }>();
  for (const [index, call] of [...was, ...now].entries()) {
    const key = keyOf(call);
    balance.set(key, { call, count: (balance.get(key)?.count ?? 0) + (index < was.length ? 1 : -1) });
  }
  return [...balance.values()].flatMap(({ call, count }) => (count === 0 ? [] : [call]));
}

async function callProblem(player: Player, call: Call): Promise<string | undefined> {
  try {
    if (!toolOf(player, call)) throw new Error('there is no such tool');
    await player.checkInput(call.name, parseArguments(call));
    return undefined;
  } catch (error) {
    return safeText(`${call.name}: ${errorText(error)}`);
  }
}

/** What is wrong with a turn, whatever its calls are. An ending that the recorded turn had too is not news. */
async function fault(
  player: Player,
  recorded: Recorded,
  { turn, stop }: InferenceResult,
): Promise<Verdict | undefined> {
  if (stop === 'paused')
    return { kind: 'failed', problem: "The provider paused in the middle of its own tools' work." };
  if (REFUSALS.includes(stop))
    return REFUSALS.includes(recorded.stop) ? undefined : { kind: 'rejected', problem: `The turn ended with ${stop}.` };
  if (stop === 'output_limit')
    return recorded.stop === stop
      ? undefined
      : { kind: 'invalid', problem: 'The turn was cut off at the output limit.' };
  const problems =
    turn.calls.length > 0
      ? await Promise.all(turn.calls.map((call) => callProblem(player, call)))
      : [await player.outputProblem(turn.text)];
  const problem = problems.filter((one) => one !== undefined).join('\n');
  return problem === '' ? undefined : { kind: 'invalid', problem };
}

function difference(was: readonly Call[], now: readonly Call[], differing: readonly Call[]): Verdict['kind'] {
  if (now.length === 0) return was.length === 0 ? 'answer' : 'answer_for_calls';
  if (was.length === 0) return 'calls_for_answer';
  if (differing.length === 0) return 'same_calls';
  return unmatched(was, now, ({ name }) => name).length === 0 ? 'other_arguments' : 'other_tools';
}

/** Classes a model's turn against the recorded one. It runs schemas, and no tool, check or approval predicate. */
export async function judge(player: Player, recorded: Recorded, result: InferenceResult): Promise<Take> {
  const calls = result.turn.calls.map((call) => ({ name: call.name, arguments: call.arguments }));
  const differing = unmatched(recorded.calls, calls, (call) => callKey(player, call));
  const mayNeedApproval = ({ name }: Call): boolean =>
    [player.pin, recorded.pin].some((pin) => pin && (toolPolicy(pin, name)?.approval ?? 'never') !== 'never');
  const verdict = (await fault(player, recorded, result)) ?? { kind: difference(recorded.calls, calls, differing) };
  const touchesApproval = verdict.kind !== 'failed' && differing.some(mayNeedApproval);
  return { ...verdict, touchesApproval, text: result.turn.text, calls, usage: result.usage };
}
