import type { WatchEvent } from '../../client/read/watch.js';
import { abridge } from '../../messages/text.js';
import type { Message, ToolCall } from '../../messages/values.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import type { TextChange } from '../../session/log/policy-texts.js';
import type { WaitEndedEntry } from '../../session/log/wait-entries.js';
import { oneLine, plain, PlainStream, visible } from './safe-text.js';
import { print, write } from './terminal.js';
import {
  attributed,
  changeLines,
  costText,
  counted,
  messageText,
  outcomeText,
  retryText,
  spanText,
  waitText,
} from './wording.js';
import { withIds } from '../../context/attachment-ids.js';

/** A labelled piece of a transcript. `event` is what the session did, as opposed to what was said. */
type Row = readonly [label: Message['role'] | 'call' | 'input' | 'result' | 'source' | 'state' | 'event', text: string];

export const DISCARDED = 'The text above was cut short, and is not part of the conversation.';

const CUT_OFF = 'The text above was cut off by an interrupt. It stays in the conversation.';

const ABRIDGED_BYTES = 1_000;
const INDENT = ' '.repeat(17);

function callRows(calls: readonly ToolCall[]): Row[] {
  return calls.map((call) => ['call', visible(`${call.name} ${call.arguments}`)]);
}

/** Returns the rows that follow a turn's text: each source that it cites, the fallback that served it, and a mark if it was cut off. */
function turnNotes({ citations = [], stop, fallback, model }: Extract<LogEntry, { type: 'turn' }>): Row[] {
  const sources = new Set(citations.map(({ title, url }) => [title, url].filter(Boolean).join(' ')).filter(Boolean));
  const rows = Array.from(sources, (source): Row => ['source', oneLine(source)]);
  if (fallback && model) rows.push(['event', oneLine(`Served by the fallback ${model.provider}/${model.name}`)]);
  return stop === 'interrupted' ? [...rows, ['event', CUT_OFF]] : rows;
}

const WAIT_ENDS: Record<Exclude<WaitEndedEntry['cause'], 'answer'>, string> = {
  time: 'The wait ended: its time has come',
  event: 'The wait ended with its event',
  finished: 'The wait ended: the work has finished',
  failed: 'The wait ended: the work has failed',
  unknown: 'The wait ended: the work timed out, and its outcome is unknown',
  timeout: 'The wait timed out',
  cancelled: 'The wait was cancelled',
};

function waitingText({ tool, wait, time }: Extract<LogEntry, { type: 'waiting' }>): string {
  const { kind, event, question, at, afterMs, timeoutMs } = wait;
  if (question !== undefined) return `${oneLine(tool)} asks: ${question}`;
  const until = Math.min(afterMs === undefined ? (at ?? Infinity) : time + afterMs, time + (timeoutMs ?? Infinity));
  return waitText({
    ...{ tool, kind, event, type: (wait.workflow ?? wait.activity)?.type },
    ...(until < Infinity && { until }),
    ...(wait.background !== undefined && { background: true }),
  });
}

const VERDICTS = { refuse: 'refused', replace: 'replaced', ask: 'asks for approval of', retry: 'sent back' };

function verdictText({
  check,
  on,
  verdict,
  reason,
  source,
  tool = 'an imported call',
}: Extract<LogEntry, { type: 'checked' }>): string {
  const subject = {
    message: 'a message',
    call: `the call to ${tool}`,
    result: `the result of ${tool}`,
    answer: 'the answer',
  };
  return attributed(`The check ${check} ${VERDICTS[verdict]} ${source ? `a text (${source})` : subject[on]}`, {
    reason,
  });
}

function replyText(reply: Extract<LogEntry, { type: 'reply' }>): string | undefined {
  const cost = costText(reply.usage);
  return (
    [reply.outcome !== 'answered' && outcomeText(reply), cost && `The exchange cost ${cost}`]
      .filter(Boolean)
      .join('\n') || undefined
  );
}

function eventText(entry: LogEntry, texts: readonly TextChange[]): string | undefined {
  switch (entry.type) {
    case 'adopted':
      return [attributed('A change was adopted', entry), ...changeLines(entry.changes, texts)].join('\n');
    case 'blocked':
      return ['Blocked by a changed loop', ...changeLines(entry.drift.changes, texts)].join('\n');
    case 'unblocked':
      return 'No longer blocked';
    case 'mode':
      return attributed(`Mode set to ${entry.mode ?? 'the base'}`, entry);
    case 'approval_withdrawn':
      return 'The approval request is withdrawn, because the tool or its arguments have changed';
    case 'detached':
      return 'The call goes on while the session rolls over';
    case 'told':
      return `The model is told of the late result at entry ${entry.result.offset}`;
    case 'log_lost':
      return `Entries ${entry.from} to ${entry.to - 1} are lost, in whole or in part, with the segment ${entry.segment}`;
    case 'decision':
      if (!entry.approved) return attributed('Denied', entry);
      return entry.arguments === undefined
        ? attributed('Approved', entry)
        : `${attributed('Approved with edits', entry)}\n${visible(entry.arguments)}`;
    case 'waiting':
      return waitingText(entry);
    case 'wait_ended':
      // The `answered` entry just before it has said all that there is to say of an answer.
      return entry.cause === 'answer' ? undefined : attributed(WAIT_ENDS[entry.cause], entry);
    case 'answered':
      return attributed('Answered', { actor: entry.actor, reason: entry.answer });
    case 'notified':
      return visible(`The event ${JSON.stringify(entry.event)} came`);
    case 'delivery_failed':
      return `The application was never told of entry ${entry.of}: ${entry.error.message}`;
    case 'held':
      return `The outcome of ${entry.tool} is unknown: ${entry.why}`;
    case 'settled':
      return attributed(entry.rerun ? 'Another run was asked for' : 'Settled', entry);
    case 'delegated':
      return `Delegated to the session ${entry.session}`;
    case 'stopping':
      return entry.outcome === 'interrupted' ? attributed('Interrupted', entry) : undefined;
    case 'reply':
      return replyText(entry);
    case 'checked':
      return [verdictText(entry), entry.replacement].filter(Boolean).join('\nThe model reads: ');
    case 'paused':
      return oneLine(`Paused for ${spanText(entry.delayMs)} by an outage: ${entry.error.message}`);
    case 'resumed':
      return attributed('Resumed', entry);
    case 'hidden':
      return `Earlier content is hidden from the model: ${entry.reason}`;
    case 'compaction':
      return `The model now sees a summary of what came before entry ${entry.keepFrom}`;
    case 'compaction_failed':
      return `Compaction failed: ${entry.error.message}`;
    case 'signal_refused':
      return `A signal was refused: ${entry.error.message}`;
    case 'workspace':
      return 'The workspace is set up';
    case 'instance_lost':
      return "The instance of the loop's tool factories is lost";
    case 'forked':
      return `Forked from ${oneLine(entry.from)}`;
    case 'erased':
      return attributed(`A text was erased in ${counted(entry.count, 'place')}`, entry);
    case 'closing':
      return attributed('Closed', entry);
    default:
      return undefined;
  }
}

/** Returns the rows that show an entry. An entry that is only bookkeeping has none. */
export function rowsOf(entry: LogEntry, texts: readonly TextChange[] = []): Row[] {
  const named = withIds(entry);
  const rows = mainRows(named, texts);
  if (entry.type === 'message' && entry.actor) rows.push(['event', attributed('Sent', entry)]);
  if (entry.type === 'notified' && entry.payload !== undefined) rows.push(['input', jsonText(entry.payload)]);
  if (named.type === 'notified' && named.message) rows.push(['input', messageText(named.message)]);
  if ('state' in entry && entry.state) rows.push(['state', jsonText(entry.state)]);
  if ('call' in entry && 'snapshot' in entry && entry.snapshot)
    rows.push(['event', `Changed files: see diff --since ${entry.offset} --at ${entry.offset + 1}`]);
  if (entry.type === 'late_result' && entry.filesRolledBack)
    rows.push(['event', 'Its changes to files were rolled back']);
  return rows;
}

function jsonText(value: unknown): string {
  return visible(JSON.stringify(value));
}

function mainRows(entry: LogEntry, texts: readonly TextChange[]): Row[] {
  if (entry.type === 'note') return [['system', entry.text]];
  if (entry.type === 'approval_requested') {
    const input: Row[] = entry.input === undefined ? [] : [['input', jsonText(entry.input)]];
    return [['event', `Approval asked for ${entry.tool}`], ...input];
  }
  if (entry.type === 'result' || entry.type === 'late_result') {
    const lateness =
      entry.type === 'result'
        ? entry.late && 'arrived late'
        : entry.call === undefined
          ? 'arrived late'
          : 'from the background';
    const marks = [entry.status !== 'ok' && entry.status.replace('_', ' '), lateness].filter(Boolean);
    const status = marks.length === 0 ? '' : ` (${marks.join(', ')})`;
    const attached = entry.attachments ? `\n${messageText({ role: 'user', parts: entry.attachments })}` : '';
    return [['result', `${oneLine(entry.tool)}${status}: ${messageText(entry.message)}${attached}`]];
  }
  if (entry.type === 'message' || entry.type === 'imported' || entry.type === 'turn') {
    const message: Message = entry.type === 'turn' ? { role: 'assistant', turn: entry.turn } : entry.message;
    const text = messageText(message);
    const said: Row[] = text === '' ? [] : [[message.role === 'tool' ? 'result' : message.role, text]];
    const notes = entry.type === 'turn' ? turnNotes(entry) : [];
    return [...said, ...notes, ...callRows('turn' in message ? message.turn.calls : [])];
  }
  const text = eventText(entry, texts);
  return text === undefined ? [] : [['event', text]];
}

/** Returns the piece of the model's text that the event carries, if any. */
export function streamedText(event: WatchEvent): string {
  if (event.type !== 'progress') return '';
  return event.progress.type === 'text' || event.progress.type === 'refusal' ? event.progress.text : '';
}

/** Prints a log on stdout. Text is indented past the labels, so that none can pose as another row. */
export class Transcript {
  readonly #full: boolean;
  #streaming?: PlainStream;

  constructor({ full = false }: { full?: boolean }) {
    this.#full = full;
  }

  entry(entry: LogEntry, rows = rowsOf(entry)): void {
    this.endLine();
    for (const [label, text] of rows) {
      const isCut = !this.#full && ['call', 'input', 'result', 'state'].includes(label);
      write(heading(label, entry.offset), 'dim');
      print(
        indented(plain(isCut ? abridge(text, ABRIDGED_BYTES) : text).trimEnd()),
        label === 'user' ? 'bold' : undefined,
      );
    }
  }

  event(event: WatchEvent): void {
    if (event.type === 'entry') {
      const rows = rowsOf(event.entry).filter(([label]) => label !== 'assistant' || event.entry.type !== 'turn');
      if (rows.length > 0 || event.entry.type === 'turn') this.entry(event.entry, rows);
    } else if (event.type === 'reset') {
      if (this.endLine()) print(heading('event') + DISCARDED, 'dim');
    } else if (event.type === 'retry') {
      print(heading('event') + retryText(event), 'dim');
    } else if (streamedText(event) !== '') {
      if (!this.#streaming) write(heading('assistant'), 'dim');
      this.#streaming ??= new PlainStream();
      write(indented(this.#streaming.write(streamedText(event))));
    }
  }

  /** Ends the line of streamed text. Returns false if there was none. */
  endLine(): boolean {
    const stream = this.#streaming;
    this.#streaming = undefined;
    if (stream) print(stream.end());
    return stream !== undefined;
  }
}

function heading(label: Row[0], offset?: number): string {
  return `${String(offset ?? '').padStart(5)} ${label} `.padEnd(INDENT.length);
}

function indented(text: string): string {
  return text.replaceAll('\n', `\n${INDENT}`);
}
