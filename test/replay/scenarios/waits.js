// Each way in which a wait can begin and end, and each way in which a tool can change the state.
import { chore, job, later, refused, serveTeam, waitingLoop, withoutJobs } from '../parts.js';
import { calling, delegating, script, times, until, waiting } from '../stage.js';

export async function timeAndEvents(stage) {
  const { session, handle } = stage;
  await stage.deploy(waitingLoop(stage));
  await stage.ask(calling(waiting({ time: 300 }), waiting({ event: 'never', timeout: 300 }), waiting({})));
  await stage.ask(calling(waiting({ time: '1 day', timeout: 300 })));
  for (const payload of ['Early.', 'A repeat.']) await session.notify({ event: 'mail', payload, id: 'first' });
  await stage.during([calling(...times(3, () => waiting({ event: 'mail' })))], async () => {
    await stage.entries('waiting', 6);
    await session.notify({ event: 'mail', payload: { text: 'Hello.' } });
    await handle.signal('notify', { event: 'mail' });
  });
  await stage.during([calling(waiting({ event: 'never' }))], async () => {
    const [{ id }] = await stage.waits();
    for (const actor of ['ops', 'again']) await session.cancelWait({ id, actor, reason: 'Too slow.' });
  });
  await stage.during([calling(waiting({ time: '1 day' }))], () => stage.waits().then(() => session.interrupt()));
  await stage.forward('cancelWait', { id: 'none' });
  await handle.signal('notify', { event: '' });
  await handle.signal('notify', { event: 'mail', payload: 'x'.repeat(70_000) });
  for (const payload of times(5, () => 'x'.repeat(60_000))) await handle.signal('notify', { event: 'spam', payload });
  await handle.signal('longloop.workEnded', { id: 'none', cause: 'finished' });
  await handle.signal('longloop.workEnded', {});
  await stage.during([calling(waiting({ event: 'never' }))], () => stage.waits().then(() => session.close()));
}

export async function wakes(stage) {
  const { session } = stage;
  await stage.deploy(waitingLoop(stage));
  await stage.ask(
    calling(
      ['poll', { wait: { time: 200, data: { page: 1 } }, again: { event: 'never', timeout: 200 } }],
      ['poll', { wait: { time: 200 }, then: 'fail' }],
    ),
  );
  await stage.during([calling(['poll', { wait: { time: 200 }, then: 'hang up' }])], async () => {
    await session.settle({ id: (await stage.pending())[0].id, rerun: true });
    await stage.entries('held', 2);
    await session.settle({ id: (await stage.pending())[0].id, result: 'sent' });
  });
  await stage.during([calling(['poll', { wait: { event: 'never' } }])], async () => {
    await session.cancelWait({ id: (await stage.waits())[0].id });
  });
  await stage.during([calling(['order', { wait: { event: 'mail' } }])], async () => {
    await stage.decide({ approved: true });
    await stage.waits();
    // The adoption makes the approval void, so the wake asks again.
    await stage.deploy({ ...waitingLoop(stage), revision: '2' });
    await session.notify({ event: 'mail', payload: 1 });
    await session.adopt({ fingerprint: (await stage.status(({ drift }) => drift)).drift.fingerprint });
    await stage.decide({ approved: true });
  });
  await stage.during([calling(['poll', { wait: { event: 'mail' } }], waiting({ event: 'mail' }))], async () => {
    await stage.waits(2);
    await stage.deploy({ revision: '2' });
    await session.resume().catch(({ fingerprint }) => session.adopt({ fingerprint }));
    for (const payload of [1, 2]) await session.notify({ event: 'mail', payload });
  });
}

export async function backgroundWaits(stage) {
  const { session } = stage;
  await stage.deploy(waitingLoop(stage));
  await stage.ask(
    calling(
      waiting(later({ event: 'plain' })),
      ['tally', { wait: later({ event: 'woken' }), set: { count: 1 }, again: { time: 200 } }],
      ['poll', { wait: later({ event: 'held' }), then: 'hang up' }],
      waiting(later({ question: 'Which?' })),
      waiting(later({ event: 'cancelled' })),
      waiting(later({ time: '1 day' })),
    ),
  );
  await session.notify({ event: 'plain', payload: 'Here.' });
  await stage.entries('reply', 2);
  await stage.during([calling(waiting({ event: 'never' }))], async () => {
    await stage.waits(5);
    await session.notify({ event: 'woken' });
    await stage.entries('late_result', 2);
    await session.interrupt();
  });
  await session.answer({ id: (await stage.pending())[0].id, answer: 'That one.' });
  await session.notify({ event: 'held' });
  await session.settle({ id: (await stage.pending())[0].id, result: 'sent' });
  await session.cancelWait({ id: (await stage.waits()).find(({ event }) => event === 'cancelled').id });
  await stage.idle();
  await stage.ask(calling(waiting(later({ event: 'never', timeout: 200 }))));
  await stage.entries('late_result', 6);
  await stage.idle();
  await session.close();
}

/** A `once` session has no background, and `limits.idle` closes no session that has a wait. */
export async function waitsAndEndings(stage) {
  await stage.deploy({ ...waitingLoop(stage), limits: { idle: 1_000 } });
  const message = script(calling(waiting(later({ time: 200 }))));
  const once = await stage.start(`${stage.name}-once`, { loop: 'agent', once: true, message });
  await stage.ask(calling(waiting(later({ time: 3_000 }))));
  await Promise.all([once.result(), stage.handle.result()]);
}

/** A session has 100 waits open at most. */
export async function openWaitLimit(stage) {
  await stage.deploy({ ...waitingLoop(stage), limits: { calls: 200, parallel: 32 } });
  await stage.ask(calling(...times(101, () => waiting(later({ event: 'never' })))));
}

export async function awaitedWorkflows(stage) {
  const { session, client } = stage;
  await stage.deploy(waitingLoop(stage));
  const endless = job(stage, calling('pay'));
  await stage.ask(
    calling(
      waiting(job(stage, 'Shipped.')),
      ['poll', { wait: job(stage, { fail: ['permanent', 'No stock.'] }) }],
      waiting({ ...endless, timeout: 1_500 }),
    ),
  );
  await stage.during([calling(waiting(endless))], async () => session.cancelWait({ id: (await stage.waits())[0].id }));
  await stage.during([calling(waiting(endless))], async () => {
    await stage.waits();
    const { workflowId } = await until(async () =>
      (await stage.runs()).findLast(({ type, status }) => type === 'loopWork' && status.name === 'RUNNING'),
    );
    await client.workflow.getHandle(workflowId).terminate();
  });
  await stage.during([calling(waiting(endless))], () => stage.waits().then(() => session.interrupt()));
  await stage.ask(calling(waiting(later(job(stage, 'Shipped.'))), waiting(later(endless))));
  await stage.entries('late_result');
  await stage.idle();
  await session.close();
  return withoutJobs;
}

export async function awaitedActivities(stage) {
  await Promise.all([stage.deploy(waitingLoop(stage)), serveTeam(stage)]);
  await stage.ask(
    calling(
      waiting(chore(stage, 'echo', { args: [{ pages: 2 }] })),
      waiting(chore(stage, 'echo')),
      waiting(chore(stage, 'large')),
      ['poll', { wait: chore(stage, 'fail', { attempts: 2 }) }],
      waiting(chore(stage, 'slow', { timeout: 1_000 })),
      waiting({ ...chore(stage, 'slow'), timeout: 1_500 }),
    ),
  );
  await stage.during([calling(['poll', { wait: chore(stage, 'slow', { timeout: 1_000 }) }])], async () => {
    await stage.session.settle({ id: (await stage.pending())[0].id, result: 'printed' });
  });
  await stage.during([calling(waiting(chore(stage, 'slow')))], async () => {
    await stage.session.cancelWait({ id: (await stage.waits())[0].id });
  });
  await until(async () => (await stage.runs()).filter(({ status }) => status.name === 'RUNNING').length === 1);
}

/** An activity ignores that its wait was cancelled, so its result is a late one. */
export async function lateWork(stage) {
  let hasStarted = false;
  const deaf = () => ((hasStarted = true), until(() => stage.released));
  await Promise.all([stage.deploy(waitingLoop(stage)), stage.serveTeam({ deaf })]);
  await stage.during([calling(waiting(chore(stage, 'deaf')))], async () => {
    await until(() => hasStarted);
    await stage.session.cancelWait({ id: (await stage.waits())[0].id });
  });
  stage.released = true;
  await stage.entries('late_result');
  await stage.ask();
}

export async function stateChanges(stage) {
  const { session, build } = stage;
  const approved = (writesState) =>
    stage.tool('book', (_input, { setState }) => (writesState && setState({ count: 9 }), 'Booked.'), {
      approval: true,
      writesState,
    });
  await stage.deploy(waitingLoop(stage, approved(false)));
  await stage.ask(
    calling(
      ['note', { set: { count: 1, text: 'One.' } }],
      ['tally', { set: { count: 2 }, wait: { time: 300 } }],
      'look',
      ['note', { set: { count: 3 }, fail: true }],
      ['note', { set: { text: null } }],
      ['note', { set: { count: 'many' } }],
    ),
  );
  await session.compact();
  await stage.during([calling('book')], async () => {
    await stage.pending();
    await stage.deploy(waitingLoop(stage, approved(true)));
    await stage.decide({ approved: true });
  });
  await stage.deploy({
    ...waitingLoop(stage, approved(true)),
    state: build.z.object({ count: build.z.string().optional() }),
  });
  await stage.during([], async () => {
    await stage.status(({ drift }) => drift);
    await stage.deploy(waitingLoop(stage, approved(true)));
    await session.resume();
  });
}

export async function delegateWaits(stage) {
  const { session, sessions } = stage;
  await stage.deploy({ helper: waitingLoop(stage) });
  const asking = waiting({ question: 'Which?', choices: ['Air', 'Sea'] });
  const turn = calling(asking, asking, waiting(later({ event: 'mail' })), ['note', { set: { count: 1 } }]);
  await stage.during([calling(delegating(turn))], async () => {
    const [first, second] = await stage.pending(2);
    await refused(session.answer({ id: first.id, answer: 'Land' }), 'invalid_input');
    await session.answer({ id: first.id, answer: 'Air', actor: 'ops' });
    await session.cancelWait({ id: second.id, reason: 'Asked twice.' });
    await sessions.session(first.delegate).notify({ event: 'mail' });
  });
  await stage.during([calling(delegating(calling(asking)))], () => stage.pending().then(() => session.close()));
}
