import { describe, expect, test } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import pMap from 'p-map';
import { SessionClient, type SessionClientOptions } from '../../src/index.js';
import { serve } from '../http/serve.js';
import {
  aborted,
  callsThenEchoes,
  collect,
  concurrentTest,
  entriesOf,
  eventually,
  gate,
  loopOf,
  toolOf,
  useWorld,
  type World,
} from '../support/world.js';

const world = useWorld();
const count = (length: number) => Array.from({ length }, (_, n) => n);

/** Two Temporal clients share nothing, so each stands for a process. */
function ownProcess({ client, taskQueue }: World, options?: SessionClientOptions): SessionClient {
  return new SessionClient(new Client({ connection: client.connection }), { taskQueue, ...options });
}

describe('many callers', () => {
  test('three bursts of 50 messages from ten processes are each stored, while the status answers', async () => {
    await world.deploy(loopOf());
    const session = world.session();
    const senders = count(10).map(() =>
      ownProcess(world, { timeoutMs: 30_000 }).session(session.id, { loop: 'agent' }),
    );
    await session.start();
    for (const burst of [1, 2, 3]) {
      const sending = count(50).map((n) => senders[n % 10]!.ask(`Message ${n}`, { whenBusy: 'steer' }));
      await Promise.all([...sending, session.status()]);
      expect(await entriesOf(session, 'message')).toHaveLength(50 * burst);
    }
  });

  test('20 processes that send, notify and command at once are all answered', async () => {
    await world.deploy(loopOf());
    const session = world.session();
    await session.ask('Before');

    await Promise.all(
      count(20).flatMap((n) => {
        const own = ownProcess(world, { timeoutMs: 30_000 }).session(session.id, { loop: 'agent' });
        return [own.send(`Message ${n}`, { whenBusy: 'steer' }), n % 2 ? own.notify({ event: 'mail' }) : own.resume()];
      }),
    );
    expect(await entriesOf(session, 'message')).toHaveLength(21);
    expect(await entriesOf(session, 'notified')).toHaveLength(10);
    expect(await entriesOf(session, 'signal_refused')).toEqual([]);
  });

  test('signals of unknown names count toward a rollover while a tool runs', async () => {
    const [started, bank] = [gate(), gate<string>()];
    const tools = [toolOf('pay', () => (started.open(), bank.opened))];
    await world.deploy(loopOf({ tools, script: callsThenEchoes({ name: 'pay' }) }));
    const session = world.session();
    const { id } = await session.send('Pay');
    await started.opened;

    await world.client.workflowService.signalWorkflowExecution({
      namespace: 'default',
      workflowExecution: { workflowId: session.id },
      signalName: '__temporal_reserved',
    });
    for (let n = 0; n < 17; n += 1) await world.handle(session).signal('unheard-of', 'Hi', 'x'.repeat(1_000_000));
    await eventually(async () => (await entriesOf(session, 'detached')).length === 1);
    bank.open('receipt 17');
    expect((await session.reply(id)).text).toContain('receipt 17');
    expect(await world.taskFailures(session)).toEqual([]);
  });

  test('a message that is accepted behind signals which fill the queue is not called stored', async () => {
    const loop = loopOf({ script: (_: unknown, { signal }: any) => aborted(signal) });
    await world.deploy(loop);
    const session = world.session();
    await session.start();
    await world.stopWorkers();
    const handle = world.handle(session);
    await pMap(count(600), (n) => handle.signal('send', { id: `m${n}`, text: 'Hi' }), { concurrency: 8 });

    const worker = await world.prepareWorker(loop);
    const sending = ownProcess(world)
      .session(session.id)
      .send('Last')
      .catch((error) => error);
    worker.start();
    const isAccepted = (event: any) =>
      event.workflowExecutionUpdateAcceptedEventAttributes?.acceptedRequest.input.name === 'send';
    await Promise.race([
      sending,
      eventually(async () => (await handle.fetchHistory()).events!.some(isAccepted)).catch(() => {}),
    ]);
    await world.stopWorkers();
    expect(await sending).toMatchObject({ stored: false });
  });
});

describe('on a server with a rate limit', () => {
  concurrentTest(
    'a server that limits listings is waited for, and is never called dead',
    async (world) => {
      await world.deploy(loopOf());
      await world.session().start();
      await eventually(async () => (await collect(world.sessions.list({ state: 'open' }))).length === 1);
      const { url, get } = await serve(world);
      const answers = await Promise.all(count(300).map(() => get('/sessions?state=open')));
      expect(answers.map(({ status, body }) => [status, body.sessions.length])).toEqual(Array(300).fill([200, 1]));

      // Without the SDK's retries, the client sees each refusal itself.
      const bare = await Connection.connect({ address: world.address, interceptors: [] });
      world.defer(() => bare.close());
      const unaided = new SessionClient(new Client({ connection: bare }), {
        taskQueue: world.taskQueue,
        timeoutMs: 60_000,
      });
      for (let n = 0; n < 3; n += 1) expect(await collect(unaided.list({ state: 'open' }))).toHaveLength(1);

      // The SDK's first retry comes after this client's deadline, so all that it sees is the deadline.
      const hasty = await serve(world, { sessions: ownProcess(world, { timeoutMs: 1_000 }) });
      const refusal = await eventually(async () => {
        const [response] = await Promise.all([fetch(`${hasty.url}/sessions`), fetch(`${url}/sessions`)]);
        return response.ok ? undefined : response;
      });
      expect([refusal.status, refusal.headers.get('retry-after')]).toEqual([429, '5']);
      expect(await refusal.json()).toMatchObject({ error: { code: 'overloaded' } });

      await world.stopWorkers();
      await world.server.stop();
      expect(await hasty.get('/sessions')).toMatchObject({ status: 503, body: { error: { code: 'no_server' } } });
    },
    { ownServer: { dynamicConfig: { 'frontend.namespaceRPS.visibility': 1 } } },
  );
});
