import type { Citation } from '../src/messages/inference.js';
import { isPlainObject } from '../src/messages/to-json.js';
import type { AssistantTurn } from '../src/messages/values.js';

// A turn holds more text than its answer. It is all in the turn's replay data, which each provider lays out in its own way.
// We take every string there that is not known to be a name or a cipher, so that a new kind of block is checked too.

const NOT_PROSE = /^(type|id|role|status|name|format|phase|data|.*_id|.*signature|encrypted.*)$/i;
/** A call's arguments are for the call checks, and citations are checked as the turn's. */
const CHECKED_ELSEWHERE = /^(input|args|arguments|citations|annotations)$/;
/** The kinds of block that hold what a provider's own tool gave. Google's have the kind as their key. */
const HOSTED = /result$|output$|(?<!function)_call$|^toolResponse$|^mcp/i;
const DEEPEST = 64;

export interface ReplayTexts {
  readonly reasoning: string;
  readonly hosted: readonly { readonly tool: string; readonly text: string }[];
}

function parsedOrText(value: unknown): unknown {
  try {
    return typeof value === 'string' ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

function stringsIn(value: unknown, depth = 0): string[] {
  if (typeof value === 'string') return [value];
  if (typeof value !== 'object' || value === null) return [];
  if (depth > DEEPEST) return [JSON.stringify(value)];
  return Object.entries(value).flatMap(([key, item]) => {
    const isSkipped =
      CHECKED_ELSEWHERE.test(key) || (NOT_PROSE.test(key) && typeof item === 'string' && !/\s/.test(item));
    return isSkipped ? [] : stringsIn(item, depth + 1);
  });
}

function hostedToolOf(block: unknown): string | undefined {
  if (!isPlainObject(block)) return undefined;
  return (typeof block.type === 'string' ? [block.type] : Object.keys(block)).find((kind) => HOSTED.test(kind));
}

/** Gives the text of a turn's replay data, without the answer's own. */
export function replayTexts({ providerData, text: answer }: AssistantTurn): ReplayTexts {
  const blocks = [parsedOrText(providerData)].flat().map((stored) => {
    const block = parsedOrText(stored);
    const strings = stringsIn(typeof block === 'object' ? block : stored);
    return { tool: hostedToolOf(block), text: strings.filter((one) => !answer.includes(one)).join('\n') };
  });
  return {
    reasoning: blocks.flatMap(({ tool, text }) => (tool === undefined && text !== '' ? text : [])).join('\n'),
    hosted: blocks.flatMap(({ tool, text }) => (tool !== undefined && text !== '' ? { tool, text } : [])),
  };
}

export function citationText(citations: readonly Citation[]): string {
  return [...new Set(stringsIn(citations))].join('\n');
}
