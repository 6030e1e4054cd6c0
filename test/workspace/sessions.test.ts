import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { defineToolFactory, waitFor } from '../../src/index.js';
import { unconfined, workspaceTools } from '../../src/workspace/index.js';
import { aborted, entriesOf, eventually, gate, loopOf, pendingOf, toolOf, useWorld } from '../support/world.js';
import { ask, bash, call, coder, obedient, offline, send, textAt, withStore } from './agent.js';

const world = useWorld();
const setup = ({ dir }: any) => writeFileSync(join(dir, 'a'), 'one\n');
const reader = (name: string, options = {}) =>
  toolOf(name, async (_, { workspace }) => `${name} ${await workspace.read('a')}`.trim(), {
    workspace: 'read',
    ...options,
  });

test('files move with the log: in order, to another worker, to a reader at any offset, and to a fork', async () => {
  const { options } = withStore(world);
  let setups = 0;
  const loop = coder({ workspace: { setup: (facts: any) => ((setups += 1), setup(facts)) }, tools: [reader('peek')] });
  await world.addWorker(loop, options);
  const session = world.session();
  const edit = call('edit_file', { path: 'a', old: 'two', new: 'three' });
  expect(
    await ask(
      session,
      call('peek'),
      bash('sleep 0.2; echo two > a; mkfifo p; exit 3'),
      call('peek'),
      edit,
      call('peek'),
    ),
  ).toMatch(/^peek one \| \[Exit code 3\]\n\[Not kept.*: p\] \| peek two \| Replaced.* \| peek three$/);

  await world.stopWorkers();
  const writes = (await entriesOf(session, 'result')).filter(({ snapshot }) => snapshot).map(({ offset }) => offset);
  expect(await Promise.all([...writes, undefined].map((at) => textAt(session, 'a', at)))).toEqual([
    'one\n',
    'two\n',
    'three\n',
  ]);
  expect(await (await session.workspace()).diff({ since: writes[1] })).toMatchObject([
    { patch: expect.stringContaining('-two\n+three') },
  ]);

  await world.addWorker(loop, options);
  const fork = await session.fork(`${session.id}-fork`, { at: writes[1] });
  expect(await ask(session, bash('cat a'))).toBe('three');
  await session.delete();
  expect(await ask(fork, bash('cat a'))).toBe('two');
  expect(setups).toBe(1);
  expect(await world.taskFailures(fork)).toEqual([]);
});

test('a failed setup fails the exchange with its cause, and the next exchange tries again', async () => {
  const { options, path } = withStore(world);
  let isUp = false;
  const flaky = (facts: any) => (setup(facts), isUp || Promise.reject(new Error('no such repository')));
  await world.addWorker(coder({ workspace: { setup: flaky } }), options);
  const session = world.session();
  await send(session)
    .then(({ id }) => session.reply(id))
    .catch(() => undefined);
  expect(await entriesOf(session, 'reply')).toMatchObject([
    { error: { code: 'setup_failed', message: expect.stringContaining('no such repository') } },
  ]);
  expect(readdirSync(path)).not.toContain('sessions');
  await expect(session.workspace()).rejects.toMatchObject({ code: 'not_found' });
  isUp = true;
  expect(await ask(session, bash('ls'))).toBe('a');
});

test('a wait and a failure keep their changes, and a call past a limit or cut off keeps none', async () => {
  const { options } = withStore(world);
  const started = gate();
  const writer = (name: string, then: (signal: AbortSignal) => unknown) =>
    toolOf(name, async (_, { workspace, signal }) => (await workspace.write(name, ''), then(signal)), {
      workspace: 'write',
    });
  const tools = [
    writer('waits', () => waitFor({ after: 1 })),
    writer('fails', () => Promise.reject(new Error('no'))),
    writer('hangs', (signal) => (started.open(), aborted(signal))),
  ];
  await world.addWorker(coder({ tools, workspace: { limits: { bytes: 1_000 } } }), options);
  const session = world.session();
  expect(await ask(session, call('waits'), call('fails'), bash('touch small; seq 999 > big'))).toMatch(
    /rolled back.*largest part is big/,
  );
  const { id } = await send(session, call('hangs'));
  await started.opened;
  await session.interrupt();
  await session.reply(id);
  expect((await entriesOf(session, 'result')).at(-1)).toMatchObject({
    status: 'unknown',
    message: { content: expect.stringContaining('rolled back') },
  });
  expect(await ask(session, bash('ls'))).toBe('fails\nwaits');
});

test('a result that comes late says that its files do not count', async () => {
  const { options } = withStore(world);
  const done = gate();
  const slow = toolOf(
    'slow',
    async (_, { workspace: { dir } }) => (await done.opened, writeFileSync(join(dir, 'late'), ''), 'Written.'),
    {
      workspace: 'write',
      timeout: '2s',
    },
  );
  await world.addWorker(coder({ tools: [slow] }), options);
  const session = world.session();
  await ask(session, call('slow'));
  await ask(session, bash('touch next'));
  done.open();
  await eventually(async () => (await entriesOf(session, 'late_result'))[0]?.filesRolledBack);
  expect(await ask(session, bash('ls'))).toBe('next');
});

test('an approved call is asked about again if others have changed the files when it wakes', async () => {
  const { options } = withStore(world);
  const ship = toolOf(
    'ship',
    async (_, { workspace }) => (await workspace.write('log', ''), waitFor({ event: 'go' })),
    {
      workspace: 'write',
      approval: true,
      onWake: async (_: unknown, __: unknown, { workspace }: any) => `${await workspace.read('a')}`,
    },
  );
  await world.addWorker(coder({ workspace: { setup }, tools: [ship] }), options);
  const session = world.session();
  const approve = async () => session.decide({ id: (await pendingOf(session))[0]!.id, approved: true });

  const alone = await send(session, call('ship'));
  await approve();
  await session.notify({ event: 'go' });
  expect((await session.reply(alone.id)).text).toContain('one');

  const overtaken = await send(session, call('ship'), bash('echo two > a'));
  await approve();
  await eventually(async () => (await textAt(session, 'a')) === 'two\n');
  await session.notify({ event: 'go' });
  await approve();
  expect((await session.reply(overtaken.id)).text).toContain('two');
  expect(await entriesOf(session, 'approval_requested')).toHaveLength(3);
});

test('an approval is for the files that were shown', async () => {
  const { options } = withStore(world);
  const later = toolOf('later', () => waitFor({ event: 'go', background: 'Later.' }), {
    workspace: 'write',
    onWake: (_: unknown, __: unknown, { workspace }: any) => workspace.write('b', 'unseen'),
  });
  await world.addWorker(coder({ workspace: { setup }, tools: [reader('push', { approval: true }), later] }), options);
  const session = world.session();
  const changed = async ({ id }: any) =>
    (await (await session.workspace({ request: id })).diff()).map(({ path }) => path);
  const { id } = await send(session, call('later'), bash('echo two > a'), call('push'), bash('echo three > c'));
  const [first] = await pendingOf(session);
  expect(await changed(first)).toEqual(['a']);

  await session.notify({ event: 'go' });
  const second = await eventually(async () =>
    (await session.status()).pending.find(({ replaces }) => replaces === first.id),
  );
  expect(await changed(second)).toEqual(['a', 'b']);
  await expect(session.decide({ id: first.id, approved: true })).rejects.toMatchObject({ code: 'conflict' });
  await session.decide({ id: second.id, approved: true });
  expect((await session.reply(id)).text).toMatch('push two');

  await send(session, call('push'));
  expect(await changed((await pendingOf(session))[0])).toEqual(['c']);
});

test('an approved tool finds no change among the ignored files, which no diff shows', async () => {
  const { options } = withStore(world);
  const ship = toolOf('ship', async (_, { workspace }) => String(await workspace.read('built')), {
    workspace: 'read',
    approval: true,
  });
  const workspace = {
    sandbox: unconfined(),
    setup,
    ignore: ['built'],
    prepare: ({ exec }: any) => exec(['cp', 'a', 'built']),
  };
  const tools = [workspaceTools({ overrides: { bash: { approval: true } } }), ship];
  await world.addWorker(loopOf({ script: obedient, workspace, tools }), options);
  const session = world.session();
  const approved = async (one: object) => {
    const { id } = await send(session, one);
    await session.decide({ id: (await pendingOf(session))[0].id, approved: true });
    return (await session.reply(id)).text;
  };
  await ask(session, call('write_file', { path: 'built', content: 'unseen' }));
  expect(await approved(bash('cat built'))).toBe('unseen');
  expect(await approved(call('ship'))).toBe('one\n');
});

test('a model can mend the files that make prepare fail, and until then only its workspace tools run', async () => {
  const { options } = withStore(world);
  const prepare = async ({ exec }: any) => {
    if ((await exec(['cp', 'source', 'built'])).exitCode !== 0) throw new Error('no source');
  };
  await world.addWorker(coder({ workspace: { setup, ignore: ['built'], prepare }, tools: [reader('peek')] }), options);
  const session = world.session();
  expect(await ask(session, call('peek'))).toMatch(/^Not run.*prepare failed: no source/);
  expect(await ask(session, bash('cp a source'))).toMatch(/may be missing.*prepare failed: no source/);
  expect(await ask(session, bash('cat built'), call('peek'))).toBe('one | peek one');
});

test("a delegate works on its parent's files as one call, and leaves no trace if it is interrupted", async () => {
  const { options } = withStore(world);
  const tools = [workspaceTools(), reader('sign', { approval: true })];
  const helper = loopOf({ name: 'helper', description: 'Helps.', script: obedient, workspace: 'parent', tools });
  await world.addWorker(coder({ workspace: { setup }, delegates: [helper] }), options);
  const session = world.session();
  const delegate = (...calls: object[]) => call('helper', { task: JSON.stringify(calls) });
  expect(await ask(session, bash('echo two >> a'), delegate(bash('echo three >> a')), bash('cat a'))).toMatch(
    /one\ntwo\nthree$/,
  );

  const { id } = await send(session, delegate(bash('echo four >> a'), call('sign')));
  const [request] = await pendingOf(session);
  expect(await (await session.workspace({ request: request.id })).diff()).toMatchObject([
    { patch: expect.stringContaining('+two\n+three\n+four') },
  ]);
  await session.interrupt();
  await session.reply(id);
  expect(await ask(session, bash('tail -1 a'))).toBe('three');
  await expect(world.session({ loop: 'helper' }).ask('[]')).rejects.toThrow('only as a delegate');
});

test('a change of sandbox is drift, which no wildcard allows', async () => {
  const { options } = withStore(world);
  await world.addWorker(coder(), options);
  const session = world.session();
  await ask(session, bash('echo kept > a'));
  await world.deploy(coder({ workspace: { sandbox: unconfined() }, onDrift: { allow: ['*'] } }), options);
  await expect(ask(session, bash('cat a'))).rejects.toThrow(/workspace\.network: false → true/);
  await world.deploy(
    coder({ workspace: { sandbox: unconfined() }, onDrift: { allow: ['*', 'workspace.*'] } }),
    options,
  );
  await eventually(async () => (await entriesOf(session, 'reply'))[1]?.text === 'kept');
});

test('a loop or a worker that cannot have a workspace is refused', async () => {
  const { options } = withStore(world);
  expect(() => loopOf({ tools: [workspaceTools()] })).toThrow(/workspace: the loop needs one, because of "bash"/);
  expect(() => coder({ workspace: { sandbox: 'none' } })).toThrow(/workspace\.sandbox: expected a sandbox/);
  await expect(world.addWorker(coder())).rejects.toMatchObject({ code: 'no_store' });
  const broken = {
    ...offline,
    spawn: (command: any) => offline.spawn({ ...command, argv: ['sh', '-c', 'echo not allowed >&2; exit 1'] }),
  };
  await expect(world.addWorker(coder({ workspace: { sandbox: broken } }), options)).rejects.toThrow(
    /does not work.*not allowed/,
  );
});

test("a factory's calls go to one instance, and when that is replaced the model is told and approval is asked again", async () => {
  const [made, disposed, pushed]: [string[], string[], string[]] = [[], [], []];
  const declared = { description: 'A tool.', input: z.object({}) };
  const loopOn = (worker: string) => {
    const clone = defineToolFactory({
      tools: { fix: declared, push: { ...declared, approval: true } },
      create() {
        let fixes = 0;
        made.push(worker);
        return {
          tools: { fix: () => (fixes += 1), push: () => pushed.push(`${fixes} fixes`) },
          dispose: () => disposed.push(worker),
        };
      },
    });
    return loopOf({ script: obedient, tools: [clone, toolOf('plain', () => 'Plain.')] });
  };
  const workers: any = { a: await world.addWorker(loopOn('a')), b: await world.addWorker(loopOn('b')) };
  const session = world.session();
  for (let round = 0; round < 3; round += 1) await ask(session, call('fix'), call('fix'), call('plain'));
  const { id } = await send(session, call('push'));
  const [first] = await pendingOf(session);
  expect(made).toHaveLength(1);

  await workers[made[0]].stop();
  const second = await eventually(async () =>
    (await session.status()).pending.find(({ replaces }) => replaces === first.id),
  );
  expect([disposed, pushed]).toEqual([[made[0]], []]);
  await session.decide({ id: second.id, approved: true });
  expect((await session.reply(id)).text).toMatch(/The tools fix, push have been started afresh/);
  expect([made.length, pushed]).toEqual([2, ['0 fixes']]);
});

test('an approver is told of an instance that was lost while the model chose the call', async () => {
  const [asked, answered] = [gate(), gate()];
  const declared = { description: 'A tool.', input: z.object({}) };
  const clone = defineToolFactory({
    tools: { fix: declared, push: { ...declared, approval: true } },
    create: () => ({ tools: { fix: () => 'Fixed.', push: () => 'Pushed.' } }),
  });
  const script = async ({ messages }: any) => {
    if (messages.length === 1) return { calls: [call('fix')] };
    asked.open();
    await answered.opened;
    return { calls: [call('push')] };
  };
  const loop = loopOf({ script, tools: [clone] });
  const first = await world.addWorker(loop, { shutdownGraceTime: '1 min' });
  const session = world.session();
  await session.send('Fix it.');
  await asked.opened;
  await world.addWorker(loop);
  const stopped = first.stop();
  await eventually(async () => (await entriesOf(session, 'instance_lost'))[0]);
  answered.open();
  await stopped;
  expect(await pendingOf(session)).toMatchObject([
    { reason: expect.stringContaining('earlier work there may be gone') },
  ]);
});

test("a fork is told that it has not got its source's instance, unless it is cut before that was used", async () => {
  const counter = defineToolFactory({
    tools: { count: { description: 'Counts.', input: z.object({}) } },
    create() {
      let count = 0;
      return { tools: { count: () => (count += 1) } };
    },
  });
  const requests: string[] = [];
  const script = (request: any) => (requests.push(JSON.stringify(request.messages)), obedient(request));
  await world.deploy(loopOf({ script, tools: [counter] }));
  const session = world.session();
  await ask(session);
  const at = (await entriesOf(session)).length;
  await ask(session, call('count'));

  const [late, early] = [await session.fork(`${session.id}-late`), await session.fork(`${session.id}-early`, { at })];
  await ask(late);
  expect(requests.at(-1)).toMatch('The tools count have been started afresh');
  await ask(early);
  expect(requests.at(-1)).not.toMatch('started afresh');
  expect([await ask(late, call('count')), await ask(session, call('count'))]).toEqual(['1', '2']);
});
