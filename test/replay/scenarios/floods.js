// What a session does when it is sent more than one task or one run should take.
import pMap from 'p-map';
import { flood } from '../parts.js';
import { calling, script, times, until } from '../stage.js';

const nested = (levels) => (levels === 0 ? 1 : [nested(levels - 1)]);

/** A task handles 500 signals, and leaves the rest to the next. */
export async function signalBacklog(stage) {
  const { handle } = stage;
  await stage.deploy();
  await stage.ask();
  await stage.stop();
  const repeat = () => handle.signal('notify', { event: 'mail', id: 'same' });
  await pMap(
    times(499, () => repeat),
    (send) => send(),
    { concurrency: 8 },
  );
  for (const id of ['a', 'b', 'c']) await handle.signal('send', { id, text: 'Hello.' });
  for (const levels of [71, 72]) await handle.signal('send', { text: nested(levels) });
  await stage.deploy();
  await stage.replied('c');
}

/** A task logs 500 times, and leaves the rest to the next. */
export async function callBacklog(stage) {
  await stage.deploy({ limits: { calls: 2 } });
  await stage.ask(calling(...times(520, () => 'look')));
}

/** A rollover that is due waits for a long call, and the turn's other calls go on meanwhile. */
export async function rolloverDueMidTurn(stage) {
  await stage.deploy({ limits: { parallel: 2 } }, { housekeeping: { rolloverEvents: 30 } });
  await stage.during([calling('wait', ...times(6, () => 'look'))], async () => {
    await stage.entries('result', 6);
    stage.released = true;
  });
}

/** Of two calls that a flood detaches, one brings its result and the other is interrupted first. */
export async function detached(stage) {
  let isFinished = false;
  await stage.deploy({ tools: [stage.tool('ship', () => until(() => isFinished || stage.released))] });
  await stage.during([calling('wait', 'ship')], async () => {
    await stage.toolStarted();
    await flood(stage);
    await stage.logged(() => (isFinished = true));
    await stage.session.interrupt();
  });
  await stage.logged(() => (stage.released = true));
  await stage.ask();
}

/** One detached call runs out of time, and the history ends while the other is still awaited. */
export async function openDetached(stage) {
  await stage.deploy({ tools: [stage.tool('ship', () => '', { timeout: '20 s' })] });
  await Promise.all([stage.hang('runTool'), stage.session.send(script(calling('look', 'ship')))]);
  await flood(stage);
  await stage.entries('detached', 2);
  await stage.entries('result');
  return (runs) => runs.filter(({ type }) => type === 'loopSession').slice(-1);
}

/** A forced rollover does not wait for the model, and the next run calls it again. */
export async function floodMidModelCall(stage) {
  const usual = stage.model();
  const client = { infer: (...args) => until(() => stage.released).then(() => usual.infer(...args)) };
  await stage.deploy({ client });
  await stage.during([], async () => {
    await flood(stage);
    stage.released = true;
  });
}
