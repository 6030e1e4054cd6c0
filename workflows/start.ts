import { uuid4, workflowInfo } from '@temporalio/workflow';
import { messageToJson } from '../src/messages/codecs.js';
import { jsonBytes } from '../src/messages/text.js';
import { carriedIn, readCarried, sessionInput } from '../src/session/state/carried.js';
import { onSend } from '../src/session/rules/commands.js';
import type { Entry } from '../src/session/log/entries.js';
import { refuseOver } from '../src/session/errors.js';
import { newNonce, START_MESSAGE_ID } from '../src/session/frozen/ids.js';
import { INLINE_BYTES } from '../src/session/frozen/thresholds.js';
import { checkedConversation } from '../src/session/log/imports.js';
import { refuseUnreadable, undecodableBytes } from '../src/session/protocol/inputs.js';
import { SOURCE } from '../src/session/log/publication.js';
import { NEVER_STARTED } from '../src/session/protocol/names.js';
import { parseStart } from '../src/session/protocol/start-input.js';
import { initialState } from '../src/session/state/state.js';
import { asFailure, undecodable } from './failures.js';
import { Run } from './run.js';

/** Makes a run from the workflow's arguments, or fails the workflow with a message that names the bad field. */
export function start(args: readonly unknown[]): Run {
  const raw = sessionInput(args);
  // An error that is not a Temporal failure fails only the task, so the session waits for a worker that can read it.
  if (workflowInfo().continuedFromExecutionRunId) {
    if (carriedIn(raw) !== undefined) return goOn(carriedIn(raw));
    if (undecodableBytes(raw) !== undefined) throw undecodable("The session's state");
  }
  try {
    if (undecodableBytes(raw) !== undefined) refuseUnreadable('session input', raw);
    const { carried, ...input } = parseStart(raw);
    return carried === undefined ? begin(input, raw) : goOn(carried);
  } catch (error) {
    throw asFailure(error, NEVER_STARTED);
  }
}

function goOn(carried: unknown): Run {
  return new Run(readCarried(carried), false);
}

function begin(
  { message, messages = [], ...origin }: Omit<ReturnType<typeof parseStart>, 'carried'>,
  raw: unknown,
): Run {
  const nonce = newNonce(origin.parent?.root ?? workflowInfo().workflowId, uuid4());
  const run = new Run({ v: 2, state: initialState({ ...origin, nonce }), sealed: [], tail: [] }, true);
  if (origin.parent?.workspace) run.log([{ type: 'workspace', ...origin.parent.workspace }]);
  run.journal.refer(SOURCE.start, raw);
  const conversation = checkedConversation(messages.map((json, index) => ({ where: `messages.${index}`, json })));
  run.log(
    conversation.map(messageToJson).map((value): Entry => {
      refuseOver(INLINE_BYTES, jsonBytes(value), 'One of the messages', 'SessionClient imports up to 32 MB.');
      return { type: 'imported', body: { value } };
    }),
  );
  if (message !== undefined) run.log(onSend(run.state, START_MESSAGE_ID, { text: message }));
  return run;
}
