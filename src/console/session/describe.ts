import { OWN_ACTOR, REASON } from '../../session/frozen/texts.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import type { WaitRequest } from '../../session/log/wait-entries.js';
import { by, duration, plural, spending, words } from '../lib/format.js';
import type { Tone } from '../ui/basics.js';
import type { Call } from './rows.js';

export interface Description {
  readonly text: string;
  readonly tone?: Tone;
  /** Longer text, which is shown on request. */
  readonly more?: string;
}

const VERDICT = { refuse: 'refused', replace: 'replaced', ask: 'asked for approval of', retry: 'sent back' };
const NOTE = {
  briefing: 'Briefing',
  repair: 'Asked the model to correct its answer',
  instance_lost: 'Told the model of the lost instance',
};

function waitText({ kind, at, event, question, workflow, activity }: WaitRequest): string {
  if (kind === 'question') return `Asked: ${question ?? ''}`;
  if (kind === 'time') return `Waits until ${new Date(at ?? 0).toLocaleString()}`;
  return `Waits for the ${kind} ${event ?? (workflow ?? activity)?.type ?? ''}`;
}

const SETTLED_AS: Partial<Record<string, string>> = { ok: ' as succeeded', failed: ' as failed' };
const WAIT_END: Partial<Record<string, string>> = {
  timeout: 'Timed out: nothing came in time',
  cancelled: 'Wait cancelled',
};

function json(value: unknown): string | undefined {
  return value === undefined ? undefined : JSON.stringify(value);
}

/** Says in a line what an entry that is no message, turn or result means. Undefined if a reader can do without it. */
export function describe(entry: LogEntry, { events = [], result }: Partial<Call> = {}): Description | undefined {
  switch (entry.type) {
    case 'pinned':
      return {
        text: `Started on ${entry.pin.manifest.loop}, pinned to ${entry.pin.fingerprints.restore.slice(0, 12)}`,
      };
    case 'blocked':
      return {
        text: `Blocked by a change to ${entry.drift.changes.map(({ field }) => field).join(', ')}`,
        tone: 'bad',
      };
    case 'adopted':
      return { text: `Change adopted${by(entry)}`, tone: 'good' };
    case 'unblocked':
      return { text: 'Unblocked: the workers have the pinned loop again', tone: 'good' };
    case 'mode':
      return { text: `Mode set to ${entry.mode ?? 'the base'}${by(entry)}` };
    case 'note':
      return { text: NOTE[entry.kind], more: entry.text };
    case 'workspace':
      return { text: 'Workspace set up', more: entry.unkept && `Not kept: ${JSON.stringify(entry.unkept)}` };
    case 'instance_lost':
      return { text: "The instance of the loop's tool factories is lost", tone: 'warn' };
    case 'approval_requested': {
      const isAgain = events.some(({ type, offset }) => type === entry.type && offset < entry.offset);
      return { text: `Approval requested${isAgain ? ' again, for the same call' : ''}`, tone: 'warn' };
    }
    case 'approval_withdrawn':
      return { text: 'Request withdrawn, because the tool or its arguments have changed' };
    case 'decision': {
      if (entry.actor === OWN_ACTOR && entry.reason === REASON.approvalExpired)
        return { text: 'Expired: nobody decided in time, so the call did not run', tone: 'warn' };
      const verb = entry.approved ? (entry.arguments === undefined ? 'Approved' : 'Approved with edits') : 'Denied';
      return { text: verb + by(entry), tone: entry.approved ? 'good' : 'bad', more: entry.arguments };
    }
    case 'held':
      return { text: `Held, since its outcome is unknown: ${entry.why}`, tone: 'bad' };
    case 'settled':
      return { text: `${entry.rerun ? 'Run again' : `Settled${SETTLED_AS[result?.status ?? ''] ?? ''}`}${by(entry)}` };
    case 'attempt_lost':
      return { text: 'An attempt was lost', tone: 'warn' };
    case 'waiting':
      return {
        text: waitText(entry.wait) + (entry.wait.background === undefined ? '' : ', in the background'),
        tone: 'busy',
      };
    case 'wait_ended':
      return entry.cause === 'answer'
        ? undefined
        : { text: (WAIT_END[entry.cause] ?? `Wait ended (${entry.cause})`) + by(entry), more: json(entry.value) };
    case 'answered':
      return { text: `Answered${by({ actor: entry.actor, reason: entry.answer })}`, tone: 'good' };
    case 'notified':
      return { text: `Event ${entry.event}`, more: json(entry.payload) };
    case 'late_result': {
      const more = entry.message.role === 'tool' ? entry.message.content : undefined;
      const files = entry.filesRolledBack ? '. Its changes to files were rolled back' : '';
      return { text: `${entry.tool} ended later: ${words(entry.status)}${files}`, more };
    }
    case 'checked': {
      const text = `The check ${entry.check} ${VERDICT[entry.verdict]} the ${entry.source ?? entry.on}${by({ reason: entry.reason })}`;
      return { text, tone: entry.verdict === 'refuse' ? 'bad' : 'warn' };
    }
    case 'paused':
      return { text: `Paused for ${duration(entry.delayMs)}: ${entry.error.message}`, tone: 'warn' };
    case 'spent':
      return { text: `Spent on a summary or a failed attempt: ${spending(entry.usage).join(', ')}` };
    case 'compaction':
      return { text: 'Compacted: from here the model reads a summary of the older conversation', more: entry.summary };
    case 'compaction_failed':
      return { text: `Compaction failed: ${entry.error.message}`, tone: 'warn' };
    case 'hidden':
      return { text: `${plural(entry.offsets.length, 'item')} hidden from the model: ${entry.reason}`, tone: 'warn' };
    case 'stopping':
      return entry.outcome === 'interrupted' ? { text: `Interrupted${by(entry)}`, tone: 'warn' } : undefined;
    case 'reply':
      if (entry.outcome === 'failed') return { text: `Failed: ${entry.error?.message ?? ''}`, tone: 'bad' };
      if (entry.outcome === 'limit') return { text: `Stopped at its limit on ${entry.limit ?? ''}`, tone: 'warn' };
      return entry.outcome === 'refused' ? { text: 'Refused', tone: 'warn' } : undefined;
    case 'resumed':
      return { text: `Resumed${by(entry)}` };
    case 'signal_refused':
      return { text: `A signal was refused: ${entry.error.message}`, tone: 'warn' };
    case 'delivery_failed':
      return { text: `The application could not be told: ${entry.error.message}`, tone: 'bad' };
    case 'log_lost':
      if (entry.offset > entry.from && entry.offset < entry.to) return undefined;
      return { text: `The entries from ${entry.from} to ${entry.to} are lost from storage`, tone: 'bad' };
    case 'forked':
      return { text: `Forked from ${entry.from}` };
    case 'erased':
      return { text: `A text was erased in ${plural(entry.count, 'place')}${by(entry)}`, tone: 'warn' };
    case 'closing':
      return { text: `Session closed${by(entry)}` };
    default:
      return undefined;
  }
}
