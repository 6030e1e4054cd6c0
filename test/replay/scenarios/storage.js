// Erasures, forks and imports, and the care of segments.
import { checks, priced, waitingLoop } from '../parts.js';
import { calling, delegating, script, until, waiting } from '../stage.js';

const CARD = '4111 1111 1111 1111';
const everything = (runs) => runs;
const segmentsOf = async (stage) => (await stage.runs()).filter(({ type }) => type === 'loopSegment');

export async function erased(stage) {
  const { session } = stage;
  await stage.deploy({ ...waitingLoop(stage), helper: {} });
  await stage.ask(calling(['note', { set: { text: CARD } }], delegating(CARD)));
  await session.notify({ event: 'kept', payload: CARD });
  await stage.during([calling(['pay', { card: CARD }], waiting({ event: 'mail' }))], async () => {
    await Promise.all([stage.pending(), stage.waits()]);
    await session.erase({ text: CARD, actor: 'privacy', reason: 'A card.' });
    await stage.decide({ approved: true });
    await session.notify({ event: 'mail' });
  });
  await stage.ask(calling(waiting({ event: 'kept' })));
  return everything;
}

export async function erasedAndIdle(stage) {
  await stage.deploy();
  await stage.session.ask(`My card is ${CARD}.`);
  await stage.session.erase({ text: CARD });
  return everything;
}

export async function forkedWithState(stage) {
  await stage.deploy({ ...waitingLoop(stage), checks: checks(stage), model: priced() });
  const source = stage.sessions.session(stage.name, { loop: 'agent', labels: ['acme'] });
  await source.ask('Refuse this message.');
  await stage.ask(calling(['note', { set: { count: 1 } }], waiting({ event: 'mail', background: 'It is set.' })));
  await source.send(script(calling(waiting({ question: 'Which?' }))));
  await stage.pending();
  const fork = await source.fork(`${stage.name}-fork`);
  await fork.ask(script(calling(['note', { set: { count: 2 } }])));
  await source.fork(`${stage.name}-unused`, { at: 6 });
  return everything;
}

export async function imported(stage) {
  const { toolCall, toolResult } = stage.build;
  await stage.deploy({ checks: checks(stage) });
  const messages = [
    { role: 'user', text: 'Replace this message.' },
    { role: 'assistant', turn: { text: '', calls: [toolCall('a', 'look', '{}')] } },
    toolResult('a', 'Refuse this result.'),
  ];
  await stage.session.start({ messages });
  await stage.session.ask('Go on.');
  return everything;
}

/** The session reopens a segment that was terminated. Its segments end once it has closed. */
export async function keptSegments(stage) {
  await stage.deploy({}, { housekeeping: { segmentCheckMs: 2_000 } });
  await stage.ask(calling(['look', { bytes: 140_000 }]));
  const [{ workflowId }] = await segmentsOf(stage);
  await stage.client.workflow.getHandle(workflowId).terminate();
  await until(async () => (await segmentsOf(stage)).length > 1);
  await stage.session.close();
  await until(async () => (await segmentsOf(stage)).every(({ status }) => status.name !== 'RUNNING'));
  return everything;
}

export async function lostSegment(stage) {
  const { client } = stage;
  await stage.deploy();
  await stage.ask(calling(['look', { bytes: 140_000 }]));
  const [{ workflowId, runId }] = await segmentsOf(stage);
  await client.workflowService.deleteWorkflowExecution({
    namespace: 'default',
    workflowExecution: { workflowId, runId },
  });
  const describe = () => client.workflow.getHandle(workflowId).describe();
  await until(() =>
    describe().then(
      () => false,
      () => true,
    ),
  );
  // A new worker has nothing in its cache.
  await stage.deploy();
  await stage.ask();
  await stage.entries('log_lost');
}

export async function closedMidSeal(stage) {
  await stage.deploy({}, { housekeeping: { rolloverEvents: 66 } });
  let isSealing = false;
  void stage.hang('seal').then(() => (isSealing = true));
  await stage.session.ask('x'.repeat(40_000));
  await until(() => stage.session.interrupt().then(() => isSealing));
  await stage.session.close();
}
