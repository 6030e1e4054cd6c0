import { isDeepStrictEqual } from 'node:util';
import type { Sent } from './callers.js';
import { entries, type Trace } from './evidence.js';
import { answerTo } from './model.js';
import type { Stop } from './saboteur.js';

// Each check gives its violations, as sentences that name the session.

export function userTexts({ transcript }: Trace): string[] {
  return transcript.flatMap((message) => (message.role === 'user' && 'text' in message ? [message.text] : []));
}

/** Each accepted message is in the log and the transcript once, in its sender's order, and has its own answer. */
export function* checkMessages(trace: Trace, sent: readonly Sent[]): Generator<string> {
  const ids = sent.map(({ id }) => id);
  const views = { log: entries([trace], 'message').map(({ id }) => id), transcript: userTexts(trace) };
  for (const [view, found] of Object.entries(views)) {
    if (!isDeepStrictEqual(found, ids))
      yield `${trace.id} accepted [${ids.join()}], and its ${view} has [${found.join()}].`;
  }
  for (const { id, reply } of sent) {
    const logged = entries([trace], 'reply').filter((entry) => entry.ids.includes(id));
    const answers = logged.filter(({ outcome }) => outcome === 'answered').map(({ text }) => text);
    const agrees =
      reply?.outcome === 'answered'
        ? reply.text === answerTo(id) && isDeepStrictEqual(answers, [reply.text])
        : reply?.outcome === 'failed' && logged.length > 0 && answers.length === 0;
    if (!agrees)
      yield `${id} got the reply ${JSON.stringify(reply ?? null)}, and the log has ${JSON.stringify(logged)}.`;
  }
}

/** Each call is followed by exactly one result, in call order. */
export function* checkTranscript({ id, transcript, error }: Trace): Generator<string> {
  if (error) yield `${id} cannot be read: ${error}`;
  let open: string[] = [];
  for (const [index, message] of transcript.entries()) {
    if (message.role === 'tool') {
      if (open.shift() !== message.callId) yield `${id}: message ${index} is a result out of place.`;
      continue;
    }
    if (open.length > 0) yield `${id}: message ${index} follows a call that has no result.`;
    open = 'turn' in message ? message.turn.calls.map((call) => call.id) : [];
  }
  if (open.length > 0) yield `${id} ends with a call that has no result.`;
}

/** A delegate whose exchange failed ends as a failed workflow. One that was stopped may have ended first. */
export function* checkEnded(trace: Trace, stop: Stop | undefined): Generator<string> {
  if (stop && trace.status === { cancel: 'CANCELLED', terminate: 'TERMINATED' }[stop]) return;
  const failed = trace.isDelegate && entries([trace], 'reply').at(-1)?.outcome === 'failed';
  if (trace.status === (failed ? 'FAILED' : 'COMPLETED')) return;
  yield `${trace.id} is ${trace.status}. Its last entry is ${JSON.stringify(trace.log.at(-1) ?? null).slice(0, 300)}`;
}

/** Each delegate has one task, which no other has, and its parent knows of it. */
export function* checkDelegates(traces: readonly Trace[]): Generator<string> {
  const known = new Set(entries(traces, 'delegated').map(({ session }) => session));
  const seen = new Set<string>();
  for (const trace of traces.filter(({ isDelegate, error }) => isDelegate && !error)) {
    const [task = '', ...more] = userTexts(trace);
    if (task === '' || more.length > 0) yield `${trace.id} has the tasks [${userTexts(trace).join()}].`;
    if (seen.has(task)) yield `${trace.id} is a second delegate for ${task}.`;
    if (!known.has(trace.id)) yield `${trace.id} is in no parent's log.`;
    seen.add(task);
  }
}
