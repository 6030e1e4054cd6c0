import { uuid4, workflowInfo } from '@temporalio/workflow';
import type { z } from 'zod';
import { onSend } from '../src/session/rules/commands.js';
import { follows } from '../src/session/frozen/versions.js';
import { firstSendInput, NO_ENVELOPE, sendInput, type Envelope } from '../src/session/protocol/inputs.js';
import type { Located } from '../src/session/protocol/queries.js';
import { replyDueAt } from '../src/session/views/replies.js';
import { driftOf } from '../src/session/views/status.js';
import { accepted, command, type Command } from './command.js';
import type { Run } from './run.js';

/** Version 1 of the rules refused a message with an `actor`, so a session under those still parses it in that way. */
export function sendCommand(run: Run): Command {
  const parsedBy = (schema: z.ZodType<z.infer<typeof sendInput>>): Command =>
    command(
      'send',
      schema,
      (input) => onSend(run.state, input.id ?? '', input),
      (input, envelope) => send(run, input, envelope),
    );
  const [first, latest] = [parsedBy(firstSendInput), parsedBy(sendInput)];
  return { check: latest.check, handle: (...args) => (follows(run.state, 'waits') ? latest : first).handle(...args) };
}

/** A caller that sends an envelope is also told when to look for the reply, unless it must look at once. */
type Sent = { readonly id: string } & Partial<Pick<Located, 'dueAt' | 'asOf'>>;

async function send(run: Run, input: z.infer<typeof sendInput>, envelope: Envelope): Promise<Sent> {
  const { state } = run;
  const id = input.id ?? uuid4();
  const entries = onSend(state, id, input, follows(state, 'callersAreTraced') ? envelope.caller : undefined);
  run.log(entries);
  if (envelope.watched) run.noteWatcher();
  if (state.blocked) {
    run.mustRecheckDrift = true;
    run.changes += 1;
  }
  const { runId, historyLength } = workflowInfo();
  const mayWait = envelope !== NO_ENVELOPE && entries.length > 0 && !driftOf(state);
  const sent = mayWait ? { id, dueAt: replyDueAt(state, id), asOf: { runId, event: historyLength } } : { id };
  await accepted(run);
  return sent;
}
