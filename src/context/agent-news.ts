import { partsIn } from '../messages/attachments.js';
import { abridge } from '../messages/text.js';
import type { AssistantTurn, Content, Message, ToolCall } from '../messages/values.js';
import { NOT_RUN, WHY, WORKSPACE_TEXT } from '../session/frozen/texts.js';
import type { ConversationItem } from './conversation.js';

// An agent keeps its own history, so it is told only what the log has gained since its last step. One that was restarted is
// also told how that step ended: it would take a call that never ran for one that was killed, and may have lost a result.

/** Marks the turns that an agent has in its own history. */
export const AGENT_PROVIDER = { kind: 'custom', name: 'acp' } as const;

const RESULT_BYTES = 4_000;
const RECORD_BYTES = 200_000;

const RESTARTED =
  'Your process was stopped and has been started again. Whatever it had left running has ended. What follows is ' +
  'right, even where your own history says that a call failed or was interrupted.';
const ROLLED_BACK = 'Anything that you did after that was undone in the files.';
const MAY_HAVE_ESCAPED = 'If it used the network, it may have had its effect there.';
const NEW_TO_YOU = 'This conversation began without you. The files are as it left them. Here is its record.';

export interface Audience {
  /** `running` has made the last step itself, `restarted` has it only from its files, and `new` has no history. */
  readonly agent: 'running' | 'restarted' | 'new';
  readonly hasNetwork: boolean;
  /** A system text that it has not had. */
  readonly system?: string;
  /** Why the workspace's `prepare` has failed, if it has. */
  readonly prepareError?: string;
  /** Says where the agent can read an attachment. */
  readonly pathOf: (part: Content) => string | undefined;
}

function tagged(tag: string, text: string): string {
  return `<${tag}>\n${text}\n</${tag}>`;
}

/** One line of JSON, in which no text of a tool's can close a tag and so pass for the user's words. */
function line(value: unknown): string {
  return JSON.stringify(value).replaceAll('</', '<\\/');
}

/** The error may quote what a command wrote. */
function unprepared(prepareError: string | undefined): string[] {
  return prepareError === undefined ? [] : [line(WORKSPACE_TEXT.unprepared(prepareError))];
}

function isOwn({ message, cutOff }: ConversationItem): boolean {
  const provider = 'turn' in message ? message.turn.provider : undefined;
  return !cutOff && provider?.kind === 'custom' && provider.name === AGENT_PROVIDER.name;
}

function callsOf(message: Message): AssistantTurn['calls'] {
  return 'turn' in message ? message.turn.calls : [];
}

function textOf(item: ConversationItem, { pathOf }: Pick<Audience, 'pathOf'>): string {
  const { message } = item;
  if ('turn' in message) return message.turn.text;
  const own = 'text' in message ? [message.text] : 'content' in message ? [message.content] : [];
  const parts = partsIn(item).map((part) => {
    if (part.type === 'text') return part.text;
    return `[Attached: ${part.type === 'imageUrl' ? part.url : (pathOf(part) ?? 'a file that is lost')}]`;
  });
  return [...own, ...parts].join('\n');
}

/** The lines that say what was said and done. Of its own turns, an agent with a history needs only the results. */
function recordOf(items: readonly ConversationItem[], audience: Pick<Audience, 'agent' | 'pathOf'>): string[] {
  let calls: readonly ToolCall[] = [];
  return items.flatMap((item) => {
    const { message, status = 'ok', cutOff, note } = item;
    const text = textOf(item, audience);
    if (message.role === 'tool') {
      const call = calls.find(({ id }) => id === message.callId);
      const [given, result] = [call?.arguments ?? '', text].map((whole) => abridge(whole, RESULT_BYTES));
      return line({ call: call?.name, arguments: given, status, result });
    }
    calls = callsOf(message);
    if (text === '' || (isOwn(item) && audience.agent !== 'new')) return [];
    return line({ from: note ?? message.role, text, ...(cutOff && { interrupted: true }) });
  });
}

/** Gives the prompt for the items that an agent has not been told, and whether one that is at work must stop to hear it. */
export function newsOf(items: readonly ConversationItem[], audience: Audience): { text: string; isUrgent: boolean } {
  const { agent, hasNetwork, system, prepareError } = audience;
  const lastDone = items.findLastIndex(({ message }) => message.role === 'assistant' || message.role === 'tool');
  const [past, fresh] = [items.slice(0, lastDone + 1), items.slice(lastDone + 1)];
  // A running agent has seen its own calls end. It learns of a refusal from the answer to its request, but not why.
  const isRefusal = ({ status }: ConversationItem): boolean => status === 'denied' || status === 'not_run';
  const hasReason = (item: ConversationItem): boolean =>
    item.status === 'denied' && textOf(item, audience) !== NOT_RUN(WHY.denied());
  const unknown = agent === 'running' ? past.filter((item) => item.message.role !== 'tool' || isRefusal(item)) : past;

  const record = abridge(recordOf(unknown, audience).join('\n'), RECORD_BYTES);
  const preface = { running: 'This is how your last request ended.', restarted: RESTARTED, new: NEW_TO_YOU }[agent];
  const ending = agent === 'restarted' ? [ROLLED_BACK, ...(hasNetwork ? [MAY_HAVE_ESCAPED] : [])].join(' ') : '';
  const told = fresh.map((item) => {
    const text = textOf(item, audience);
    if (item.note)
      return tagged(item.note === 'briefing' ? 'briefing' : 'note', item.note === 'outcome' ? line(text) : text);
    // An agent would take it for one of its own commands, such as one that turns its questions off.
    return /^\s*[/$!]/.test(text) ? tagged('message', text) : text;
  });
  const text = [
    ...(system ? [tagged('instructions', system)] : []),
    ...(record ? [tagged('note', [preface, record, ending].join('\n').trim())] : []),
    ...unprepared(prepareError).map((note) => tagged('note', note)),
    ...(told.length > 0 ? told : ['Go on.']),
  ].join('\n\n');
  return { text, isUrgent: fresh.length > 0 || past.some(hasReason) };
}

/**
 * The prompt for an agent that was stopped while its request waited, now that the request is allowed. The items are those
 * up to the request's turn.
 */
export function approvalNews(
  items: readonly ConversationItem[],
  { arguments: text }: ToolCall,
  prepareError?: string,
): string {
  const record = recordOf(items, { agent: 'restarted', pathOf: () => undefined });
  const approved =
    'The request below was waiting for a decision, and has not run. It is now approved. Make the same call again, with ' +
    'exactly the same input, before you do anything else.';
  return tagged(
    'note',
    [RESTARTED, ...record, ...unprepared(prepareError), approved, text.replaceAll('</', '<\\/')].join('\n'),
  );
}
