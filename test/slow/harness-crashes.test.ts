import { expect } from '@jest/globals';
import { obedient, resultsOf, scene } from '../acp/support.js';
import { processesOf } from '../support/processes.js';
import { concurrentTest as test, entriesOf, eventually, gate, pendingOf, useWorld } from '../support/world.js';
import { textAt } from '../workspace/agent.js';

useWorld();

const patient = { keepAlive: '1 hour', heartbeatTimeout: '5 s' };

test('a worker that is killed during a wait leaves no process, and the approved command runs once', async (world) => {
  const { spawn, processes } = await scene(world);
  const first = await spawn(patient);
  const session = world.session();
  const { id } = await session.send('run: echo x >> ran.txt');
  const [request] = await pendingOf(session);
  await first.kill();
  await eventually(() => processes().length === 0);
  await spawn(patient);
  await session.decide({ id: request!.id, approved: true });
  await session.reply(id);
  expect([await resultsOf(session), await textAt(session, 'ran.txt')]).toEqual([['execute ok: Done.'], 'x\n']);
});

test('a worker that is frozen during a command changes nothing when it wakes', async (world) => {
  const { spawn, mark, lastHeard } = await scene(world);
  const first = await spawn({ ...patient, approval: false });
  const session = world.session();
  const { id } = await session.send(
    `run: echo one >> ran.txt\nrun: echo lost >> ran.txt; STAGE=late-${mark} sleep 600`,
  );
  const [sleeper] = await eventually(() => processesOf(`late-${mark}`).length > 0 && processesOf(`late-${mark}`));
  first.child.kill('SIGSTOP');
  process.kill(sleeper!, 'SIGKILL');
  const second = await spawn({ ...patient, approval: false });
  expect(await session.reply(id)).toMatchObject({ text: 'Done.' });
  expect(lastHeard()).toMatch(/echo one.*"ok".*echo lost.*no trace in the files/s);

  await second.kill();
  first.child.kill('SIGCONT');
  await session.ask('run: echo two >> ran.txt');
  expect(await textAt(session, 'ran.txt')).toBe('one\ntwo\n');
});

test('a worker that is frozen during a model request adds nothing when it wakes', async (world) => {
  const [model, held] = [obedient(), gate()];
  const { spawn, provider } = await scene(world, (request) => ({ ...model(request), pause: held.opened }));
  const first = await spawn(patient);
  const session = world.session();
  const { id } = await session.send('unasked: echo one >> ran.txt');
  await eventually(() => provider.requests.length > 0);
  first.child.kill('SIGSTOP');
  held.open();
  const second = await spawn(patient);
  expect(await session.reply(id)).toMatchObject({ outcome: 'answered' });

  await second.kill();
  first.child.kill('SIGCONT');
  await session.ask('unasked: echo two >> ran.txt');
  expect(await textAt(session, 'ran.txt')).toBe('one\ntwo\n');
  expect(await entriesOf(session, 'result')).toHaveLength(2);
});
