// The states in which a session can stay. Each is recorded twice: `open-…` ends in the state, and `carried-…` rolls over
// in it and then leaves it. A state in which an activity runs cannot roll over, so it has no `leave` and is only `open-…`.
import { checks, chore, hooks, job, later, OUTAGE, priced, serveTeam, waitingLoop, withoutJobs } from '../parts.js';
import { calling, delegating, script, until, waiting } from '../stage.js';

const MESSAGE = { id: 'first' };
const play = (stage, ...calls) => stage.session.send(script(calling(...calls)), MESSAGE);
const notify = (stage) => stage.session.notify({ event: 'mail', payload: 'Hello.' });
const cancel = async (stage) => stage.session.cancelWait({ id: (await stage.waits())[0].id });
const answer = async (stage) => stage.session.answer({ id: (await stage.pending())[0].id, answer: 'Air' });
const approve = (stage) => stage.decide({ approved: true });
const settle = async (stage) => stage.session.settle({ id: (await stage.pending())[0].id, result: 'sent' });
const QUESTION = waiting({ question: 'Which?', choices: ['Air', 'Sea'], timeout: '1 day' });

function awaiting(call, leave) {
  return { reach: (stage) => play(stage, call(stage)).then(() => stage.waits()), leave };
}

function asking(call, leave) {
  return { reach: (stage) => play(stage, call).then(() => stage.pending()), leave };
}

function running(activity, call, options) {
  return { options, reach: (stage) => Promise.all([stage.hang(activity), play(stage, call)]) };
}

const withChecks = (stage) => ({ checks: checks(stage) });

const STATES = {
  Event: awaiting(() => waiting({ event: 'mail', timeout: '1 day' }), notify),
  Time: awaiting(() => waiting({ time: '1 day' }), cancel),
  ShortTime: awaiting(
    () => ['poll', { wait: { time: '12 s' } }],
    () => {},
  ),
  Wake: awaiting(() => ['tally', { wait: { event: 'mail', data: 1 }, set: { count: 1 } }], notify),
  Workflow: awaiting((stage) => waiting(job(stage, calling('pay'))), cancel),
  Activity: {
    reach: (stage) =>
      serveTeam(stage)
        .then(() => play(stage, waiting(chore(stage, 'slow'))))
        .then(() => stage.waits()),
    leave: (stage) => (stage.released = true),
  },
  Background: {
    async reach(stage) {
      const polling = ['poll', { wait: later({ event: 'mail' }) }];
      await play(stage, polling, waiting(later({ time: '1 day' })), waiting(later(job(stage, calling('pay')))));
      await stage.replied(MESSAGE.id);
    },
    leave: (stage) => notify(stage).then(() => stage.entries('reply', 2)),
  },
  BackgroundHeld: asking(['poll', { wait: later({ time: 200 }), then: 'hang up' }], settle),
  QueuedOutcome: {
    async reach(stage) {
      await play(stage, waiting(later({ time: 200 })), 'pay');
      await stage.entries('late_result');
      await stage.session.send('Queued.', { actor: 'ada' });
      await stage.session.send('Steered.', { whenBusy: 'steer' });
    },
    leave: approve,
  },
  KeptEvent: {
    reach: (stage) => play(stage, 'look').then(() => stage.session.notify({ event: 'mail', payload: 1, id: 'a' })),
    leave: (stage) => stage.ask(calling(waiting({ event: 'mail' }))),
  },
  Values: {
    reach: (stage) => play(stage, ['note', { set: { count: 1, text: 'One.' } }]).then(() => stage.replied(MESSAGE.id)),
    leave: (stage) => stage.ask(calling(['note', { set: { text: null } }])),
  },
  Question: asking(QUESTION, answer),
  Approval: asking(['pay', { cents: 900 }], (stage) => stage.decide({ approved: true, arguments: { cents: 500 } })),
  Held: asking('wire', settle),
  Edited: {
    async reach(stage) {
      await play(stage, 'order');
      await stage.decide({ approved: true, arguments: { wait: { event: 'mail' } } });
      await stage.waits();
    },
    leave: notify,
  },
  CheckAsks: { ...asking(['look', { onCall: { ask: 'It is private.' } }], approve), options: withChecks },
  Unchecked: {
    options: withChecks,
    async reach(stage, deploy) {
      await play(stage, waiting({ event: 'mail' }));
      await stage.waits();
      // The drift keeps the result from its check.
      await deploy({ system: 'Be brief.' });
      await notify(stage);
      await stage.status(({ drift }) => drift);
    },
    leave: async (stage) => stage.session.adopt({ fingerprint: (await stage.session.status()).drift.fingerprint }),
  },
  Outage: {
    options: () => ({ limits: { attempts: 1, patience: '1 day' }, fallbacks: [{ model: priced('b') }] }),
    async reach(stage) {
      await stage.session.send(script({ fail: [...OUTAGE.fail, { retryAfterMs: 20_000 }] }), MESSAGE);
      await stage.status(({ paused }) => paused);
    },
    leave: (stage) => stage.entries('paused', 2).then(() => stage.session.interrupt()),
  },
  Fallback: {
    options: (stage) => ({
      client: stage.build.scriptedClient(() => {
        throw new stage.build.InferenceError('permanent', 'No credit.', { quotaSpent: true });
      }),
      model: priced(),
      fallbacks: [{ client: stage.model(), model: priced('b') }],
      limits: { cost: 1, sessionCost: 2 },
    }),
    ...asking('pay', approve),
  },
  Outbox: {
    options: (stage) => hooks(stage, (stage.told = [])),
    async reach(stage) {
      await stage.ask();
      await play(stage, QUESTION, 'pay');
      await stage.pending(2);
    },
    async leave(stage) {
      stage.released = true;
      await stage.session.interrupt();
      await until(() => stage.told.length === 4);
    },
  },
  GivenUp: {
    reach: (stage) => play(stage, 'slow').then(() => stage.replied(MESSAGE.id)),
    leave: (stage) => stage.logged(() => (stage.released = true)).then(() => stage.ask()),
  },
  Untold: {
    async reach(stage) {
      await play(stage, 'slow');
      await stage.replied(MESSAGE.id);
      await stage.logged(() => (stage.released = true));
    },
    leave: (stage) => stage.ask(),
  },
  Delegate: {
    options: (stage) => ({
      model: priced(),
      helper: { ...waitingLoop(stage), ...withChecks(stage), model: priced('b') },
    }),
    async reach(stage) {
      await play(stage, delegating(calling(['note', { set: { count: 1 } }], QUESTION, 'pay')));
      await stage.pending(2);
    },
    async leave(stage) {
      for (const { id, kind } of await stage.pending(2)) {
        if (kind === 'question') await stage.session.answer({ id, answer: 'Air' });
        else await stage.session.decide({ id, approved: true, arguments: { edited: true } });
      }
    },
  },
  ModelCall: running('infer', 'look'),
  Screening: running('screenCall', 'pay'),
  Tool: running('runTool', ['note', { set: { count: 1 } }]),
  WaitResult: running('waitResult', waiting({ time: 200 }), withChecks),
  ResultCheck: running('checkResult', delegating('Fine.'), (stage) => ({ ...withChecks(stage), helper: {} })),
  Delivery: running('deliver', 'look', hooks),
  Waking: {
    async reach(stage) {
      await play(stage, ['poll', { wait: later({ event: 'mail' }) }]);
      await stage.replied(MESSAGE.id);
      await Promise.all([stage.hang('runTool'), notify(stage)]);
    },
  },
};

async function reach(stage, state, workerOptions) {
  const slow = stage.tool('slow', () => until(() => stage.released), { timeout: 1_000 });
  const options = { ...waitingLoop(stage, slow), ...state.options?.(stage) };
  const deploy = (changes) => stage.deploy({ ...options, ...changes }, workerOptions);
  await deploy();
  await stage.sessions.session(stage.name, { loop: 'agent', labels: ['acme'] }).start();
  await state.reach(stage, deploy);
}

function open(state) {
  return async (stage) => {
    await reach(stage, state);
    await stage.freeze();
    return withoutJobs;
  };
}

function carried(state) {
  return async (stage) => {
    await reach(stage, state, { housekeeping: { rolloverEvents: 120 } });
    await stage.rollOver();
    await state.leave(stage);
    await stage.replied(MESSAGE.id);
    await stage.idle();
    return withoutJobs;
  };
}

export const STATE_SCENARIOS = Object.fromEntries(
  Object.entries(STATES).flatMap(([name, state]) => [
    [`open${name}`, open(state)],
    ...(state.leave ? [[`carried${name}`, carried(state)]] : []),
  ]),
);
