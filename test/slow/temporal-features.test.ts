import { expect, test } from '@jest/globals';
import { variedText } from '../support/history.js';
import {
  callsThenEchoes,
  collect,
  concurrentTest,
  eventually,
  heldModel,
  loopOf,
  pendingOf,
  toolOf,
  useWorld,
} from '../support/world.js';

const shared = useWorld();
const namespace = 'default';

function versioned(deploymentName: string, buildId: string, defaultVersioningBehavior: 'PINNED' | 'AUTO_UPGRADE') {
  const version = { deploymentName, buildId };
  return { workerDeploymentOptions: { useWorkerVersioning: true, version, defaultVersioningBehavior } } as const;
}

test('a worker that would pin sessions to its build is refused', async () => {
  for (const options of [versioned('agents', '1', 'PINNED'), { useVersioning: true, buildId: '1' }]) {
    await expect(shared.prepareWorker(loopOf(), options)).rejects.toMatchObject({
      code: 'invalid_input',
      message: expect.stringContaining('AUTO_UPGRADE'),
    });
  }
});

concurrentTest(
  'under AUTO_UPGRADE a waiting session moves to the current build, and the old one can go',
  async (world) => {
    const deploymentName = world.taskQueue;
    async function release(buildId: string) {
      const tools = [toolOf('pay', () => `Paid by build ${buildId}`, { approval: true })];
      const loop = loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) });
      const worker = await world.addWorker(loop, versioned(deploymentName, buildId, 'AUTO_UPGRADE'));
      // The server learns of a build from its first poll.
      const request = { namespace, deploymentName, buildId, identity: 'test' };
      await eventually(() =>
        world.client.workflowService.setWorkerDeploymentCurrentVersion(request).catch(() => false),
      );
      return worker;
    }
    const first = await release('1');
    const session = world.session();
    const { id } = await session.send(variedText(200_000));
    const [request] = await pendingOf(session);

    await release('2');
    await first.stop();
    await session.decide({ id: request!.id, approved: true });

    expect((await session.reply(id)).text).toBe('Paid by build 2');
    expect(await session.transcript()).toHaveLength(4);
    const { versioningInfo } = (await world.handle(session).describe()).raw.workflowExecutionInfo!;
    expect(versioningInfo!.deploymentVersion!.buildId).toBe('2');
  },
);

concurrentTest(
  'a paused workflow is open: it is listed, its callers are told, and its waiters and watchers go on',
  async (world) => {
    const { workflowService } = world.client;
    const model = heldModel();
    await world.deploy(loopOf({ script: model.script }));
    const session = world.session();
    const reply = session.ask('Hi');
    const events = session.watch();
    await events.next();
    const watched = collect(events);
    await model.asked;

    const request = { namespace, workflowId: session.id, identity: 'test', reason: 'test' };
    await workflowService.pauseWorkflowExecution({ ...request, requestId: '1' });
    const paused = { code: 'busy', message: expect.stringContaining('paused') };
    expect(await session.status()).toMatchObject({ state: 'running' });
    await expect(session.interrupt()).rejects.toMatchObject(paused);
    await eventually(async () => (await world.workflows('loopSession'))[0]?.status.name === 'PAUSED');
    expect(await collect(world.sessions.list({ state: 'open' }))).toMatchObject([{ id: session.id, state: 'running' }]);

    model.finish();
    await workflowService.unpauseWorkflowExecution({ ...request, requestId: '2' });
    expect((await reply).text).toBe('At last');
    await session.close();
    expect((await watched).at(-1)).toMatchObject({ entry: { type: 'closing' } });
  },
  { ownServer: { dynamicConfig: { 'frontend.WorkflowPauseEnabled': true } } },
);

concurrentTest(
  'a deletion that the server has not finished says so, and that of an idle session need not wait',
  async (world) => {
    await world.deploy(loopOf());
    const [session, idle] = [world.session(), world.session()];
    await Promise.all([session.ask('Hi'), idle.ask('Hi')]);
    await session.close();

    expect(await idle.delete()).toEqual({ finished: true });
    expect(await session.delete({ timeoutMs: 500 })).toEqual({ finished: false });
    expect((await world.handle(session).fetchHistory()).events).not.toHaveLength(0);
  },
  // By default the server deletes a workflow only once it has acknowledged its close, which this puts off.
  { ownServer: { tuned: false, dynamicConfig: { 'history.transferProcessorUpdateAckInterval': '1h' } } },
);
