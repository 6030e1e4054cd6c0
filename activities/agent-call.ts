import { approvalNews } from '../src/context/agent-news.js';
import { contextOf } from '../src/context/context.js';
import type { AgentResult } from '../src/definition/loop/harness.js';
import { DEFAULT_LIMITS } from '../src/definition/loop/limits.js';
import { errorText } from '../src/messages/text.js';
import { textBody } from '../src/session/calls/results.js';
import { NOT_RUN } from '../src/session/frozen/texts.js';
import type { CallOutcome } from '../src/session/protocol/outcomes.js';
import { plusRequests } from '../src/session/state/spending.js';
import { Stay } from './agent-stay.js';
import { findingsOf } from './agent-step.js';
import { ownLog, type Host } from './host.js';
import { startIfLive } from './liveness.js';
import type { OpenedCall, RunInput } from './tools.js';

const NOT_ASKED_AGAIN: AgentResult = {
  status: 'not_run',
  text: NOT_RUN('it was allowed, but the agent had been stopped meanwhile, and did not ask for the same again.'),
};
const STOPPED = 'it was stopped by an interrupt or a timeout.';

/**
 * What running a tool is for a harness: it allows the agent's request, and waits for the call to end. An agent that was
 * stopped meanwhile is started again, and must first ask for the same. `onStart` is called just before the request is allowed.
 */
export function allowCall(
  host: Host,
  input: RunInput,
  { offer, call, checks }: OpenedCall,
  signal: AbortSignal,
  onStart: () => void,
): Promise<CallOutcome> {
  return Stay.use(host, input, offer, signal, async (stay): Promise<CallOutcome> => {
    const { bookmark } = stay;
    if (!bookmark)
      return { kind: 'not_run', why: 'the agent that asked has been replaced, or its history was erased.' };
    const { agent, wasRunning } = await stay.agent(input, bookmark.mode, signal);
    let hasStarted = false as boolean;
    const allow = (): Promise<AgentResult> => {
      onStart();
      hasStarted = true;
      return agent.allow();
    };
    const asksAgain = async (): Promise<boolean> => {
      const range = { from: bookmark.told.offset + 1, last: input.turn };
      const { entries } = await host.cache.context(ownLog(host, input.nonce), range, DEFAULT_LIMITS.resultBytes);
      return agent.asksAgain(approvalNews(contextOf(entries), call, stay.prepareError), call);
    };
    const run = async (): Promise<CallOutcome> => {
      const isAsking = wasRunning || (await asksAgain());
      const result = isAsking ? await startIfLive(input.stamp, allow) : NOT_ASKED_AGAIN;
      if (!result) return { kind: 'not_run', why: STOPPED };
      const snapshot = await stay.save(bookmark.told);
      const body = await ownLog(host, input.nonce).segments.store(textBody(call.id, result.text), 'The result');
      return { kind: 'result', status: result.status, body, snapshot };
    };
    const outcome = await run().catch((error: unknown): CallOutcome => ({
      kind: hasStarted ? 'unknown' : 'not_run',
      why: signal.aborted ? STOPPED : errorText(error),
    }));
    const { bill } = agent;
    agent.clearBill();
    checks.findings.push(...findingsOf(bill));
    if (outcome.kind !== 'result' || stay.prepareError) await stay.end();
    return { ...outcome, ...plusRequests({}, bill.requests) };
  });
}
