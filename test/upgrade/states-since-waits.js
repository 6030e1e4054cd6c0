// The states that 0.2.0 added. states.js says what their fields mean.
import assert from 'node:assert/strict';
import { until } from './deployment.js';
import { SECRET } from './loops.js';
import { approve, assertEffects, assertForks, assertReply, MESSAGE, status, waiting } from './states.js';

const MAIL = { event: 'mail', payload: 'post', id: 'letter' };
const CARD = '4111 1111 1111 1111';

const openWait = (session) => until(`${session.id} has a wait`, async () => (await session.status()).waits[0]);
const effect = (deployment, task, count = 1) =>
  until(`${task} has had its effect`, () => new Set(deployment.effects(task)).size >= count);
const answer = (session, id) => session.answer({ id, answer: 'air' });
const assertNotes = async (session, ...notes) => assert.deepEqual(await session.state(), { notes });

/** A tool's wait is open. `end` ends it after the deploy, and `once` names what must have had its effect exactly once. */
function awaiting(tool, { end, text, once = [], ...state }) {
  return {
    async leave(session, deployment) {
      await session.send(`${tool} ${session.id}`, MESSAGE);
      if (once.includes('-work')) await effect(deployment, `${session.id}-work`);
      return (await openWait(session)).id;
    },
    async finish(session, deployment, wait) {
      await end?.(session, deployment, wait);
      const reply = await session.reply(MESSAGE.id);
      assert.equal(reply.outcome, 'answered');
      assert.match(reply.text, text);
      for (const suffix of ['', ...once]) assertEffects(deployment, `${session.id}${suffix}`, 1);
    },
    ...state,
  };
}

const release = (session, deployment) => deployment.release(session.id);
const releaseWork = (session, deployment) => deployment.release(`${session.id}-work`);
const printed = { text: /^printed$/, once: ['-work'] };

async function cancelWork(session, deployment, id) {
  await session.cancelWait({ id });
  await effect(deployment, `${session.id}-work-cancelled`);
}

/** The hooks were to be told of these, in this order. An attempt may be repeated, but only with the same key. */
async function assertTold(session, deployment, ids) {
  deployment.release(session.id);
  await effect(deployment, `${session.id}-told`, ids.length);
  const told = [...new Set(deployment.effects(`${session.id}-told`))];
  assert.deepEqual(
    told.map((line) => line.split(' ')[0]),
    ids,
  );
}

const WAITS = {
  event: awaiting('listen', { end: (session) => session.notify(MAIL), text: /^post$/ }),
  'event-meanwhile': awaiting('listen', {
    meanwhile: (session, deployment) => deployment.workflow(session.id, 'signal', 'notify', MAIL),
    text: /^post$/,
    moves: true,
  }),
  timer: awaiting('sleep', { end: release, text: /^time$/, once: ['-woken'], moves: true }),
  timeout: awaiting('expect', { end: release, text: /^timeout$/, once: ['-woken'], moves: true }),
  workflow: awaiting('job', { end: releaseWork, ...printed }),
  activity: awaiting('print', { end: releaseWork, ...printed }),
  'activity-ended-meanwhile': awaiting('print', { meanwhile: releaseWork, ...printed, moves: true }),
  'workflow-to-cancel': awaiting('job', { end: cancelWork, text: /./, once: ['-work', '-work-cancelled'] }),
  question: waiting('ask', answer, 'air'),
  background: {
    async leave(session) {
      assert.equal((await session.ask(`remind ${session.id}`, MESSAGE)).text, 'set');
      return (await openWait(session)).id;
    },
    async finish(session, deployment, wait) {
      await session.notify(MAIL);
      await effect(deployment, `${session.id}-woken`);
      const replies = async () => (await session.log()).filter(({ type }) => type === 'reply');
      await until(`${session.id} has woken`, async () => (await replies()).length === 2);
      assert.equal((await session.reply(wait)).outcome, 'answered');
      assert.match(JSON.stringify(await session.transcript()), /got post/);
      for (const task of [session.id, `${session.id}-woken`]) assertEffects(deployment, task, 1);
    },
  },
  'kept-event': {
    async leave(session) {
      await session.ask('hello', MESSAGE);
      await session.notify(MAIL);
    },
    async finish(session) {
      // The id is remembered, so this is a repeat.
      await session.notify({ ...MAIL, payload: 'repeat' });
      await session.notify({ event: MAIL.event, payload: 'second' });
      for (const text of ['post', 'second']) assert.equal((await session.ask(`listen ${session.id}`)).text, text);
    },
  },
  'edited-approval': {
    async leave(session) {
      await session.send(`order ${session.id}`, MESSAGE);
      const [{ id }] = (await status(session, 'waiting')).pending;
      await session.decide({ id, approved: true, arguments: { task: `${session.id}-edited` } });
      await openWait(session);
      return id;
    },
    async finish(session, deployment, id) {
      await assert.rejects(session.decide({ id, approved: false }), { code: 'conflict' });
      await session.notify(MAIL);
      assert.equal((await session.reply(MESSAGE.id)).outcome, 'answered');
      assertEffects(deployment, session.id, 0);
      for (const task of ['edited', 'edited-woken']) assertEffects(deployment, `${session.id}-${task}`, 1);
    },
  },
  'delegate-asking': waiting('aide ask', answer, 'air'),
  'delegate-to-edit': {
    ...waiting('aide pay'),
    async finish(session, deployment, id) {
      await session.decide({ id, approved: true, arguments: { task: `${session.id}-edited` } });
      await assertReply(session, 'heard', 'queued');
      assertEffects(deployment, session.id, 0);
      assertEffects(deployment, `${session.id}-edited`, 1);
    },
  },
  'delegate-working': {
    async leave(session, deployment) {
      await session.send(`aide job ${session.id}`, MESSAGE);
      await effect(deployment, `${session.id}-work`);
    },
    finish: awaiting('job', { end: releaseWork, ...printed }).finish,
    moves: true,
  },
};

const POLICY = {
  'check-asks': waiting('risk', approve, 'risked'),
  'refused-message': {
    leave: async (session) => assert.equal((await session.ask(`charge ${SECRET}`, MESSAGE)).outcome, 'refused'),
    async finish(session, deployment) {
      assert.deepEqual((await session.reply(MESSAGE.id)).refusal, { check: 'in', reason: 'No.' });
      assertEffects(deployment, SECRET, 0);
    },
  },
  outage: {
    loop: 'patient',
    async leave(session) {
      await session.send(`stall ${session.id}`, MESSAGE);
      await until(`${session.id} is paused`, async () => (await session.status()).paused);
    },
    async finish(session, deployment) {
      assert.ok((await session.status()).paused);
      deployment.release(session.id);
      await assertReply(session, 'heard');
    },
    moves: true,
  },
  'on-fallback': {
    loop: 'backed',
    async leave(session) {
      await session.send(`pay ${session.id}`, MESSAGE);
      return (await status(session, 'waiting')).pending[0].id;
    },
    async finish(session, deployment, request) {
      await approve(session, request);
      await assertReply(session, 'paid');
      for (const task of [session.id, `${session.id}-first-model`]) assertEffects(deployment, task, 1);
    },
  },
  'half-spent': {
    loop: 'metered',
    leave: (session) => session.ask(`charge ${session.id}`, MESSAGE),
    async finish(session) {
      assert.equal((await session.ask(`charge ${session.id}`)).text, 'charged');
      assert.equal((await session.ask('more')).limit, 'cost');
      await session.close();
    },
    isOver: true,
  },
  undelivered: {
    loop: 'telling',
    async leave(session) {
      await session.ask('hello', { id: 'first' });
      await session.send(`pay ${session.id}`, MESSAGE);
      return (await status(session, 'waiting')).pending[0].id;
    },
    async finish(session, deployment, request) {
      await assertTold(session, deployment, ['first', request]);
      await approve(session, request);
      await assertTold(session, deployment, ['first', request, MESSAGE.id]);
    },
  },
  'closed-undelivered': {
    loop: 'telling',
    async leave(session) {
      await session.ask('hello', MESSAGE);
      await session.close();
    },
    finish: (session, deployment) => assertTold(session, deployment, [MESSAGE.id]),
    isOver: true,
  },
};

const STORED = {
  state: {
    leave: (session) => session.ask('note one', MESSAGE),
    async finish(session, deployment) {
      await assertNotes(session, 'one');
      await session.ask('note two');
      await assertNotes(session, 'one', 'two');
      await assertForks(session, deployment, 'keeper');
    },
  },
  erased: {
    async leave(session) {
      await session.ask(`note ${CARD}`, MESSAGE);
      await session.erase({ text: CARD });
    },
    async finish(session) {
      await assertReply(session, 'noted');
      await assertNotes(session, '[erased]');
      assert.ok(!JSON.stringify(await session.log()).includes(CARD));
    },
  },
  'to-erase': {
    leave: (session) => session.ask(`note ${CARD}`, MESSAGE),
    async finish(session) {
      await session.erase({ text: CARD });
      await assertNotes(session, '[erased]');
      assert.ok(!JSON.stringify(await session.log()).includes(CARD));
    },
    rewrites: true,
  },
  forked: {
    async leave(session, deployment) {
      const source = deployment.session('old', `${session.id}-source`, { loop: 'keeper' });
      await source.ask('note one');
      await source.fork(session.id);
    },
    async finish(session) {
      await session.ask('note two');
      await assertNotes(session, 'one', 'two');
    },
    isCarried: true,
  },
};

/** A result from outside is with its check, which runs until the task is released. */
function checking(attempts) {
  return {
    async leave(session, deployment) {
      await session.send(`listen ${session.id}`, MESSAGE);
      await session.notify({ ...MAIL, payload: SECRET });
      await effect(deployment, `${session.id}-checked`);
    },
    async finish(session, deployment) {
      deployment.release(session.id);
      await assertReply(session, 'withheld');
      assertEffects(deployment, session.id, 1);
      assertEffects(deployment, `${session.id}-checked`, attempts);
    },
    moves: true,
  };
}

/** The tool still runs when `stray` has cut it off from its session, so its worker must bring the result by signal. */
function strayed(tool, stray) {
  return {
    async leave(session, deployment) {
      await session.send(`${tool} ${session.id}`, MESSAGE);
      await effect(deployment, session.id);
      await stray(session, deployment);
    },
    async finish(session, deployment) {
      deployment.release(session.id);
      await assertReply(session, 'finished');
      assertEffects(deployment, session.id, 1);
    },
  };
}

async function flood(session, deployment) {
  const { runId } = await deployment.workflow(session.id, 'describe');
  await until(`${session.id} has rolled over`, async () => {
    await deployment.workflow(session.id, 'signal', 'send', { text: 'x'.repeat(1_500_000) });
    return (await deployment.workflow(session.id, 'describe')).runId !== runId;
  });
}

const ofKeeper = (states) =>
  Object.fromEntries(
    Object.entries(states).map(([name, state]) => [name, { loop: 'keeper', labels: ['acme'], ...state }]),
  );

export const AT_REST = ofKeeper({ ...WAITS, ...POLICY, ...STORED });

export const DRAINED = ofKeeper({
  'mid-check': checking(1),
  'given-up': strayed('overrun', (session) => status(session, 'waiting')),
  detached: strayed('ship', flood),
});

export const KILLED = ofKeeper({ 'mid-check': checking(2) });
