import type { ToolDescription } from '../messages/inference.js';

// What a model is told about `recall`, in the tool's description and in the notes that stand for what it cannot see.

export const RECALL = {
  name: 'recall',
  description:
    'Look back at this conversation, including what was summarised, cut or left out. ' +
    'Give `query` to search all earlier messages and results for some words. ' +
    'Give `id` to read a message or a result, from the character `from` on, or to see an attachment again.',
};

/** A loop may have a tool of its own by that name. */
export function hasRecall(tools: readonly ToolDescription[]): boolean {
  return tools.some(({ name, description }) => name === RECALL.name && description === RECALL.description);
}

/** The id of a message or a result, by the offset at which it joined the conversation. */
export function itemId(offset: number): string {
  return `msg_${offset}`;
}

export function recallCall(input: { id: string; from?: number }): string {
  return `${RECALL.name}(${JSON.stringify(input)})`;
}

export const SEARCH_HINT = `[To search all that this summary replaces, call ${RECALL.name} with a query.]`;
