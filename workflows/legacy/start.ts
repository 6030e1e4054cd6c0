import { uuid4, workflowInfo } from '@temporalio/workflow';
import { messageToJson } from '../../src/messages/codecs.js';
import { jsonBytes } from '../../src/messages/text.js';
import { carriedIn, sessionInput } from '../../src/session/state/carried.js';
import { readCarried } from './rules/carried.js';
import { onSend } from './rules/commands.js';
import type { Entry } from '../../src/session/log/entries.js';
import { refuseOver } from '../../src/session/errors.js';
import { newNonce, START_MESSAGE_ID } from '../../src/session/frozen/ids.js';
import { INLINE_BYTES } from '../../src/session/frozen/thresholds.js';
import { checkedConversation } from '../../src/session/log/imports.js';
import { refuseUnreadable, undecodableBytes } from './rules/inputs.js';
import { NEVER_STARTED } from './rules/names.js';
import { parseStart } from './rules/start-input.js';
import { initialState } from './rules/state.js';
import { asFailure, undecodable } from '../failures.js';
import { Run } from './run.js';

/** Makes a run from the workflow's arguments, or fails the workflow with a message that names the bad field. */
export function start(args: readonly unknown[]): Run {
  const raw = sessionInput(args);
  // An error that is not a Temporal failure fails only the task, so the session waits for a worker that can read it.
  if (workflowInfo().continuedFromExecutionRunId && carriedIn(raw) !== undefined) return goOn(carriedIn(raw));
  if (workflowInfo().continuedFromExecutionRunId && undecodableBytes(raw) !== undefined)
    throw undecodable("The session's state");
  try {
    if (undecodableBytes(raw) !== undefined) refuseUnreadable('session input', raw);
    const { carried, ...input } = parseStart(raw);
    return carried === undefined ? begin(input) : goOn(carried);
  } catch (error) {
    throw asFailure(error, NEVER_STARTED);
  }
}

function goOn(carried: unknown): Run {
  const run = new Run(readCarried(carried));
  run.takeNewRules();
  return run;
}

function begin({ message, messages = [], ...origin }: Omit<ReturnType<typeof parseStart>, 'carried'>): Run {
  const nonce = newNonce(origin.parent?.root ?? workflowInfo().workflowId, uuid4());
  const run = new Run({ v: 1, state: initialState({ ...origin, nonce }), sealed: [], tail: [] });
  run.takeNewRules();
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
