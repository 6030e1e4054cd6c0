import { z } from 'zod';
import type { ContextMessage } from '../../messages/inference.js';
import { toolCall, type AssistantTurn } from '../../messages/values.js';
import type { TurnItem } from './conversation.js';
import { isFields, nestsDeeperThan, parseJson, type Fields } from './json.js';

/** LLM Wire's bound on stored data. */
export const MAX_NESTING = 64;

/** LLM Wire's layout: a JSON array of strings, each of which holds one block as JSON. */
export function writeBlocks(blocks: readonly Fields[]): string {
  return JSON.stringify(blocks.map((block) => JSON.stringify(block)));
}

const storedBlocks = z.array(z.string().transform(parseJson).pipe(z.custom<Fields>(isFields)));

/** Empty if the turn has no data, or has it in another layout. */
export function readBlocks({ providerData }: AssistantTurn): Fields[] {
  if (!providerData) return [];
  const blocks = storedBlocks.safeParse(parseJson(providerData)).data ?? [];
  return nestsDeeperThan(MAX_NESTING, blocks) ? [] : blocks;
}

/** What a stored block is to its protocol. `hosted` is whatever else the provider sent, such as its own tools' work. */
export type BlockRole = 'reasoning' | 'call' | 'hosted' | { readonly text: string };

export interface BlockFormat {
  roleOf(block: Fields): BlockRole;
  text(text: string): Fields;
  /** `stored` is absent when the turn is rebuilt from its text and calls. */
  call(call: TurnItem['calls'][number], stored?: Fields): Fields;
}

/**
 * A turn as a protocol's blocks: the stored ones in their order, if they agree with its text and calls, and otherwise
 * that text and those calls. A block of unknown type is never forwarded from an imported turn.
 */
export function turnBlocks(turn: TurnItem, format: BlockFormat): Fields[] {
  const stored = turn.blocks.map((block) => ({ block, role: format.roleOf(block) }));
  const text = stored.map(({ role }) => (typeof role === 'object' ? role.text : '')).join('');
  if (text !== turn.text || stored.filter(({ role }) => role === 'call').length !== turn.calls.length) {
    return [...(turn.text === '' ? [] : [format.text(turn.text)]), ...turn.calls.map((call) => format.call(call))];
  }
  const calls = [...turn.calls];
  return stored.flatMap(({ block, role }) => {
    if (role === 'call') return calls.splice(0, 1).map((call) => format.call(call, block));
    return role === 'hosted' && turn.imported ? [] : [block];
  });
}

export function hasReplay({ message }: ContextMessage): boolean {
  if (!('turn' in message)) return false;
  return message.turn.providerData !== undefined || message.turn.calls.some((call) => call.providerState !== undefined);
}

export function withoutReplay(item: ContextMessage): ContextMessage {
  if (!('turn' in item.message)) return item;
  const { text, calls } = item.message.turn;
  const turn = { text, calls: calls.map((call) => toolCall(call.id, call.name, call.arguments)) };
  return { message: { role: 'assistant', turn }, model: item.model };
}

const REPLAY_DROPPED = '!';

/** What a turn must remember of the request that produced it. */
export function prefixNote({ binding = '', replayDropped }: { binding?: string; replayDropped: boolean }): string {
  return (replayDropped ? REPLAY_DROPPED : '') + binding;
}

export function bindingOf({ prefix }: ContextMessage): string | undefined {
  return prefix?.replace(REPLAY_DROPPED, '');
}

/** Replay data that the provider has rejected once stays out, so that it does not cost a request at every step. */
export function withoutRejectedReplay(messages: readonly ContextMessage[]): ContextMessage[] {
  const since = messages.findLastIndex(({ prefix }) => prefix?.startsWith(REPLAY_DROPPED));
  return messages.map((item, index) => (index < since ? withoutReplay(item) : item));
}
