import { z } from 'zod';
import type { Session, Settlement } from '../../client/session.js';
import { hasCode } from '../../client/transport/failures.js';
import { parseInput } from '../../session/errors.js';
import type { Pending } from '../../session/log/entries.js';
import { jsonValue } from '../../session/protocol/inputs.js';
import { callId, jsonOrText } from '../chat/answer.js';
import type { Action } from '../options.js';
import { publicRequest } from '../public-view.js';
import type { Visit } from '../visit.js';
import type { ResumeEntry } from './input.js';

const reason = z.string().optional();

/** What the `payload` that resolves each kind of request must be. */
const PAYLOAD = {
  approval: z.strictObject({
    approved: z.boolean(),
    editedArgs: z.record(z.string(), z.unknown()).optional(),
    reason,
  }),
  question: (choices?: readonly string[]) => z.strictObject({ answer: choices ? z.enum(choices) : z.string() }),
  unknown_outcome: z.union([
    z.strictObject({ result: z.unknown().nonoptional(), failed: z.boolean().optional(), reason }),
    z.strictObject({ rerun: z.literal(true), reason }),
  ]),
};

/** Shows a request as an interrupt of the protocol. */
export function interruptOf(pending: Pending): object {
  const { id, kind, tool, question, choices, expiresAt, ...request } = publicRequest(pending);
  const input = request.input ?? jsonOrText(request.arguments);
  const call = `${tool} with ${JSON.stringify(input)}`;
  // A delegate's calls are not in this thread.
  const toolCallId = pending.delegate === undefined ? callId(pending.turn, pending.call) : undefined;
  const asking = {
    approval: { reason: toolCallId ? 'tool_call' : 'confirmation', message: `Run ${call}?` },
    question: { reason: 'input_required', message: question },
    unknown_outcome: { reason: 'longloop:unknown_outcome', message: `It is not known whether ${call} took effect.` },
  }[kind];
  return {
    id,
    ...asking,
    toolCallId,
    responseSchema: z.toJSONSchema(kind === 'question' ? PAYLOAD.question(choices) : PAYLOAD[kind]),
    expiresAt: expiresAt && new Date(expiresAt).toISOString(),
    metadata: { kind, tool, input, truncated: request.truncated },
  };
}

type Command = [Action, (session: Session, actor: string | undefined) => Promise<void>];

function commandOf({ id, kind, choices }: Pending, { status, payload }: ResumeEntry): Command | undefined {
  const parse = <T>(schema: z.ZodType<T>, given = payload): T =>
    parseInput(`payload for the interrupt "${id}"`, schema, parseInput('payload', jsonValue.optional(), given));
  const isCancelled = status === 'cancelled';
  if (kind === 'approval') {
    const { editedArgs, ...decision } = parse(PAYLOAD.approval, isCancelled ? { approved: false } : payload);
    return ['decide', (session, actor) => session.decide({ id, ...decision, arguments: editedArgs, actor })];
  }
  if (kind === 'question') {
    if (isCancelled) return ['cancelWait', (session, actor) => session.cancelWait({ id, actor })];
    const { answer } = parse(PAYLOAD.question(choices), typeof payload === 'string' ? { answer: payload } : payload);
    return ['answer', (session, actor) => session.answer({ id, answer, actor })];
  }
  // To give up on the question does not tell us whether the call took effect, so it stays held.
  if (isCancelled) return undefined;
  const settlement = parse(PAYLOAD.unknown_outcome) as Settlement;
  return ['settle', (session, actor) => session.settle({ id, ...settlement, actor })];
}

/**
 * Checks all of a run's `resume`, and asks `authorize` about it. It gives the function that carries it out. An entry for a
 * request that has ended does nothing, and the run shows what the log says.
 */
export async function admitResume(
  visit: Visit,
  sessionId: string,
  entries: readonly ResumeEntry[],
  pending: readonly Pending[],
): Promise<() => Promise<void>> {
  const commands: (() => Promise<void>)[] = [];
  for (const request of pending) {
    const entry = entries.findLast(({ interruptId }) => interruptId === request.id);
    const [action, run] = (entry && commandOf(request, entry)) ?? [];
    if (!action || !run) continue;
    const { session, grant } = await visit.admit(action, sessionId);
    commands.push(() => run(session, grant.actor));
  }
  return async () => {
    for (const command of commands) {
      await command().catch((error: unknown) => {
        if (!hasCode(error, 'conflict', 'not_found')) throw error;
      });
    }
  };
}
