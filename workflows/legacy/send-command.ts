import { uuid4 } from '@temporalio/workflow';
import type { z } from 'zod';
import { onSend } from './rules/commands.js';
import { follows } from './rules/versions.js';
import { firstSendInput, sendInput, type Envelope } from './rules/inputs.js';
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

async function send(run: Run, input: z.infer<typeof sendInput>, envelope: Envelope): Promise<{ id: string }> {
  const { state } = run;
  const id = input.id ?? uuid4();
  const entries = onSend(state, id, input, follows(state, 'callersAreTraced') ? envelope.caller : undefined);
  run.log(entries);
  if (envelope.watched) run.noteWatcher();
  if (state.blocked) {
    run.mustRecheckDrift = true;
    run.changes += 1;
  }
  await accepted(run);
  return { id };
}
