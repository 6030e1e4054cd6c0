import type { Status } from '../../client/read/status.js';
import { markCost, markEstimate, type Message, type Usage } from '../../messages/values.js';
import type { Attribution, Ending, Failure, Pending } from '../../session/log/entries.js';
import { changeText } from '../../session/frozen/texts.js';
import type { Change, Drift } from '../../session/state/pin.js';
import { textsOf, type TextChange } from '../../session/log/policy-texts.js';
import type { LastReply, Paused } from '../../session/views/status.js';
import type { WaitStatus } from '../../session/log/wait-entries.js';
import { diffLines } from './diff-text.js';
import { commandLine, type OperatorOptions } from '../options.js';
import { oneLine, plain, visible } from './safe-text.js';
import { labelOf } from '../../messages/attachments.js';

const NAMED = 5;
const UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000 };

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

const DOLLARS = new Intl.NumberFormat('en-US', {
  minimumFractionDigits: 2,
  maximumFractionDigits: 6,
  useGrouping: false,
});

/** Is empty if no price is known. */
export function costText(usage: Partial<Usage> = {}): string {
  return usage.cost === undefined ? '' : markCost(`$${DOLLARS.format(usage.cost)}`, usage);
}

export function usageText(usage: Usage): string {
  return [markEstimate(counted(usage.totalTokens, 'token'), usage), costText(usage)].filter(Boolean).join(', ');
}

/** Gives the first few names of a list, and says how many more there are. */
export function someOf(names: readonly string[]): string {
  const more = names.length - NAMED;
  return oneLine(names.slice(0, NAMED).join(', ')) + (more > 0 ? ` and ${more} more` : '');
}

export function messageText(message: Message): string {
  if ('turn' in message) return message.turn.text;
  if ('text' in message) return message.text;
  if ('content' in message) return message.content;
  return message.parts
    .map((part) => {
      if (part.type === 'text') return part.text;
      if (part.type === 'imageUrl') return `[image ${part.url}]`;
      if (part.type === 'attachment') return `[${labelOf(part)}]`;
      return `[${part.type === 'inlineFile' ? part.fileName : part.mimeType}]`;
    })
    .join('\n');
}

export function attributed(text: string, { actor, reason }: Attribution): string {
  return oneLine(`${text}${actor ? ` by ${actor}` : ''}${reason ? `: ${reason}` : ''}`);
}

export function outcomeText({ outcome, limit, error, refusal }: Ending): string {
  if (refusal) return oneLine(`The check ${refusal.check} refused: ${refusal.reason}`);
  if (outcome === 'limit') return `The exchange reached its limit of ${limit ?? 'work'}.`;
  if (outcome === 'failed') return `The exchange failed: ${error?.message ?? 'no reason was given'}`;
  return outcome === 'refused' ? 'The model refused.' : `The exchange was ${outcome}.`;
}

/** Shows each change. Where its texts are known, their word diff stands in place of the digests. */
export function changeLines(changes: readonly Change[], texts: readonly TextChange[] = []): string[] {
  const linesOf = (change: Change): string[] => {
    const own = textsOf(change, texts);
    const isText = own.some(({ field }) => field === change.field);
    return [...(isText ? [] : [visible(changeText(change))]), ...own.flatMap(diffLines)];
  };
  return changes.flatMap(linesOf).map((line) => `  ${line}`);
}

export function driftLines({ changes, delegate }: Drift, texts: readonly TextChange[] = []): string[] {
  const subject = delegate ? `The delegate ${oneLine(delegate)}` : 'The session';
  return [`${subject} is blocked, because the worker's loop has changed:`, ...changeLines(changes, texts)];
}

export function driftWayOut(session: string, { fingerprint }: Drift, options: OperatorOptions): string {
  if (!fingerprint) return 'Run a worker that has the loop and accepts its context.';
  return `Roll the worker back, or accept the change: ${commandLine(options, 'adopt', session, '--fingerprint', fingerprint)}`;
}

/** Says how long a time span is, in its largest whole unit. */
export function spanText(ms: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, length]) => ms >= length) ?? ['s', 1_000];
  return `${Math.max(0, Math.floor(ms / size))}${unit}`;
}

export function ago(time: number): string {
  return `${spanText(Date.now() - time)} ago`;
}

function untilText(time: number | undefined): string {
  return time === undefined ? '' : ` until ${new Date(time).toISOString()}`;
}

/** Says what a call waits for. A question is shown as a request instead. */
export function waitText({ tool, kind, event, type, until, background }: Omit<WaitStatus, 'id' | 'since'>): string {
  const what = kind === 'time' ? '' : ` for the ${kind} ${JSON.stringify(event ?? type)}`;
  return visible(`${tool} waits${background ? ' in the background' : ''}${what}${untilText(until)}`);
}

function waitLines(session: string, wait: WaitStatus, options: OperatorOptions): string[] {
  return [
    `${waitText(wait)}.`,
    ...(wait.event === undefined ? [] : [`To send it: ${commandLine(options, 'notify', session, wait.event)}`]),
    `To cancel:  ${commandLine(options, 'cancel-wait', session, wait.id)}`,
  ];
}

export function lastReplyText({ outcome, code }: LastReply): string {
  return code === undefined ? outcome : `${outcome} (${code})`;
}

/**
 * Shows a request. A person decides by it, so nothing is shortened. The parsed input is what the tool will get, and it
 * has a line of its own unless it reads exactly like the model's arguments.
 */
export function requestLines(request: Pending): string[] {
  const { kind, tool, arguments: written, input, delegate, expiresAt, since, replaces, reason } = request;
  const parsed = input === undefined ? written : JSON.stringify(input);
  const call = `${visible(tool)}${delegate ? ` (called by the delegate ${visible(delegate)})` : ''}`;
  const until = untilText(expiresAt);
  if (kind === 'question') {
    const { question = '', choices = [] } = request;
    const lines = [...plain(question).split('\n'), ...choices.map((choice) => `- ${visible(choice)}`)];
    return [`${call} waits for an answer${until}:`, ...lines.map((line) => `  ${line}`)];
  }
  const state = kind === 'approval' ? `waits for approval${until}` : 'may or may not have had its effect';
  const cause = kind === 'approval' ? 'A check asks for this approval' : 'The cause';
  return [
    `${call} ${state}:`,
    `  ${visible(written)}`,
    ...(parsed === written ? [] : ['The tool will get this input:', `  ${visible(parsed)}`]),
    ...(reason?.split('\n').map((line) => `${cause}: ${visible(line)}`) ?? []),
    ...(replaces === undefined
      ? []
      : [`It replaces the request ${replaces}, because the tool or its arguments have changed.`]),
    ...(since === undefined || Date.now() - since < UNITS.m ? [] : [`It was asked ${ago(since)}.`]),
  ];
}

/** Says how to see the diff of a request that is for the files of a workspace. */
export function diffHint(session: string, { id, workspace }: Pending, options: OperatorOptions): string[] {
  return workspace
    ? [`It has a diff of files. To see it: ${commandLine(options, 'diff', session, '--request', id)}`]
    : [];
}

export function pendingLines(session: string, request: Pending, options: OperatorOptions): string[] {
  const command = (name: string, ...flags: string[]): string =>
    commandLine(options, name, session, request.id, ...flags);
  const ways: Record<Pending['kind'], string[]> = {
    approval: [`To approve: ${command('approve')}`, `To deny:    ${command('deny')}`],
    unknown_outcome: [
      `To give its result: ${command('settle', '--result', '<text>')}`,
      `To run it again:    ${command('settle', '--rerun')}`,
    ],
    question: [`To answer: ${command('answer', '<text>')}`],
  };
  return [...requestLines(request), ...diffHint(session, request, options), ...ways[request.kind]];
}

export function retryText({ attempt, error }: { attempt: number; error: Failure }): string {
  return oneLine(`Attempt ${attempt} of the model call failed, and it will be tried again: ${error.message}`);
}

function pausedLines({ since, nextAt, until, error }: Paused): string[] {
  const next = `It tries again in ${spanText(nextAt - Date.now())}, and goes on trying${untilText(until)}.`;
  return [`An outage paused the exchange ${ago(since)}. ${next}`, `  ${oneLine(error.message)}`];
}

/** The split is left out if it would only repeat the first line of the status. */
function modelLines({ model, usageByModel }: Status): string[] {
  if (usageByModel.every(({ provider, name }) => provider === model?.provider && name === model.name)) return [];
  return usageByModel.map(
    ({ provider, name, usage }) => `  ${oneLine(`Used on ${provider}/${name}`)}: ${usageText(usage)}`,
  );
}

function detailLines({ labels, context, startedAt, activeAt, lastReply, stalledSince }: Status): string[] {
  const details = {
    Labels: labels.join(', '),
    Context: context === undefined || context === null ? undefined : JSON.stringify(context),
    Stalled: stalledSince && `no worker has taken its work since ${new Date(stalledSince).toISOString()}`,
    Started: startedAt && new Date(startedAt).toISOString(),
    'Last active': activeAt && ago(activeAt),
    'Last reply': lastReply && lastReplyText(lastReply),
  };
  return Object.entries(details).flatMap(([name, text]) => (text ? [`  ${name}: ${visible(text)}`] : []));
}

export function statusLines(
  session: string,
  status: Status,
  options: OperatorOptions,
  texts?: readonly TextChange[],
): string[] {
  const { state, loop, mode, model, usage, queued, drift, pending, waits, retry, paused } = status;
  const facts = [
    `loop ${loop}`,
    mode && `mode ${mode}`,
    model && `model ${model.provider}/${model.name}`,
    usageText(usage),
    queued > 0 && `${counted(queued, 'message')} queued`,
  ];
  return [
    oneLine(`${session} is ${state} (${facts.filter(Boolean).join(', ')})`),
    ...detailLines(status),
    ...modelLines(status),
    ...(paused ? pausedLines(paused) : []),
    ...(retry ? [retryText(retry)] : []),
    ...(drift ? [...driftLines(drift, texts), driftWayOut(session, drift, options)] : []),
    ...pending.flatMap((request) => pendingLines(session, request, options)),
    ...waits.flatMap((wait) => waitLines(session, wait, options)),
  ];
}
