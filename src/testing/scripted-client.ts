import { stripVTControlCharacters } from 'node:util';
import type { InferenceClient, InferenceRequest, InferenceResult } from '../messages/inference.js';
import { InferenceError } from '../messages/inference.js';
import { isAssertion, reportAssertion } from './assertions.js';
import { toolCall, type Json, type Usage } from '../messages/values.js';

/** A string is an answer. Arguments that are a string are passed on as they are. */
export type ScriptedTurn =
  | string
  | {
      readonly text?: string;
      readonly calls?: readonly { readonly name: string; readonly arguments?: Json; readonly id?: string }[];
      readonly stop?: InferenceResult['stop'];
      readonly usage?: Usage;
    };

/** It may throw an `InferenceError` to play a provider's failure. A failed assertion is never retried. */
type Script = (request: InferenceRequest, options: { signal: AbortSignal }) => ScriptedTurn | Promise<ScriptedTurn>;

/**
 * A model that follows a script. A list gives the turns of a conversation in order. The next one is found from the
 * request and not from a counter, so it is right after a retry or a crash too; it starts over after a compaction.
 */
export function scriptedClient(script: Script | readonly ScriptedTurn[]): InferenceClient {
  const play: Script = typeof script === 'function' ? script : (request) => nextOf(script, request);
  return {
    async infer(request, { signal, onProgress }) {
      const scripted = await playChecked(play, request, signal);
      const { text = '', calls = [], stop, usage } = typeof scripted === 'string' ? { text: scripted } : scripted;
      if (text !== '') onProgress({ type: 'text', blockId: '0', text });
      const made = calls.map(({ name, arguments: input = {}, id }, index) =>
        toolCall(id ?? `call_${index}`, name, typeof input === 'string' ? input : JSON.stringify(input)),
      );
      const turn = { provider: { kind: 'custom' as const, name: 'scripted' }, text, calls: made };
      return {
        turn,
        stop: stop ?? (calls.length > 0 ? 'needs_tools' : 'answer'),
        ...(usage ? { usage } : { unmetered: true }),
      };
    },
  };
}

async function playChecked(play: Script, request: InferenceRequest, signal: AbortSignal): Promise<ScriptedTurn> {
  try {
    return await play(request, { signal });
  } catch (error) {
    if (!isAssertion(error)) throw error;
    reportAssertion(error);
    throw new InferenceError(
      'permanent',
      `An assertion failed in the script: ${stripVTControlCharacters(error.message)}`,
    );
  }
}

function nextOf(turns: readonly ScriptedTurn[], { messages }: InferenceRequest): ScriptedTurn {
  const played = messages.filter(({ message }) => message.role === 'assistant').length;
  const turn = turns[played];
  if (turn !== undefined) return turn;
  throw new InferenceError('permanent', `The script has ${turns.length} turns, and the model was asked for one more.`);
}
