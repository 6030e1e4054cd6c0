// Sessions that the release before began, and that this one carries over to its own rules.
import { INVOICE, job, later, PICTURE, waitingLoop, withoutJobs } from '../parts.js';
import { calling, delegating, script, until, waiting } from '../stage.js';

const ROLLING = { housekeeping: { rolloverEvents: 120 } };

/** The earlier worker leaves one session in each state, and the release carries all but the last two to their end. */
export async function takenOver(stage) {
  const options = { helper: {} };
  const named = (name) => stage.sessions.session(`${stage.name}-${name}`, { loop: 'agent' });
  const pending = (session) => until(async () => (await session.status()).pending[0]);
  const leave = async (name, turn) => {
    const session = named(name);
    await session.send(script(turn), { id: 'before' });
    await session.send('Queued.', { id: 'queued' });
    return { session, request: await pending(session) };
  };

  await stage.deployEarlier(options, ROLLING);
  const [approval, held, delegate, open] = await Promise.all([
    leave('approval', calling('pay')),
    leave('held', calling('wire')),
    leave('delegate', calling(delegating(calling('pay')))),
    leave('open', calling('pay', delegating(calling('pay')))),
    named('idle').ask('Hello.'),
    named('failed').ask(script({ fail: ['permanent', 'No such model.'] })),
    named('untouched').ask('Hello.'),
  ]);
  await stage.ask(calling(['look', { bytes: 40_000 }]));
  await stage.rollOver();
  await stage.handle.signal('notify', { event: 'ignored' });
  await stage.ask(calling('look'));

  await stage.deploy(options, ROLLING);
  await approval.session.decide({ id: approval.request.id, approved: true, arguments: { edited: true } });
  await held.session.settle({ id: held.request.id, result: 'sent' });
  await delegate.session.decide({ id: delegate.request.id, approved: true });
  for (const { session } of [approval, held, delegate]) await session.reply('queued');
  await named('idle').ask(script(calling('look')), { actor: 'ada' });
  await named('failed').resume();
  await stage.ask(calling('look'));
  await stage.rollOver();
  await stage.ask();
  await open.session.notify({ event: 'mail' });
  await named('untouched').status();
}

/** The earlier worker dies during a call, so the first thing that the release handles is that call's timeout. */
export async function takenOverMidTool(stage) {
  await stage.deployEarlier({});
  await stage.during([calling('wait', 'pay')], async () => {
    await Promise.all([stage.toolStarted(), stage.pending()]);
    await stage.deploy({});
    await stage.entries('result');
    await stage.decide({ approved: true });
  });
}

export async function takenOverBlocked(stage) {
  await stage.deployEarlier({});
  await stage.ask();
  await stage.deployEarlier({ system: 'Be brief.' });
  await stage.during([calling('look')], async () => {
    const { drift } = await stage.status((status) => status.drift);
    await stage.deploy({ system: 'Be brief.' });
    await stage.session.adopt({ fingerprint: drift.fingerprint });
  });
}

/** The earlier worker leaves one session with each kind of wait, a kept event and a state. */
export async function takenOverWaiting(stage) {
  const { session } = stage;
  await stage.deployEarlier({ waits: true });
  const background = [later({ event: 'mail' }), later({ time: '1 day' }), later(job(stage, calling('pay')))];
  await stage.ask(calling(['note', { set: { count: 1 } }], ...background.map(waiting)));
  await session.notify({ event: 'kept', payload: 1, id: 'kept' });
  await stage.during([calling(waiting({ question: 'Which?' }), ['poll', { wait: { event: 'wake' } }])], async () => {
    const [[question], waits] = await Promise.all([stage.pending(), stage.waits(4)]);
    await stage.deploy(waitingLoop(stage));
    await session.answer({ id: question.id, answer: 'Air' });
    for (const event of ['wake', 'mail']) await session.notify({ event });
    await session.notify({ event: 'kept', payload: 1, id: 'kept' });
    for (const { id, kind } of waits) if (kind !== 'event') await session.cancelWait({ id });
  });
  await stage.ask(calling(waiting({ event: 'kept' })));
  return withoutJobs;
}

/** The earlier release kept attachments in segments. The session goes on with a file store, and has both kinds. */
export async function takenOverWithFiles(stage) {
  await stage.deployEarlier({});
  await stage.session.ask([{ type: 'text', text: 'Earlier.' }, PICTURE]);
  await stage.ask(calling(['look', { bytes: 140_000 }]));
  await stage.useStore();
  await stage.deploy({});
  await stage.ask();
  await stage.session.ask([{ type: 'text', text: 'Later.' }, INVOICE]);
}
