// The states that a deploy can find a session in. `leave` brings a session to the state, and `finish` takes it from
// there to idle, after the workers have changed. `meanwhile` happens while no worker runs. The session's id is also the
// task of its work. A state that `moves` may change by itself, one that `isOver` takes no more messages, one that
// `adopts` changes its fingerprints, and one that `rewrites` changes the entries that it had.
import assert from 'node:assert/strict';
import { until } from './deployment.js';

export const MESSAGE = { id: 'before' };

export function status(session, state) {
  return until(`${session.id} is ${state}`, async () => {
    const found = await session.status();
    return found.state === state && found;
  });
}

export async function assertReply(session, text, id = MESSAGE.id) {
  const reply = await session.reply(id);
  assert.deepEqual([reply.outcome, reply.text], ['answered', text]);
}

export function assertEffects(deployment, task, count) {
  assert.equal(deployment.effects(task).length, count, `${task} should have had its effect ${count} times`);
}

export async function assertForks(session, deployment, loop) {
  await session.fork(`${session.id}-fork`);
  const fork = deployment.session('new', `${session.id}-fork`, { loop });
  assert.deepEqual(await fork.export(), await session.export());
  assert.equal((await fork.ask('more')).text, 'heard');
}

/** A call waits for a person, who answers with the id that the request had before the deploy. */
export function waiting(tools, answer, text) {
  return {
    async leave(session) {
      await session.send(`${tools} ${session.id}`, MESSAGE);
      await session.send('queued', { id: 'queued' });
      return (await status(session, 'waiting')).pending[0].id;
    },
    async finish(session, deployment, request) {
      await answer(session, request);
      await assertReply(session, text);
      await assertReply(session, 'heard', 'queued');
      assertEffects(deployment, session.id, 1);
    },
  };
}

export const approve = (session, id) => session.decide({ id, approved: true });

export const AT_REST = {
  idle: {
    leave: (session) => session.ask(`charge ${session.id}`, MESSAGE),
    async finish(session, deployment) {
      // The message is remembered, so this is a repeat.
      await session.send(`charge ${session.id}`, MESSAGE);
      await assertReply(session, 'charged');
      assertEffects(deployment, session.id, 1);
    },
  },
  waiting: waiting('pay', approve, 'paid'),
  held: waiting('wire', (session, id) => session.settle({ id, result: 'sent' }), 'sent'),
  delegating: waiting('helper pay', approve, 'paid'),
  failed: {
    leave: async (session) => assert.equal((await session.ask(`fail ${session.id}`, MESSAGE)).outcome, 'failed'),
    async finish(session, deployment) {
      deployment.release(session.id);
      await session.resume();
      await assertReply(session, 'heard');
    },
  },
  'rolled-over': {
    async leave(session, deployment) {
      await session.ask(`read ${session.id}`, MESSAGE);
      const { runId } = await deployment.workflow(session.id, 'describe');
      await until(`${session.id} has rolled over`, async () => {
        await session.ask(`page ${session.id}-page`);
        return (await deployment.workflow(session.id, 'describe')).runId !== runId;
      });
    },
    async finish(session, deployment) {
      await assertReply(session, 'text text text ');
      await session.compact();
      await assertForks(session, deployment);
    },
  },
  closed: {
    async leave(session) {
      await session.ask(`charge ${session.id}`, MESSAGE);
      await session.close();
    },
    async finish(session, deployment) {
      assert.equal((await session.status()).state, 'closed');
      await assertReply(session, 'charged');
      await assert.rejects(session.send('more'), { code: 'session_closed' });
      await assertForks(session, deployment);
    },
    isOver: true,
  },
};

/** `pin` runs on a worker that has the loop as it was before its edit. */
export const BLOCKED = {
  blocked: {
    loop: 'edited',
    pin: (session) => session.start(),
    async leave(session) {
      await session.send(`charge ${session.id}`, MESSAGE);
      return (await status(session, 'blocked')).drift.fingerprint;
    },
    async finish(session, deployment, fingerprint) {
      await assert.rejects(session.reply(MESSAGE.id), { code: 'drift' });
      assertEffects(deployment, session.id, 0);
      await session.adopt({ fingerprint });
      await assertReply(session, 'charged');
      assertEffects(deployment, session.id, 1);
    },
    adopts: true,
  },
};

export function working(tools, text, effects) {
  return {
    async leave(session, deployment) {
      await session.send(`${tools} ${session.id}`, MESSAGE);
      await until(`${session.id} has begun its work`, () => deployment.effects(session.id).length > 0);
    },
    async finish(session, deployment) {
      deployment.release(session.id);
      await assertReply(session, text);
      assertEffects(deployment, session.id, effects);
      assert.equal(new Set(deployment.effects(session.id)).size, 1, 'Each attempt should have the same key');
    },
    moves: true,
  };
}

/** Work that the earlier worker finishes while it drains. */
export const DRAINED = {
  'mid-tool': working('ship', 'finished', 1),
  'mid-model-call': working('think', 'finished', 1),
  'mid-delegate': working('helper ship', 'finished', 1),
};

/** Work that dies with the earlier worker. */
export const KILLED = {
  'mid-tool': working('ship', 'Outcome unknown', 1),
  'mid-idempotent-tool': working('sync', 'finished', 2),
  'mid-model-call': working('think', 'finished', 2),
};
