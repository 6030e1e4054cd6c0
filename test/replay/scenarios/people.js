// Questions, edited approvals, late results, and commands that come too late.
import { setTimeout as sleep } from 'node:timers/promises';
import { checks, refused, waitingLoop, withHelper } from '../parts.js';
import { calling, delegating, script, until, waiting } from '../stage.js';

function refund(stage) {
  const { z } = stage.build;
  const input = z.looseObject({ cents: z.int(), currency: z.string().default('EUR') });
  return stage.tool('refund', ({ cents }) => `Refunded ${cents}.`, { approval: true, input });
}

export async function questions(stage) {
  const { session } = stage;
  await stage.deploy(waitingLoop(stage));
  const turn = calling(
    waiting({ question: 'Which?', choices: ['Air', 'Sea'] }),
    ['poll', { wait: { question: 'Why?' } }],
    waiting({ question: 'When?' }),
  );
  await stage.during([turn], async () => {
    const [which, why, when] = await stage.pending(3);
    for (const answer of ['Land', 'Air', 'Air', 'Sea']) await stage.forward('answer', { id: which.id, answer });
    await stage.forward('decide', { id: why.id, approved: true });
    await session.answer({ id: why.id, answer: 'It is urgent.', actor: 'ops' });
    await session.cancelWait({ id: when.id });
  });
  await stage.ask(calling(waiting({ question: 'Anyone?', timeout: 300 })));
}

export async function editedApprovals(stage) {
  const { session } = stage;
  await stage.deploy(withHelper({ ...waitingLoop(stage, refund(stage)), checks: checks(stage) }));
  const call = ['refund', { cents: 900 }];
  for (const turn of [calling(call), calling(delegating(calling(call)))]) {
    await stage.during([turn], async () => {
      const [{ id }] = await stage.pending();
      for (const edit of [{ cents: 'few' }, { cents: 1, onCall: { refuse: 'Too little.' } }]) {
        await refused(session.decide({ id, approved: true, arguments: edit }), 'invalid_input');
      }
      for (const actor of ['lead', 'again'])
        await session.decide({ id, approved: true, arguments: { cents: 500 }, actor });
      await stage.forward('decide', { id, approved: true, arguments: { cents: 400 } });
    });
  }
  await stage.during([calling('order')], async () => {
    await stage.decide({ approved: true, arguments: '{"wait":{"time":200,"background":"It is set."}}' });
  });
  await stage.entries('late_result');
  await stage.during([calling(['refund', { cents: 1, note: 'x'.repeat(70_000) }])], () =>
    stage.decide({ approved: false }),
  );
}

export async function withdrawnRequests(stage) {
  await stage.deploy();
  await stage.during([calling('pay', 'pay')], async () => {
    await stage.pending(2);
    await stage.deploy({ revision: '2' });
    await stage.session.resume().catch(({ fingerprint }) => stage.session.adopt({ fingerprint }));
    for (const { id } of await stage.pending(2)) await stage.session.decide({ id, approved: true });
  });
}

/** Each call outlasts its timeout, and returns when the scenario lets it. */
export async function lateResults(stage) {
  const { session, build } = stage;
  const finished = new Set();
  const slow = async ({ name, wait }, { setState }) => {
    await until(() => finished.has(name) || stage.released);
    setState({ text: name });
    return wait ? build.waitFor(wait) : `Receipt of ${name}.`;
  };
  const options = { timeout: 1_000, writesState: true };
  await stage.deploy(
    waitingLoop(
      stage,
      stage.tool('slow', slow, options),
      stage.tool('slowHeld', slow, { ...options, onUnknownOutcome: 'hold' }),
      stage.tool('deaf', slow, { writesState: true }),
    ),
  );
  const finish = (name) => stage.logged(() => finished.add(name));
  for (const input of [{ name: 'told' }, { name: 'too late to wait', wait: { time: 200 } }]) {
    await stage.ask(calling(['slow', input]));
    await finish(input.name);
  }
  for (const input of [{ name: 'settles' }, { name: 'waits', wait: { time: 200 } }]) {
    await stage.during([calling(['slowHeld', input])], () => stage.pending().then(() => finish(input.name)));
  }
  await stage.during([calling(['slowHeld', { name: 'overruled' }])], async () => {
    await session.settle({ id: (await stage.pending())[0].id, result: 'Not paid.' });
  });
  await finish('overruled');
  await stage.during([calling(['deaf', { name: 'interrupted' }])], async () => {
    await stage.toolStarted();
    await session.interrupt();
  });
  await finish('interrupted');
  await stage.handle.signal('longloop.late', { key: 'none' });
  await stage.ask();
}

/** A result that comes after its session has closed is kept by a workflow of its own. */
export async function resultAfterClose(stage) {
  await stage.deploy();
  await stage.session.send(script(calling('wait')));
  await stage.toolStarted();
  await stage.session.close();
  stage.released = true;
  await until(async () => (await stage.session.resultsAfterClose()).length > 0);
}

/** A command that is accepted in time expires if its activity takes 5 s longer than its caller would wait. */
export async function expiredCommands(stage) {
  const expiring = (name, input) =>
    refused(stage.handle.executeUpdate(name, { args: [input, { expiresAt: Date.now() + 2_000 }] }), 'expired');
  await stage.deploy({ tools: [refund(stage)] });
  await stage.during([calling(['refund', { cents: 900 }])], async () => {
    const [{ id }] = await stage.pending();
    const slowly = async (real, context) => {
      for (const end = Date.now() + 9_000; Date.now() < end; await sleep(200)) context.heartbeat();
      return real();
    };
    stage.faults = { probe: slowly, screenCall: slowly };
    await Promise.all([expiring('resume', {}), expiring('decide', { id, approved: true, arguments: { cents: 1 } })]);
    stage.break('probe');
    await refused(stage.session.resume(), 'busy');
    stage.faults = {};
    await stage.decide({ approved: true });
  });
}

/** A message's envelope names its sender's span and says that someone watches. The session is listed by its labels. */
export async function labelsAndCallers(stage) {
  const { client, name } = stage;
  const searchAttributes = { LongloopLoop: 2, LongloopState: 2, LongloopLastOutcome: 2, LongloopLabels: 7 };
  await client.connection.operatorService.addSearchAttributes({ namespace: 'default', searchAttributes });
  await stage.deploy({ helper: {}, context: stage.build.z.string() }, { searchAttributes: true });
  const options = { loop: 'agent', labels: ['acme', 'urgent'], context: 'tenant', priority: { fairnessKey: 'acme' } };
  await stage.sessions.session(name, options).ask('Hello.', { actor: 'ada', watch: true });
  const caller = { traceId: 'a'.repeat(32), spanId: 'b'.repeat(16), sampled: true };
  const message = { id: 'traced', text: script(calling(delegating(calling('pay')))) };
  await stage.handle.executeUpdate('send', { args: [message, { caller, watched: true }] });
  await stage.decide({ approved: true });
  await stage.replied('traced');
  await stage.session.close();
}
