import { Context } from '@temporalio/activity';
import { AGENT_PROVIDER, newsOf } from '../src/context/agent-news.js';
import { AgentError, type AgentResult, type Bill, type Doings, type Prose } from '../src/definition/loop/harness.js';
import type { Offer } from '../src/definition/loop/offer.js';
import { isIdentified, nameOf, partsIn } from '../src/messages/attachments.js';
import type { InferenceResult, Stop } from '../src/messages/inference.js';
import { abridge, jsonBytes } from '../src/messages/text.js';
import type { Content, ToolCall } from '../src/messages/values.js';
import { textBody } from '../src/session/calls/results.js';
import type { Entry, Failure, TurnEntry } from '../src/session/log/entries.js';
import { present } from '../src/session/present.js';
import type { InferOutcome } from '../src/session/protocol/outcomes.js';
import type { Finding } from '../src/session/state/pin.js';
import { readRecord } from '../src/store/log-reader.js';
import { ATTACHMENTS_PATH, safeName } from '../src/workspace/attachments.js';
import { Stay, type StayInput } from './agent-stay.js';
import { checkAnswer } from './check-answer.js';
import { Checks } from './checks.js';
import { originOf, ownLog, type Host } from './host.js';
import { stampNow } from './liveness.js';
import type { ModelCall, ModelCallInput } from './model-call.js';
import { turnEntry } from './turn-entry.js';

/** An agent that fails is started this often on the shared queue, after its try at the session's home. */
const STARTS = 2;
/** The results of one step travel in one payload. Those that are large enough to go to segments do not count. */
const RESULTS_BYTES = 512 * 1024;

interface Step {
  readonly host: Host;
  readonly input: ModelCallInput & StayInput;
  readonly offer: Offer;
  readonly call: ModelCall;
  readonly checks: Checks;
}

export function findingsOf({ refusals }: Bill): Finding[] {
  return refusals.map((reason) => ({ check: 'gateway', on: 'call', verdict: 'refuse', reason }));
}

function pathOf(part: Content): string | undefined {
  return isIdentified(part) ? [ATTACHMENTS_PATH, safeName(part.id), safeName(nameOf(part))].join('/') : undefined;
}

/** What `infer` is for a loop that a harness runs: it tells the agent what is new, and logs what the agent then does. */
export async function agentStep(
  host: Host,
  input: Step['input'],
  offer: Offer,
  call: ModelCall,
): Promise<InferOutcome> {
  const { cancellationSignal, info } = Context.current();
  const step = { host, input, offer, call, checks: new Checks(host, input, offer) };
  try {
    return await Stay.use(host, input, offer, cancellationSignal, (stay) => advance(step, stay));
  } catch (error) {
    if (!(error instanceof AgentError) || cancellationSignal.aborted) throw error;
    if (!error.isFinal && info.attempt < Math.min(STARTS, input.attempts ?? STARTS)) throw error;
    return { kind: 'failed', error: { code: 'agent_failed', message: error.message } };
  }
}

/** False if the bookmark is of another log, as in a fork that was salvaged from one with a gap. */
async function isOfThisLog({ host, input }: Step, { bookmark }: Stay): Promise<boolean> {
  if (!bookmark || bookmark.told.offset > input.last.offset) return false;
  return (await readRecord(ownLog(host, input.nonce), bookmark.told.offset)).digest === bookmark.told.digest;
}

async function advance(step: Step, stay: Stay): Promise<InferOutcome> {
  const { host, input, offer, call, checks } = step;
  if (!stay.isRunning && !(await isOfThisLog(step, stay))) stay.bookmark = undefined;
  const { bookmark } = stay;
  const from = bookmark ? bookmark.told.offset + 1 : input.from;
  const items = await call.readContext(checks, offer.resolve(input.mode).limits.resultBytes, from);
  if (!items) return { kind: 'checked' };

  const parts = items.flatMap(partsIn).filter(isIdentified);
  const { agent, wasRunning, system } = await stay.agent(
    input,
    input.mode,
    Context.current().cancellationSignal,
    parts,
  );
  const audience = { agent: wasRunning ? 'running' : bookmark ? 'restarted' : 'new', system, pathOf } as const;
  const hasNetwork = present(offer.workspace, 'workspace').sandbox.network;
  const news = newsOf(items, { ...audience, hasNetwork, prepareError: stay.prepareError });
  const isShown = !checks.has('answer');
  let snapshot: string;
  call.unlogged = () => agent.bill.requests;
  try {
    await agent.step(news, (progress) => {
      if (isShown) call.show(progress);
    });
    // An agent stores the results of one response's calls together, so they are not its own until it has sent them on.
    const isMidResponse = offer.driver?.gateway && wasRunning && !news.isUrgent && agent.bill.requests.length === 0;
    snapshot = await stay.save(bookmark && isMidResponse ? bookmark.told : input.last);
  } finally {
    call.noteVerdicts(
      findingsOf(agent.bill).map((finding) => ({ type: 'checked', ...finding })),
      undefined,
    );
  }

  const { requests } = agent.bill;
  call.unlogged = () => requests;
  agent.clearBill();
  const own = requests.findLast(({ isTurn }) => isTurn);
  const doings = agent.take();
  const outcome = await outcomeOf(step, doings, snapshot, own);
  call.unlogged = () => requests.filter((request) => request !== own);
  // A session that ends with its reply has no further use for the process, and its parent needs the folder.
  if (doings.stop && (stay.prepareError || (await originOf(host, input.nonce)).once)) await stay.end();
  return outcome;
}

function joined(first: Prose, second: Prose): Prose {
  return { text: first.text + second.text, reasoning: first.reasoning + second.reasoning };
}

/** Calls that the agent made unasked are one turn, with their results. Its request or its answer is another. */
async function outcomeOf(
  step: Step,
  doings: Doings,
  snapshot: string,
  own: Bill['requests'][number] | undefined,
): Promise<InferOutcome> {
  const { before, done, after, request, stop } = doings;
  const model = own ?? step.offer.resolve(step.input.mode).model;
  const make = (
    prose: Prose,
    calls: readonly ToolCall[],
    usage?: InferenceResult['usage'],
  ): ReturnType<typeof turnOf> => turnOf(step, prose, calls, stop ?? 'paused', { model, usage, snapshot });
  const asked = request ? [request] : [];
  if (done.length === 0)
    return { kind: 'turn', ...(await make(joined(before, after), asked, own?.usage)), stamp: stampNow() };

  const goesOn = request !== undefined || stop !== undefined;
  const first = await make(
    goesOn ? before : joined(before, after),
    done.map(({ call }) => call),
    own?.usage,
  );
  const results = await resultsOf(step, done);
  const second = goesOn ? await make(after, asked) : undefined;
  const entries = [...results, ...(second ? [second.turn] : [])];
  return { kind: 'turn', turn: first.turn, after: entries, error: second?.error, stamp: stampNow() };
}

async function turnOf(
  { host, input, offer, call, checks }: Step,
  { text, reasoning }: Prose,
  calls: readonly ToolCall[],
  stop: Stop,
  { model, usage, snapshot }: Pick<InferenceResult, 'model' | 'usage'> & { readonly snapshot: string },
): Promise<{ turn: TurnEntry; error?: Failure }> {
  const providerData = reasoning === '' ? undefined : JSON.stringify([{ type: 'reasoning', text: reasoning }]);
  const response = {
    turn: { text, calls, providerData },
    stop: calls.length > 0 ? 'needs_tools' : stop,
    usage,
  } as const;
  const { result, answer, checked, refusal, objection } = await checkAnswer(checks, offer, response, input.last);
  call.noteVerdicts(checked, refusal);
  const marked = { ...result, turn: { ...result.turn, provider: AGENT_PROVIDER } };
  return {
    turn: { ...(await turnEntry(host, input, model, marked, answer)), objection, snapshot },
    error: answer && 'unkept' in answer ? { code: 'invalid_output', message: answer.unkept } : undefined,
  };
}

async function resultsOf({ host, input }: Step, done: readonly (AgentResult & { call: ToolCall })[]): Promise<Entry[]> {
  const { segments } = ownLog(host, input.nonce);
  const bodies = await Promise.all(done.map(({ call, text }) => segments.store(textBody(call.id, text), 'The result')));
  const share = jsonBytes(bodies) > RESULTS_BYTES ? Math.floor(RESULTS_BYTES / done.length) : Infinity;
  return done.map(({ call: { id, name: tool }, status, text }, call) => {
    const whole = present(bodies[call], 'result');
    const body = jsonBytes(whole) > share ? { value: textBody(id, abridge(text, share / 2)) } : whole;
    return { type: 'result', call, tool, status, body };
  });
}
