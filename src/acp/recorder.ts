import type { SessionUpdate, ToolCallStatus, ToolCallUpdate, ToolKind } from '@agentclientprotocol/sdk';
import { z } from 'zod';
import { AgentError, type AgentResult, type Doings, type Prose } from '../definition/loop/harness.js';
import { safeText } from '../messages/text.js';
import type { Progress, ToolCall } from '../messages/values.js';

const STEP_CHARACTERS = 16 * 2 ** 20;
const ID_BYTES = 256;
const UNREPORTED = 'The agent ended its turn without saying how this call ended.';

/** ACP has no field for a command's output as it comes, so Codex sends it here, and only here. */
const outputChunk = z.object({ terminal_output_delta: z.object({ data: z.string() }) });

/** What the agent has said of one call. */
export class Reported {
  readonly id: string;
  kind: ToolKind | 'plan' = 'other';
  title = '';
  status: ToolCallStatus = 'pending';
  input: unknown;
  output: unknown;
  content: NonNullable<ToolCallUpdate['content']> = [];
  /** It is in the log as a request, so it must not also be logged as done. */
  isLogged = false;
  #streamed = '';

  constructor(id: string) {
    this.id = id;
  }

  get isOver(): boolean {
    return this.status === 'completed' || this.status === 'failed';
  }

  get result(): AgentResult {
    if (!this.isOver) return { status: 'unknown', text: UNREPORTED };
    const shown = this.content.flatMap((item) => {
      if (item.type === 'diff') return `Changed ${item.path}`;
      return item.type === 'content' && item.content.type === 'text' ? item.content.text : [];
    });
    const raw = typeof this.output === 'string' ? this.output : this.output == null ? '' : JSON.stringify(this.output);
    const status = this.status === 'completed' ? 'ok' : 'failed';
    return { status, text: shown.join('\n') || this.#streamed || raw || (status === 'ok' ? 'Done.' : 'Failed.') };
  }

  update({ kind, title, status, rawInput, rawOutput, content, _meta }: ToolCallUpdate): void {
    this.kind = kind ?? this.kind;
    this.title = title ?? this.title;
    this.status = status ?? this.status;
    this.input = rawInput ?? this.input;
    this.output = rawOutput ?? this.output;
    this.content = content ?? this.content;
    this.#streamed += outputChunk.safeParse(_meta).data?.terminal_output_delta.data ?? '';
  }
}

/** Gives the whole input of a call, if it can be told. */
export type InputOf = (call: Reported) => unknown;

function nothing(): { text: string; reasoning: string } {
  return { text: '', reasoning: '' };
}

/** Collects an agent's updates until a step takes them. */
export class Recorder {
  /** While it is set, updates are dropped: they replay a history, or mourn a turn that we have cancelled. */
  isMuted = true;
  readonly #inputOf: InputOf;
  readonly #calls = new Map<string, Reported>();
  readonly #announced = new WeakSet<Reported>();
  #onProgress?: (progress: Progress) => void;
  /** What it said before its last unasked call ended, if one has. */
  #before?: Prose;
  #after = nothing();
  #plans = 0;
  #characters = 0;

  constructor(inputOf: InputOf) {
    this.#inputOf = inputOf;
  }

  get hasText(): boolean {
    return this.#joined.text !== '';
  }

  /** The calls that it has made without asking, and that no step has taken. */
  get unasked(): Reported[] {
    return [...this.#calls.values()].filter(({ isLogged }) => !isLogged);
  }

  /** Watchers get the start of the step's first turn, and nothing else, or a chat would show some text twice. */
  showTo(onProgress: ((progress: Progress) => void) | undefined): void {
    this.#onProgress = onProgress;
    const said = this.#before ?? this.#after;
    for (const type of ['reasoning', 'text'] as const)
      if (said[type] !== '') onProgress?.({ type, blockId: type, text: said[type] });
  }

  dropProse(): void {
    [this.#before, this.#after] = [this.#before && nothing(), nothing()];
  }

  add(update: SessionUpdate): void {
    if (this.isMuted) return;
    if ((this.#characters += JSON.stringify(update).length) > STEP_CHARACTERS)
      throw new AgentError(`The agent sent more than ${STEP_CHARACTERS / 2 ** 20} MB in one step.`, true);
    if (update.sessionUpdate === 'agent_message_chunk' || update.sessionUpdate === 'agent_thought_chunk') {
      const type = update.sessionUpdate === 'agent_message_chunk' ? 'text' : 'reasoning';
      const text = update.content.type === 'text' ? update.content.text : `[${update.content.type}]`;
      this.#after[type] += text;
      if (!this.#before) this.#onProgress?.({ type, blockId: type, text });
    } else if (update.sessionUpdate === 'tool_call' || update.sessionUpdate === 'tool_call_update') {
      // An update alone may be about a call that is in the log already.
      if (update.sessionUpdate === 'tool_call' || this.#unsettled(update.toolCallId)) this.#announce(this.note(update));
    } else if (update.sessionUpdate === 'plan') {
      const entries = update.entries.map(({ content, status }) => ({ content, status }));
      const plan = this.note({
        toolCallId: `plan_${(this.#plans += 1)}`,
        title: 'Plan',
        status: 'completed',
        rawInput: entries,
      });
      this.#announce(Object.assign(plan, { kind: 'plan' }));
    }
  }

  /** Adds what an update or a request says to its call. */
  note(update: ToolCallUpdate): Reported {
    // Some agents number each turn's calls afresh.
    const call = this.#unsettled(update.toolCallId) ?? new Reported(update.toolCallId);
    this.#calls.set(call.id, call);
    const wasOver = call.isOver;
    call.update(update);
    if (call.isOver && !wasOver && !call.isLogged) [this.#before, this.#after] = [this.#joined, nothing()];
    return call;
  }

  /** The call as the log has it. Its name is its kind, since an agent's own names for its tools are not known beforehand. */
  callOf(call: Reported): ToolCall {
    const text = JSON.stringify({ title: call.title, input: this.#inputOf(call) });
    return { id: safeText(call.id, ID_BYTES), name: call.kind, arguments: text };
  }

  /** Takes the prose and the calls that are over. Once the turn has ended, all calls count as over. */
  take(hasEnded: boolean, asking: readonly Reported[]): Pick<Doings, 'before' | 'done' | 'after'> {
    const over = this.unasked.filter((call) => (hasEnded || call.isOver) && !asking.includes(call));
    const done = over.map((call) => ({ call: this.callOf(call), ...call.result }));
    for (const call of this.#calls.values()) if (hasEnded || call.isOver) this.#calls.delete(call.id);
    const prose = { before: this.#before ?? nothing(), after: this.#after };
    [this.#before, this.#after, this.#characters] = [undefined, nothing(), 0];
    return { ...prose, done };
  }

  #unsettled(id: string): Reported | undefined {
    const known = this.#calls.get(id);
    return known?.isOver && known.isLogged ? undefined : known;
  }

  get #joined(): Prose {
    const { text, reasoning } = this.#before ?? nothing();
    return { text: text + this.#after.text, reasoning: reasoning + this.#after.reasoning };
  }

  /** Shows watchers a call that runs unasked, once its input is whole. */
  #announce(call: Reported): void {
    if (call.status === 'pending' || call.isLogged || this.#announced.has(call)) return;
    this.#announced.add(call);
    // An input that is told from the model's last response must be kept before there is another.
    call.input ??= this.#inputOf(call);
    const { id, arguments: text } = this.callOf(call);
    this.#onProgress?.({ type: 'toolArguments', callId: id, text });
  }
}
