import { getClient } from '@temporalio/activity';
import { memoryOf, scopeName } from '../src/files/memory/memory.js';
import { noMemoryStore, Shelf } from '../src/files/memory/shelf.js';
import type { Memory } from '../src/messages/memory.js';
import { parseInput } from '../src/session/errors.js';
import type { RunOutcome } from '../src/session/protocol/outcomes.js';
import { patiently } from './attachments.js';
import { bindingOf, type Host } from './host.js';
import type { CallInput, OpenedCall } from './tools.js';

/** Makes the `memory` of one attempt at a call, if the loop has one. It waits for a store that is down until `signal` aborts. */
export async function memoryFor(
  host: Host,
  input: CallInput,
  opened: OpenedCall,
  { idempotencyKey, signal }: { readonly idempotencyKey: string; readonly signal: AbortSignal },
): Promise<Memory | undefined> {
  const { offer, call } = opened;
  const { memory } = offer;
  if (!memory) return undefined;
  const { sessionId, loopId, context } = await bindingOf(host, input, offer);
  const client = getClient();
  let named: Promise<string> | undefined;
  const scope = async (): Promise<string> =>
    parseInput("scope of the loop's memory", scopeName, await memory.scope({ context, sessionId }));
  return memoryOf({
    idempotencyKey,
    signal,
    writer: {
      session: sessionId,
      ...(loopId !== sessionId && { delegate: loopId }),
      tool: call.name,
      call: call.id,
      turn: input.turn.offset,
    },
    attempt: (request) => patiently(request, signal),
    async open() {
      const name = await (named ??= scope());
      const shelf = await Shelf.open(client, host.files, opened.memoryStore ?? input.store);
      if (!shelf) throw noMemoryStore();
      opened.memoryStore = shelf.storeId;
      return { shelf, name };
    },
  });
}

/** Has the session log the store, so that a worker with another one cannot give it an empty memory. */
export function withMemoryStore(outcome: RunOutcome, { memoryStore: store }: OpenedCall): RunOutcome {
  return store !== undefined && outcome.kind === 'result' ? { ...outcome, body: { store, ...outcome.body } } : outcome;
}
