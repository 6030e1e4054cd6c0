import { expect, test } from '@jest/globals';
import type { Payload } from '@temporalio/common';
import { entriesOf, eventually, loopOf, useWorld } from '../support/world.js';

const world = useWorld();
const namespace = 'default';

/** A codec whose payloads name their key. What names none passes through, so that the test's client needs no codec. */
function keyService(...keys: string[]) {
  const service = { isDown: false };
  const open = (payload: Payload) => {
    const { key, ...metadata } = payload.metadata ?? {};
    if (!service.isDown && (!key || keys.includes(Buffer.from(key).toString()))) return { ...payload, metadata };
    throw new Error('No such key');
  };
  const codec = { encode: async (all: Payload[]) => all, decode: async (all: Payload[]) => all.map(open) };
  return Object.assign(service, { options: { dataConverter: { payloadCodecs: [codec] } } });
}

const sealed = (key: string, value: unknown) => ({
  metadata: { encoding: Buffer.from('json/plain'), key: Buffer.from(key) },
  data: Buffer.from(JSON.stringify(value)),
});

const signal = ({ id }: { id: string }, signalName: string, payload: Payload) =>
  world.client.workflowService.signalWorkflowExecution({
    namespace,
    workflowExecution: { workflowId: id },
    signalName,
    input: { payloads: [payload] },
  });

const messageIds = async (session: any) => (await entriesOf(session, 'message')).map(({ id }) => id);

test('what a codec cannot decode is skipped or refused, and stays so for a worker that has the key', async () => {
  await world.deploy(loopOf(), keyService().options);
  const session = world.session();
  await session.ask('Hi', { id: 'before' });
  const [, , { outcome }] = await Promise.all([
    signal(session, 'send', sealed('lost', { id: 'skipped', text: 'Hi' })),
    signal(session, 'unheard-of', sealed('lost', 'x'.repeat(10_000))),
    world.client.workflowService.updateWorkflowExecution({
      namespace,
      workflowExecution: { workflowId: session.id },
      waitPolicy: { lifecycleStage: 3 },
      request: { meta: { updateId: 'sealed' }, input: { name: 'close', args: { payloads: [sealed('lost', {})] } } },
    }),
  ]);
  expect(outcome!.failure!.applicationFailureInfo!.type).toBe('invalid_input');
  await signal(session, 'send', sealed('lost', { id: 'skipped too', text: 'Hi' }));
  await world.handle(session).signal('send', { id: 'plain', text: 'Hi' });
  await session.ask('Hi', { id: 'after' });

  await world.deploy(loopOf(), keyService('lost').options);
  await session.ask('Hi', { id: 'replayed' });
  expect(await messageIds(session)).toEqual(['before', 'plain', 'after', 'replayed']);
  expect(await entriesOf(session, 'signal_refused')).toHaveLength(2);
  expect(await world.taskFailures(session)).toEqual([]);
});

test('a signal outlasts a key service that is down, and a worker that lacks its key does not unsay it', async () => {
  const service = keyService('current');
  await world.deploy(loopOf(), service.options);
  const session = world.session();
  await session.ask('Hi', { id: 'before' });
  service.isDown = true;
  await signal(session, 'send', sealed('current', { id: 'during', text: 'Hi' }));
  await eventually(async () => (await world.taskFailures(session)).length > 0);
  service.isDown = false;
  expect((await session.reply('during')).outcome).toBe('answered');

  await world.deploy(loopOf(), keyService().options);
  await world.handle(session).signal('send', { id: 'after', text: 'Hi' });
  await eventually(async () => (await world.taskFailures(session)).some((failure) => failure.includes('read before')));
  await world.deploy(loopOf(), service.options);
  expect((await session.reply('after')).outcome).toBe('answered');
  expect(await messageIds(session)).toEqual(['before', 'during', 'after']);
});

test('a start input that a codec cannot decode waits for a worker that can', async () => {
  await world.deploy(loopOf(), keyService().options);
  const session = world.session();
  await world.client.workflowService.startWorkflowExecution({
    namespace,
    workflowId: session.id,
    requestId: session.id,
    workflowType: { name: 'loopSession' },
    taskQueue: { name: world.taskQueue },
    input: { payloads: [sealed('new', { loop: 'agent' })] },
  });
  await eventually(async () => (await world.taskFailures(session)).length > 0);
  await world.deploy(loopOf(), keyService('new').options);
  await eventually(async () => (await world.handle(session).describe()).memo?.longloop);
  expect((await session.ask('Hi')).outcome).toBe('answered');
});
