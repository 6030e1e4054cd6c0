// Runs that began under the rules of the release before, and took the new ones part of the way through.
import { refused } from '../parts.js';
import { calling, delegating, script, until } from '../stage.js';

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

/** The session's pin has no policy texts, since the earlier release logged none. */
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

/** A worker of the release keeps the session on the earlier rules, until one that does not replaces it. */
export async function keptOnEarlierRules(stage) {
  await stage.deploy({ helper: {} }, { ...ROLLING, patchActivationCallback: () => false });
  await stage.ask(calling('look', delegating()));
  await refused(stage.session.notify({ event: 'mail' }), 'upgrade_needed');
  await stage.rollOver();
  await stage.during([calling('pay')], async () => {
    await stage.pending();
    await stage.deploy({ helper: {} }, ROLLING);
    await stage.decide({ approved: true });
  });
}
