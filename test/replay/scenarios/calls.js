// Each way in which a tool call can end.
import { calling, script, tokens, until } from '../stage.js';

export async function verdicts(stage) {
  const { session } = stage;
  await stage.deploy({
    tools: [
      stage.tool('small', () => 'paid', { approval: () => false }),
      stage.tool('urgent', () => 'paid', { approval: true, approvalTimeout: 500 }),
    ],
  });
  await stage.ask(calling('small', 'urgent'));
  for (const decision of [{ approved: true }, { approved: false }, { approved: false, actor: 'ops', reason: 'No.' }]) {
    await stage.during([calling('pay')], () => stage.decide(decision));
  }
  await stage.during([calling('wire')], async () => {
    for (const settlement of [
      { rerun: true },
      { result: { sent: false }, failed: true, actor: 'ops', reason: 'Asked.' },
    ]) {
      await session.settle({ id: (await stage.pending())[0].id, ...settlement });
    }
  });
  await stage.during([calling('wire', 'pay')], async () => {
    await stage.pending(2);
    await session.interrupt({ actor: 'user', reason: 'Enough.' });
  });
}

export async function notRun(stage) {
  await stage.deploy({
    tools: [stage.tool('fail', () => Promise.reject(new Error('No such order.')))],
    limits: { calls: 4, steps: 3, tokens: 1_000, sessionTokens: 2_000 },
  });
  await stage.ask(calling('missing', ['look', '{'], 'fail', ['look', { bytes: 140_000 }], 'look'));
  // A call that repeats one with an unknown outcome asks a person.
  await stage.during([calling('mail'), calling('mail'), calling('look')], () => stage.decide({ approved: false }));
  for (const stop of ['output_limit', 'refusal']) await stage.ask({ ...calling('look'), stop });
  const mend = stage.break('screenCall');
  await stage.ask(calling('pay'));
  mend();
  await stage.ask({ ...calling('look'), usage: tokens(1_000) });
  await stage.ask({ text: 'Done.', usage: tokens(999) });
  await stage.ask();
}

export async function lostAttempts(stage) {
  const { CompleteAsyncError } = stage.build.sdk.activity;
  await stage.deploy({
    tools: [
      stage.tool('silent', () => '', { heartbeatTimeout: 1_000 }),
      stage.tool('slow', () => '', { timeout: 1_000 }),
    ],
  });
  // The worker never answers, as if it had died.
  stage.faults.runTool = () => Promise.reject(new CompleteAsyncError());
  await stage.ask(calling('silent', 'slow'));
  stage.break('runTool');
  await stage.ask(calling('look'));

  const interrupt = () => stage.toolStarted().then(() => stage.session.interrupt());
  stage.faults.runTool = (_real, context) =>
    until(() => {
      context.heartbeat();
      return context.cancellationSignal.aborted;
    }).then(() => context.cancelled);
  await stage.during([calling('look')], interrupt);
  stage.faults = {};
  await stage.during([calling('wait')], interrupt);
  stage.released = true;
}

export async function cancelled(stage) {
  await stage.deploy();
  await stage.session.send(script(calling('pay')));
  await stage.session.send('Steered.', { whenBusy: 'steer' });
  await stage.pending();
  await stage.session.send('Queued.');
  await stage.handle.cancel();
  await stage.handle.result().catch(() => {});
}

/** A fork's first entries are written by the client, so they are only in its segments. */
export async function forked(stage) {
  await stage.deploy({ modes: { other: {} } });
  const messages = [stage.build.messageToJson({ role: 'user', text: 'Earlier.' })];
  await stage.start(stage.name, { loop: 'agent', messages, mode: 'other', message: script(calling('pay')) });
  await stage.pending();
  await stage.session.send('Queued.');
  const fork = await stage.session.fork('fork');
  await fork.setMode(null, { actor: 'ops', reason: 'Back to work.' });
  await fork.ask([{ type: 'text', text: 'In parts.' }]);
  await fork.ask('x'.repeat(140_000));
  await fork.close({ actor: 'ops', reason: 'Finished.' });
  return (runs) => runs;
}
