import { appendFileSync, copyFileSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect } from '@jest/globals';
import { AbstractChat, DefaultChatTransport, lastAssistantMessageIsCompleteWithApprovalResponses } from 'ai';
import { z } from 'zod';
import { defineCheck, defineRuntimeCatalog } from '../../src/index.js';
import { bubblewrap } from '../../src/workspace/index.js';
import { chatState, serve, textsOf } from '../http/serve.js';
import { processesOf } from '../support/processes.js';
import { API_KEY } from '../support/provider.js';
import {
  callsThenEchoes,
  collect,
  concurrentTest as test,
  entriesOf,
  eventually,
  gate,
  loopOf,
  pendingOf,
  useWorld,
} from '../support/world.js';
import { scratch, textAt } from '../workspace/agent.js';
import { heard, obedient, PACKAGES, resultsOf, scene, SCRIPTED } from './support.js';

useWorld();

describe('a harness', () => {
  test('logs what the agent does as turns and results, and asks before a command', async (world) => {
    const model = obedient();
    const { deploy, provider } = await scene(world, (request) => ({ reasoning: 'Hm.', ...model(request) }));
    await deploy({}, { system: 'Be brief.', briefing: () => 'It is Monday.' });
    const session = world.session();
    const { id } = await session.send(
      'plan: Look first\nunasked: echo a > a.txt; env\nrun: echo b >> a.txt; cat a.txt',
    );
    const [request] = await pendingOf(session);
    const command = 'echo b >> a.txt; cat a.txt';
    expect(request).toMatchObject({ tool: 'execute', input: { title: command, input: { command } } });
    expect(await textAt(session, 'a.txt')).toBe('a\n');
    await expect(session.decide({ id: request!.id, approved: true, arguments: { title: 'ls' } })).rejects.toThrow(
      'cannot take edited arguments',
    );

    await session.decide({ id: request!.id, approved: true });
    expect(await session.reply(id)).toMatchObject({ outcome: 'answered', text: 'Done.', usage: { totalTokens: 30 } });
    const results = await resultsOf(session);
    expect(results).toEqual([
      'plan ok: Done.',
      expect.stringMatching(/^read ok: .*HOME=\/home\/agent/s),
      'execute ok: a\nb',
    ]);
    expect(results[1]).not.toContain(API_KEY);
    expect(await textAt(session, 'a.txt')).toBe('a\nb\n');
    expect((await (await session.workspace()).diff()).map(({ path }) => path)).toEqual(['a.txt']);
    expect((await entriesOf(session, 'turn'))[0]).toMatchObject({
      model: { name: 'model-a' },
      turn: { text: 'On it. ', providerData: expect.stringContaining('Hm.') },
    });
    expect(heard(provider.requests[0]!)).toMatch(/Be brief.*It is Monday.*Look first/s);
    expect(provider.requests.map(({ headers }) => headers['x-api-key'])).toEqual([API_KEY, API_KEY]);

    await session.ask('/yolo');
    expect(heard(provider.requests[2]!)).toBe('<message>\n/yolo\n</message>');
    await expect(session.compact()).rejects.toThrow('compacts its own context');
  });

  test('holds no process while it waits, and runs an approved command once on another worker', async (world) => {
    const { deploy, processes, provider } = await scene(world);
    await deploy({ keepAlive: 1 });
    const session = world.session();
    const { id } = await session.send('run: echo x >> ran.txt');
    const [request] = await pendingOf(session);
    await eventually(() => processes().length === 0);

    await deploy();
    await session.decide({ id: request!.id, approved: true });
    expect(await session.reply(id)).toMatchObject({ text: 'Done.', usage: { totalTokens: 45 } });
    expect(await textAt(session, 'ran.txt')).toBe('x\n');
    expect(await entriesOf(session, 'approval_requested')).toHaveLength(1);
    expect(provider.requests[1]!.messages[0]!.text).toBe('run: echo x >> ran.txt');
    await world.stopWorkers();
    expect(processes()).toEqual([]);
  });

  test('runs an approved command if only the agent itself was killed while it waited, as for want of memory', async (world) => {
    const { deploy, processes } = await scene(world);
    await deploy({ keepAlive: '1 hour' });
    const session = world.session();
    const { id } = await session.send('run: echo x >> ran.txt');
    const [request] = await pendingOf(session);
    const own = processes().find((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')[1] === SCRIPTED)!;
    process.kill(own, 'SIGKILL');
    await eventually(() => !processes().includes(own));
    await session.decide({ id: request!.id, approved: true });
    await session.reply(id);
    expect(await resultsOf(session)).toEqual(['execute ok: Done.']);
    expect(await textAt(session, 'ran.txt')).toBe('x\n');
  });

  test('stays with one of two workers, and runs a command once however often it is approved', async (world) => {
    const { loop, options, provider } = await scene(world);
    for (const directory of [scratch(), scratch()])
      await world.addWorker(loop({ keepAlive: '1 hour' }), { ...options, workspaces: { directory } });
    const session = world.session();
    for (const word of ['one', 'two', 'three']) {
      const { id } = await session.send(`run: echo ${word} >> ran.txt`);
      const decision = { id: (await pendingOf(session))[0]!.id, approved: true };
      await Promise.allSettled([session.decide(decision), session.decide(decision)]);
      await session.reply(id);
      await session.decide(decision).catch(() => undefined);
    }
    expect(await textAt(session, 'ran.txt')).toBe('one\ntwo\nthree\n');
    expect(provider.requests.map(heard).join()).not.toContain('started again');
  });

  test('runs nothing that is approved after an interrupt or a timeout, and goes on', async (world) => {
    const { loop, options, lastHeard } = await scene(world);
    await world.deploy([loop(), loop({ approvalTimeout: 1 }, { name: 'hasty' })], options);
    const [session, hasty] = [world.session(), world.session({ loop: 'hasty' })];
    await session.send('run: echo x > ran.txt');
    const [request] = await pendingOf(session);
    await session.interrupt();
    await expect(session.decide({ id: request!.id, approved: true })).rejects.toThrow();
    expect(await session.ask('Hello.')).toMatchObject({ text: 'Done.' });
    expect(lastHeard()).toMatch(/ran.txt.*"not_run".*Hello/s);
    expect(await hasty.ask('run: echo x > ran.txt')).toMatchObject({ text: 'Done.' });
    for (const one of [session, hasty]) expect(await (await one.workspace()).list()).toEqual([]);
  });

  test("logs the gateway's refusal of an agent that was started again for an approval", async (world) => {
    const { deploy } = await scene(world);
    await deploy();
    const session = world.session();
    const { id } = await session.send('run: echo x > ran.txt');
    const [request] = await pendingOf(session);
    await deploy({ env: { MODEL: 'model-b' } });
    await session.decide({ id: request!.id, approved: true });
    await session.reply(id);
    const types = (await collect(session.log())).map(({ type }) => type);
    expect(types.filter((type) => type === 'checked' || type === 'result')).toEqual(['checked', 'result', 'checked']);
  });

  test('asks again if a restarted agent wants something else, and tells it of denials', async (world) => {
    const model = obedient();
    const other = { calls: [{ name: 'bash', arguments: { command: 'echo y > other.txt' } }] };
    const { deploy, processes, lastHeard } = await scene(world, (request) =>
      /now approved/.test(heard(request)) ? other : model(request),
    );
    await deploy();
    const session = world.session();
    const { id } = await session.send('run: echo x > ran.txt');
    const [first] = await pendingOf(session);
    process.kill(processes()[0]!, 'SIGKILL');
    await eventually(() => processes().length === 0);
    await session.decide({ id: first!.id, approved: true });
    const second = await eventually(async () => (await session.status()).pending.find((one) => one.id !== first!.id));
    await session.decide({ id: second.id, approved: false, reason: 'Not today.' });
    await session.reply(id);
    expect(await resultsOf(session)).toEqual([
      expect.stringMatching(/^execute not_run: .*did not ask for the same/),
      expect.stringMatching(/^execute denied/),
    ]);
    expect(lastHeard()).toMatch(/Answered with reject_once.*denied: Not today/s);

    const again = await session.send('run: echo z > ran.txt');
    await session.decide({ id: (await pendingOf(session))[0]!.id, approved: false });
    await session.reply(again.id);
    expect(lastHeard()).toBe('Answered with reject_once.');
    expect(await (await session.workspace()).list()).toEqual([]);
  });

  test('rolls back a command whose agent is killed, and tells the next one the truth', async (world) => {
    const { deploy, processes, lastHeard, mark } = await scene(world);
    await deploy({ approval: ({ kind }: any) => kind !== 'execute' });
    const session = world.session();
    const { id } = await session.send(`run: echo a > kept.txt\nrun: echo b > lost.txt; STAGE=late-${mark} sleep 600`);
    await eventually(() => processesOf(`late-${mark}`).length > 0);
    process.kill(processes()[0]!, 'SIGKILL');
    expect(await session.reply(id)).toMatchObject({ outcome: 'answered', text: 'Done.' });
    expect((await (await session.workspace()).list()).map(({ path }) => path)).toEqual(['kept.txt']);
    expect(lastHeard()).toMatch(/started again.*kept.txt.*"ok".*lost.txt.*cut off.*no trace in the files/s);
  });

  test('is an ordinary session to useChat, through a late approval', async (world) => {
    const { deploy, processes } = await scene(world);
    await deploy({ keepAlive: 1 });
    const chat = new (class extends AbstractChat<any> {})({
      state: chatState(),
      transport: new DefaultChatTransport({ api: `${(await serve(world)).url}/chat` }),
      sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    });
    const calls = () => chat.lastMessage.parts.filter(({ type }: any) => type.startsWith('tool-'));
    await chat.sendMessage({ text: 'unasked: echo seen\nrun: echo ran' });
    await eventually(() => processes().length === 0);
    await chat.addToolApprovalResponse({ id: calls()[1].approval.id, approved: true });
    await eventually(() => chat.lastMessage.metadata?.outcome);
    expect(textsOf([chat.lastMessage])).toEqual(['On it. Done.']);
    expect(calls()).toMatchObject([
      { type: 'tool-read', output: 'seen\n' },
      { type: 'tool-execute', output: 'ran\n' },
    ]);
  });

  test("runs on an explicit runtime's model, and stops once what it does unasked has passed limits.calls", async (world) => {
    const looks = { calls: [{ name: 'unasked', arguments: { command: 'echo x >> ran.txt' } }] };
    const { agent, options, provider, workspace } = await scene(world, () => looks);
    const aliases = { fast: { target: { provider: 'anthropic', name: 'model-b' } } };
    const runtimes = defineRuntimeCatalog({
      entries: [
        {
          profile: 'own',
          source: 'gateway',
          selectionKind: 'explicit',
          client: agent(),
          defaultAlias: 'fast',
          aliases,
        },
      ],
    });
    await world.deploy(loopOf({ workspace, limits: { calls: 1 } }), { ...options, runtimes });
    const session = world.session({ runtime: { profile: 'own' } });
    expect(await session.ask('Go.')).toMatchObject({ outcome: 'limit', limit: 'calls' });
    expect(provider.requests.map(({ model }) => model)).toEqual(['model-b', 'model-b']);
    expect(await resultsOf(session)).toEqual(['read ok: Done.', 'read ok: Done.']);
    expect(await textAt(session, 'ran.txt')).toBe('x\nx\n');
  });

  test('may mend what makes prepare fail, which then runs again', async (world) => {
    const { deploy, workspace, lastHeard } = await scene(world);
    const prepare = async ({ exec }: any) => {
      if ((await exec(['cp', 'source', 'built'])).exitCode !== 0) throw new Error('no source');
    };
    await deploy({ approval: false }, { workspace: { ...workspace, ignore: ['built'], prepare } });
    for (const tool of ['run', 'unasked']) {
      const session = world.session();
      expect(await session.ask('Hello.')).toMatchObject({ outcome: 'answered' });
      expect(lastHeard()).toMatch(/may be missing.*prepare failed: no source/);
      await session.ask(`${tool}: echo mended > source`);
      if (tool === 'run') expect(lastHeard()).not.toContain('prepare failed');
      await session.ask('unasked: cat built');
      expect(lastHeard()).toBe('mended\n');
    }
  });

  test('streams, stops at an interrupt with no process left, and takes a steering message', async (world) => {
    const [model, held] = [obedient(), gate()];
    const { deploy, processes, lastHeard } = await scene(world, (request) =>
      request.index === 0 ? { text: 'Let me', end: 'hang' } : { ...model(request), pause: held.opened },
    );
    await deploy();
    const session = world.session();
    const { id } = await session.send('Think.');
    for await (const event of session.watch()) if (event.type === 'progress' && event.progress.type === 'text') break;
    await session.interrupt();
    expect(await session.reply(id)).toMatchObject({
      outcome: 'interrupted',
      text: 'Let me',
      usage: { inputTokens: 10 },
    });
    await eventually(() => processes().length === 0);

    const next = await session.send('unasked: echo seen');
    await eventually(() => lastHeard().includes('unasked'));
    expect(lastHeard()).toMatch(/"Think\.".*"Let me","interrupted":true/s);
    await session.send('Use tabs.', { whenBusy: 'steer' });
    held.open();
    await session.reply(next.id);
    expect(lastHeard()).toBe('seen\n\nUse tabs.');
  });

  test('is stopped by a budget, checked, and held to its model', async (world) => {
    const { loop, options, provider } = await scene(world, () => ({
      calls: [{ name: 'bash', arguments: { command: 'rm -r src' } }],
    }));
    const price = { input: 1e6, output: 1e6 };
    const checks = [
      defineCheck({
        name: 'no_rm',
        on: 'call',
        run: ({ text }) => (text.includes('rm') ? { refuse: 'No.' } : undefined),
      }),
    ];
    const model = { provider: 'anthropic', name: 'model-a', price };
    await world.deploy(
      [loop({}, { model, checks, limits: { cost: 20 } }), loop({ env: { MODEL: 'model-b' } }, { name: 'stray' })],
      options,
    );
    const [session, stray] = [world.session(), world.session({ loop: 'stray' })];
    const [reply, refused] = await Promise.all([session.ask('Go.'), stray.ask('Go.')]);
    expect(reply).toMatchObject({ outcome: 'limit', limit: 'cost', usage: { cost: 30 } });
    expect((await resultsOf(session))[0]).toMatch(/^execute denied: .*no_rm/);
    expect(refused).toMatchObject({
      outcome: 'failed',
      error: { message: expect.stringMatching(/"model-b".*pinned to "model-a"/) },
    });
    expect(await entriesOf(stray, 'checked')).toMatchObject([{ check: 'gateway', verdict: 'refuse' }]);
    expect(provider.requests).toHaveLength(2);
  });

  test('gives a fork the history as of its cut, and after an erasure only the rewritten log', async (world) => {
    const { deploy, provider } = await scene(world);
    await deploy();
    const session = world.session();
    await session.ask('My name is Ada Lovelace.');
    const at = (await collect(session.log())).length;
    await session.ask('Later.');
    const fork = await session.fork(`${session.id}-fork`, { at });
    await fork.ask('Who am I?');
    expect(provider.requests.at(-1)!.messages.map(({ text }) => text)).toEqual([
      'My name is Ada Lovelace.',
      'Done.',
      'Who am I?',
    ]);

    await session.erase({ text: 'Ada Lovelace' });
    await session.ask('And now?');
    const sent = JSON.stringify(provider.requests.at(-1)!.body);
    expect(sent).toMatch(/began without you.*My name is.*Later.*And now/);
    expect(sent).not.toContain('Lovelace');
  });

  test('exports as any session does, takes an import, and changes its mode with its history kept', async (world) => {
    const { deploy, provider, lastHeard } = await scene(world);
    const modes = { quick: { instructions: 'Be quick.', model: { provider: 'anthropic', name: 'model-b' } } };
    await deploy({}, { modes });
    const [session, copy] = [world.session(), world.session()];
    await session.ask('unasked: echo seen');
    expect((await session.transcript()).map(({ role }) => role)).toEqual(['user', 'assistant', 'tool', 'assistant']);
    await copy.import((await collect(session.export())).join('\n'));
    await copy.ask('Go on.');
    expect(lastHeard()).toMatch(/began without you.*"result":"seen/s);

    await session.setMode('quick');
    await session.ask('Next.');
    expect(provider.requests.at(-1)).toMatchObject({ model: 'model-b', messages: { length: 5 } });
    expect(lastHeard()).toMatch(/Be quick.*Next/s);
  });

  test("works on its parent's files as a delegate, whose request the parent shows", async (world) => {
    const { loop, options, workspace, processes } = await scene(world);
    const coder = loop({}, { name: 'coder', description: 'Writes code.', workspace: 'parent' });
    const script = callsThenEchoes({ name: 'coder', arguments: { task: 'run: echo fixed > fix.txt' } });
    await world.deploy(loopOf({ script, workspace, delegates: [coder] }), options);
    const session = world.session();
    const { id } = await session.send('Fix it.');
    await session.decide({ id: (await pendingOf(session))[0]!.id, approved: true });
    expect((await session.reply(id)).text).toBe('Done.');
    expect(await textAt(session, 'fix.txt')).toBe('fixed\n');
    expect(processes()).toEqual([]);
  });

  test('chooses its model under a managed runtime, reads attachments, and is drift once it is upgraded', async (world) => {
    const model = obedient();
    const { agent, options, provider } = await scene(world, (request) => {
      const [, path] = /Attached: (.*)\]/.exec(heard(request)) ?? [];
      return path
        ? { calls: [{ name: 'unasked', arguments: { command: `cat ${path}` } }] }
        : { ...model(request), text: '{"ok":true}' };
    });
    const dir = scratch();
    const script = join(dir, 'agent.mjs');
    copyFileSync(SCRIPTED, script);
    symlinkSync(PACKAGES, join(dir, 'node_modules'));
    const client = agent({ args: [script], env: { MODEL: 'its-choice' } });
    const runtimes = defineRuntimeCatalog({
      entries: [{ profile: 'own', source: 'native', selectionKind: 'harness-managed', client }],
    });
    const workspace = { sandbox: bubblewrap({ readOnly: [PACKAGES, dir] }) };
    await world.deploy(loopOf({ workspace, output: z.object({ ok: z.boolean() }) }), { ...options, runtimes });
    const session = world.session({ runtime: { profile: 'own' } });
    const file = { type: 'inlineFile', mimeType: 'text/plain', fileName: 'a note.txt', data: btoa('Noted.') } as const;
    expect((await session.ask([{ type: 'text', text: 'Read.' }, file])).output).toEqual({ ok: true });
    expect(await resultsOf(session)).toEqual(['read ok: Noted.']);
    expect(heard(provider.requests[0]!)).toContain('"required":["ok"]');
    expect((await entriesOf(session, 'turn'))[0].model).toEqual({ provider: 'anthropic', name: 'its-choice' });

    appendFileSync(script, '// A later version.\n');
    await expect(session.ask('Again.')).rejects.toMatchObject({ code: 'drift', changes: [{ field: 'agent.version' }] });
  });

  test('names the cause when the agent is missing, exits, hangs, babbles, wants a login or has lost its history', async (world) => {
    const { loop, options, processes } = await scene(world);
    const shell = (line: string) => ({ command: 'sh', args: ['-c', line] });
    const faults: [object, RegExp][] = [
      [{ command: 'no-such-agent', args: [] }, /"no-such-agent" is not installed/],
      [shell('sleep 600 & echo Out of memory >&2; exit 3'), /exited with code 3.*Out of memory/s],
      [{ ...shell('echo Stuck on a lock >&2; sleep 600'), timeout: '1 s' }, /hangs/],
      [shell('echo Warming up >&2; echo Welcome!; sleep 600'), /not ACP.*Welcome!.*Warming up/s],
      [{ env: { FAULT: 'login' } }, /asks to log in/],
      [{ keepAlive: 1 }, /could not load its session.*Reading the history/s],
    ];
    await world.deploy(
      faults.map(([agent], index) => loop(agent, { name: `fault-${index}`, limits: { attempts: 1 } })),
      options,
    );
    const replies = faults.map(async (_, index) => {
      const session = world.session({ loop: `fault-${index}` });
      const reply = await session.ask('unasked: mv ~/*.json /tmp; ln -s /tmp/*.json ~');
      if (reply.outcome === 'failed') return reply;
      await eventually(async () => processes().length === 0);
      return session.ask('Again.');
    });
    expect(await Promise.all(replies)).toMatchObject(
      faults.map(([, cause]) => ({ outcome: 'failed', error: { message: expect.stringMatching(cause) } })),
    );
    expect(processes()).toEqual([]);
  });
});
