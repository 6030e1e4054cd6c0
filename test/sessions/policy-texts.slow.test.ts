import { describe, expect } from '@jest/globals';
import { z } from 'zod';
import { serve } from '../http/serve.js';
import { readableText } from '../support/history.js';
import {
  callsThenEchoes,
  collect,
  concurrentTest,
  entriesOf,
  eventually,
  loopOf,
  MODEL,
  toolOf,
  useWorld,
  type World,
} from '../support/world.js';

useWorld();

const OLD = 'Refund up to fifty dollars.';
const NEW = 'Refund up to ninety dollars.';
const look = toolOf('look', () => 'seen', { description: 'Looks an order up.' });

async function loggedTexts(session: any): Promise<string[]> {
  return (await entriesOf(session)).flatMap(({ texts = {} }) => Object.values<string>(texts));
}

async function blocked(session: any) {
  await session.send('More');
  return eventually(async () => (await session.status()).drift);
}

async function listed(world: World, count: number) {
  const idle = async () => (await collect(world.sessions.list({ state: 'idle' }))).filter((one) => one.lastReply);
  await eventually(async () => (await idle()).length === count);
}

describe('policy texts', () => {
  concurrentTest('are logged once each, and show a change before and after it is adopted', async (world) => {
    const model = { ...MODEL, options: { secret_option: 'hunter2' } };
    const first = loopOf({ system: OLD, tools: [look], model });
    await world.deploy(first);
    const session = world.session();
    await session.ask('One');
    await listed(world, 1);

    const pay = toolOf('pay', () => 'paid', { description: 'Pays.', input: z.object({ cents: z.int() }) });
    const second = loopOf({
      system: NEW,
      tools: [look, pay],
      model: { ...MODEL, options: { secret_option: 'hunter3' } },
    });
    const texts = [
      { field: 'system', was: OLD, now: NEW },
      { field: 'tools.pay.description', was: '', now: 'Pays.' },
      { field: 'tools.pay.input', was: '', now: expect.stringContaining('\n    "cents": {') },
    ];
    expect((await world.sessions.plan({ loops: [second] })).groups).toMatchObject([{ texts }]);
    expect(await session.textChanges()).toEqual([]);

    await world.deploy(second);
    const { fingerprint } = await blocked(session);
    expect(await session.textChanges()).toEqual(texts);
    await session.resume().catch(() => undefined);
    expect(await entriesOf(session, 'blocked')).toHaveLength(1);
    const http = await serve(world);
    expect((await http.get(`/sessions/${session.id}/text-changes`)).body).toEqual({ texts });

    await session.adopt({ fingerprint });
    const [{ offset }] = await entriesOf(session, 'adopted');
    expect(await session.textChanges({ at: offset })).toEqual(texts);
    expect(await session.policy({ at: 0 })).toMatchObject({
      system: OLD,
      'tools.look.description': 'Looks an order up.',
    });
    expect((await http.get(`/sessions/${session.id}/policy?at=${offset - 1}`)).body.texts.system).toBe(OLD);
    expect((await session.policy()).system).toBe(NEW);
    await expect(session.policy({ at: 999 })).rejects.toMatchObject({ code: 'invalid_input' });

    await world.deploy(first);
    await session.adopt({ fingerprint: (await blocked(session)).fingerprint });
    const logged = await loggedTexts(session);
    expect(logged).toHaveLength(6);
    expect(new Set(logged).size).toBe(6);
    const [run] = await world.runsOf(session);
    expect(readableText(run!.history)).toContain(OLD);
    expect(readableText(run!.history)).not.toMatch(/hunter\d/);

    const reader = await serve(world, { authorize: (_request, { action }) => action === 'read' && {} });
    const stream = await reader.events(`/sessions/${session.id}/events`);
    await eventually(() => stream.events.filter(({ type }) => type === 'unblocked').length === 2);
    stream.close();
    const seen = JSON.stringify([stream.events, await reader.get(`/sessions/${session.id}`)]);
    expect(seen).not.toMatch(/dollars|Looks an order/);
    for (const path of ['text-changes', 'policy'])
      expect((await reader.get(`/sessions/${session.id}/${path}`)).status).toBe(403);
  });

  concurrentTest('cost no activity, are not carried, and outlive rollovers, forks and an erasure', async (world) => {
    const system = `Call the desk on 555-0100-4242. ${'Be kind. '.repeat(5_000)}`;
    const huge = toolOf('huge', () => '', { description: 'Long. '.repeat(20_000) });
    await world.deploy(loopOf({ system, tools: [huge, look] }), { housekeeping: { rolloverEvents: 30 } });
    const session = world.session();
    for (let count = 0; count < 8; count += 1) await session.ask('Hello');

    const [first, second] = await world.runsOf(session);
    const activities = first!.history.events.flatMap(
      (event: any) => event.activityTaskScheduledEventAttributes?.activityType.name ?? [],
    );
    expect(activities.slice(0, 2)).toEqual(
      ['restore', 'infer'].map((name) => expect.stringMatching(new RegExp(name, 'i'))),
    );
    expect(readableText({ events: second!.history.events.slice(0, 1) })).toContain('textIndex');
    expect(readableText(second!.history)).not.toContain('Be kind.');
    const policy = await session.policy();
    expect(policy).toMatchObject({
      system,
      'tools.huge.description': null,
      'tools.look.description': 'Looks an order up.',
    });
    expect(await (await session.fork(`${session.id}-fork`)).policy()).toEqual(policy);

    expect(await session.erase({ text: '555-0100-4242' })).toEqual({ count: 1 });
    expect((await session.policy()).system).toBe(system.replace('555-0100-4242', '[erased]'));
    expect((await session.ask('Again')).outcome).toBe('answered');
  });

  concurrentTest(
    'stay out of the log with recordPolicy: false, and a later build shows its own alone',
    async (world) => {
      await world.deploy(loopOf({ system: OLD, recordPolicy: false }));
      const session = world.session();
      await session.ask('One');
      await listed(world, 1);
      expect((await world.sessions.plan({ loops: [loopOf({ system: OLD })] })).totals.keep).toBe(1);

      await world.deploy(loopOf({ system: NEW, recordPolicy: false }));
      await blocked(session);
      expect(await session.textChanges()).toEqual([]);
      expect(await session.policy()).toEqual({ system: null });
      expect(readableText((await world.runsOf(session))[0]!.history)).not.toContain('dollars');

      await world.deploy(loopOf({ system: NEW }));
      await session.resume().catch(() => undefined);
      expect(await session.textChanges()).toEqual([{ field: 'system', now: NEW }]);
    },
  );

  concurrentTest('of a blocked delegate are read through its parent', async (world) => {
    const parentOf = (system: string) =>
      loopOf({
        script: callsThenEchoes({ name: 'helper', arguments: { task: 'Help' } }),
        delegates: [
          loopOf({
            ...{ name: 'helper', description: 'Helps.', system },
            script: callsThenEchoes({ name: 'pay' }),
            tools: [toolOf('pay', () => 'paid', { approval: true })],
          }),
        ],
      });
    await world.deploy(parentOf(OLD));
    const session = world.session();
    await session.send('One');
    const { id } = await eventually(async () => (await session.status()).pending[0]);
    await world.deploy(parentOf(NEW));
    await session.decide({ id, approved: true });
    await eventually(async () => (await session.status()).drift?.delegate);
    expect(await session.textChanges()).toEqual([{ field: 'system', was: OLD, now: NEW }]);
  });

  concurrentTest('a plan blocks the sessions whose context or state the new schemas refuse', async (world) => {
    const count = toolOf('count', (_input, { setState, context }) => setState({ count: context.count }), {
      writesState: true,
    });
    const loop = (plans: string[], most: number) =>
      loopOf({
        context: z.object({ plan: z.enum(plans), count: z.int() }),
        state: z.object({
          count: z
            .int()
            .refine((value) => value <= most, 'too many')
            .default(0),
        }),
        script: callsThenEchoes({ name: 'count' }),
        tools: [count],
      });
    await world.deploy(loop(['free', 'paid'], 100), { housekeeping: { rolloverEvents: 30 } });
    const contexts = [
      { plan: 'paid', count: 1 },
      { plan: 'free', count: 1 },
      { plan: 'free', count: 2 },
      { plan: 'paid', count: 50 },
    ];
    const sessions = contexts.map((context) => world.session({ context }));
    await Promise.all(sessions.map((session) => session.ask('One')));
    const [fits, free, rolled, many] = sessions;
    while ((await world.runsOf(rolled!)).length === 1) await rolled!.ask('More');
    await listed(world, 4);

    expect((await world.sessions.plan({ loops: [loop(['free', 'paid'], 100)] })).totals).toEqual({
      keep: 4,
      adopt: 0,
      block: 0,
    });
    const next = loop(['paid'], 10);
    const { groups } = await world.sessions.plan({ loops: [next] });
    expect(groups).toMatchObject([
      { action: 'block', fingerprint: '', changes: [{ field: 'context' }], sessions: [free!.id, rolled!.id].sort() },
      {
        action: 'block',
        changes: [{ field: 'state', now: expect.stringContaining('too many') }],
        sessions: [many!.id],
      },
      { action: 'keep', sessions: [fits!.id] },
    ]);
    await world.deploy(next);
    expect((await blocked(many)).changes).toEqual(groups[1]!.changes);
  });
});
