import { log, metricMeter, proxySinks, workflowInfo, type Sinks } from '@temporalio/workflow';
import type { Usage } from '../src/messages/values.js';
import type { Entry } from '../src/session/log/entries.js';
import { toolPolicy } from '../src/session/state/pin.js';
import type { SessionState } from '../src/session/state/state.js';
import { exchangeSpan, traceRefOf, type TraceSink } from '../src/session/views/trace.js';

type Observed = Pick<SessionState, 'origin' | 'exchange' | 'pin' | 'clockAhead'>;

const { longloop: worker } = proxySinks<Sinks & { longloop: TraceSink }>();

/** Has the worker record the span of the exchange that an entry ends. It is called before the entry is applied. */
export function traceExchange(state: Observed, entry: Entry): void {
  const { origin, exchange } = state;
  if (entry.type !== 'reply') return;
  const { workflowId, unsafe } = workflowInfo();
  const ref = traceRefOf(exchange?.opening);
  if (!exchange?.opening || !ref || unsafe.isReplaying) return;
  worker.exchangeEnded({
    loop: origin.loop,
    sessionId: origin.parent?.root ?? workflowId,
    span: exchangeSpan(origin, ref),
    parent: origin.parent?.span,
    caller: exchange.opening.caller,
    began: exchange.opening.time,
    ended: Date.now() + (state.clockAhead ?? 0),
    outcome: entry.outcome,
    errorCode: entry.error?.code,
    usage: entry.usage,
  });
}

/** Logs and counts an entry. Both are silent on replay, and neither holds message text. */
export function observe({ origin: { loop }, pin }: Observed, entry: Entry): void {
  const count = (name: string, amount: number, tags: Record<string, string> = {}): void => {
    if (amount > 0) metricMeter.createCounter(`longloop_${name}`).add(Math.round(amount), { loop, ...tags });
  };
  const note = (level: 'info' | 'warn', message: string, fields: Record<string, unknown> = {}): void => {
    log[level](message, { sessionId: workflowInfo().workflowId, loop, ...fields });
  };
  const countTokens = (usage: Usage | undefined): void => {
    count('tokens', usage?.inputTokens ?? 0, { direction: 'input' });
    count('tokens', usage?.outputTokens ?? 0, { direction: 'output' });
    // Counters hold whole numbers.
    count('cost_microdollars', (usage?.cost ?? 0) * 1e6);
  };

  switch (entry.type) {
    case 'turn':
    case 'spent':
      countTokens(entry.usage);
      if (entry.type === 'turn' && entry.fallback) count('fallback_turns', 1);
      break;
    case 'result': {
      // A name that the model made up would be text in a tag, and a series of its own.
      const known = pin && (toolPolicy(pin, entry.tool) !== undefined || pin.manifest.delegates.includes(entry.tool));
      const tool = known ? entry.tool : 'unknown';
      count('tool_calls', 1, { tool, status: entry.status });
      if (entry.status === 'unknown') note('warn', 'The outcome of a call is unknown', { tool });
      break;
    }
    case 'reply':
      count('replies', 1, { outcome: entry.outcome });
      note(entry.error ? 'warn' : 'info', 'Exchange ended', { outcome: entry.outcome, code: entry.error?.code });
      break;
    case 'checked':
      count('check_verdicts', 1, { check: entry.check, verdict: entry.verdict });
      break;
    case 'paused':
      count('pauses', 1);
      note('warn', 'Exchange paused by an outage', { code: entry.error.code, delayMs: entry.delayMs });
      break;
    case 'blocked':
      count('sessions_blocked', 1);
      note('warn', 'Session blocked by drift', { fields: entry.drift.changes.map(({ field }) => field) });
      break;
    case 'unblocked':
      note('info', 'Session unblocked');
      break;
    case 'adopted':
      note('info', 'Session adopted a change', { fields: entry.changes.map(({ field }) => field) });
      break;
    case 'approval_requested':
    case 'held':
      note('info', 'A call waits for a person', { request: entry.id, tool: entry.tool });
      break;
    case 'late_result':
      if (entry.call === undefined) note('warn', 'A result arrived after its call was given up', { tool: entry.tool });
      break;
    case 'delivery_failed':
      note('warn', 'A delivery was given up', { offset: entry.of, code: entry.error.code });
      break;
    case 'log_lost':
      note('warn', 'Part of the log is lost', { segment: entry.segment });
      break;
    case 'signal_refused':
    case 'compaction_failed':
      note('warn', entry.type === 'signal_refused' ? 'Signal refused' : 'Compaction failed', {
        code: entry.error.code,
      });
      break;
    default:
  }
}
