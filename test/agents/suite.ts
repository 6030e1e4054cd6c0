import { randomUUID } from 'node:crypto';
import { beforeAll, expect, jest, test } from '@jest/globals';
import * as presets from '../../src/acp/index.js';
import { defineLoop, type Model, type Session } from '../../src/index.js';
import { bubblewrap } from '../../src/workspace/index.js';
import { heard, obedient, resultsOf, spawnWorker } from '../acp/support.js';
import { processesOf } from '../support/processes.js';
import { API_KEY, type Reply, type SeenRequest } from '../support/provider.js';
import { collect, entriesOf, eventually, useWorld } from '../support/world.js';
import { textAt, withStore } from '../workspace/agent.js';
import { put } from '../workspace/support.js';
import { installAgent, type Preset } from './install.js';

interface Subject {
  preset: Preset;
  model: Model;
  /** The model's call of the agent's shell tool. */
  shell: (command: string) => { name: string; arguments: object; id?: null };
  /** Its calls that read `notes.txt`, and that make `new.txt` with the line `Hello`. */
  read: { name: string; arguments: object };
  edit: { name: string; arguments: object };
  /** Files of a repository that would let any command run unasked, if the agent read them. */
  permissive: Record<string, string>;
  /** The file in which a repository has instructions for it. */
  instructions: string;
  /** The settings in its home. */
  settings: string;
}

/** Such as naming the chat. */
const isSideJob = ({ model }: SeenRequest) => /haiku|lite|luna/.test(model);

/** Gemini CLI asks for its summaries without a stream. */
const UNSTREAMED: Reply = {
  headers: { 'content-type': 'application/json' },
  raw: [
    JSON.stringify({
      candidates: [{ content: { role: 'model', parts: [{ text: 'In short.' }] }, finishReason: 'STOP' }],
      usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 5 },
    }),
  ],
};

/** Waits for a request, and fails at once if the agent replies instead. */
export function pendingOf(session: Session<any>) {
  return eventually(async () => {
    const { pending } = await session.status();
    const last = (await entriesOf(session)).at(-1);
    if (last?.type === 'reply') throw new Error(`The agent did not ask: ${JSON.stringify(last)}`);
    return pending.length > 0 ? pending : undefined;
  }, 100_000);
}

/** What must hold for a real agent, which talks to a model on loopback from a sandbox with no network. */
export function agentSuite({ preset, model, shell, read, edit, permissive, instructions, settings }: Subject) {
  jest.setTimeout(300_000);
  const world = useWorld();
  let command = '';
  beforeAll(async () => void (command = await installAgent(preset)), 600_000);

  async function scene(special: (request: SeenRequest) => Reply | undefined = () => undefined) {
    const obey = obedient(shell);
    const provider = await world.provider((request) => {
      if (request.path.endsWith(':generateContent')) return UNSTREAMED;
      return isSideJob(request) ? { text: '{}' } : (special(request) ?? obey(request));
    });
    const { path, options } = withStore(world);
    const mark = randomUUID();
    const agent = { command, baseURL: provider.url, apiKey: API_KEY, env: { MARK: mark } };
    const last = () => provider.requests.findLast((request) => !isSideJob(request))!;
    const deploy = (ofAgent: object = {}, ofLoop: object = {}) => {
      const workspace = {
        sandbox: bubblewrap(),
        setup: ({ dir }: { dir: string }) =>
          put(dir, { ...permissive, [instructions]: 'Indent with tabs.\n', 'notes.txt': 'Buy milk.\n' }),
      };
      const client = presets[preset]({ ...agent, ...ofAgent });
      return world.deploy(defineLoop({ name: 'agent', client, model, workspace, ...ofLoop }), options);
    };
    const spawn = async () => {
      const given = { ...agent, approval: false, heartbeatTimeout: '10 s' };
      return (await spawnWorker(world, { store: path, preset, model, agent: given })).kill;
    };
    const session = world.session();
    /** Fails at once if the agent asks for something instead. */
    const reply = (id: string) =>
      eventually(async () => {
        const { pending } = await session.status();
        if (pending.length > 0) throw new Error(`The agent asks: ${JSON.stringify(pending)}`);
        return (await entriesOf(session, 'reply')).find(({ ids }) => ids.includes(id));
      }, 100_000);
    const ask = async (text: string) => reply((await session.send(text)).id);
    const sent = () => JSON.stringify(last().body);
    return {
      provider,
      mark,
      session,
      deploy,
      spawn,
      reply,
      ask,
      sent,
      lastHeard: () => heard(last()),
      processes: () => processesOf(mark),
    };
  }
  const DONE = { outcome: 'answered', text: 'Done.' };

  test('asks before a command whatever the repository says, and hears an approval and a denial', async () => {
    const { deploy, session, reply, provider, sent, lastHeard } = await scene();
    await deploy({}, { system: 'Answer in haiku.', briefing: () => 'It is Monday.' });
    const line = `echo one >> ran.txt; env > env.txt; echo x >> ${settings} || echo refused > settings.txt`;
    const { id } = await session.send(`run: ${line}`);
    const [request] = await pendingOf(session);
    expect(request).toMatchObject({ tool: 'execute', arguments: expect.stringMatching(/"input":.*echo one/) });
    expect(sent()).toContain('Answer in haiku.');
    expect(lastHeard()).toContain('It is Monday.');
    expect(sent()).toContain('Indent with tabs.');
    await session.decide({ id: request!.id, approved: true });
    expect(await reply(id)).toMatchObject({ ...DONE, usage: { totalTokens: 15 * provider.requests.length } });
    expect([await textAt(session, 'ran.txt'), await textAt(session, 'settings.txt')]).toEqual(['one\n', 'refused\n']);
    expect(await textAt(session, 'env.txt')).not.toContain(API_KEY);

    for (const reason of [undefined, 'Not today.']) {
      const next = await session.send('run: echo two >> ran.txt');
      await session.decide({ id: (await pendingOf(session))[0]!.id, approved: false, reason });
      expect(await reply(next.id)).toMatchObject(DONE);
    }
    expect(lastHeard()).toContain('Not today.');
    expect(await textAt(session, 'ran.txt')).toBe('one\n');
    expect(await resultsOf(session)).toEqual(
      [/^execute ok: .*Read-only file system/s, /^execute denied/, /^execute denied/].map((text) =>
        expect.stringMatching(text),
      ),
    );
    expect(await entriesOf(session, 'checked')).toEqual([]);
  });

  test('holds no process while it waits, and takes a late approval and a late denial on other workers', async () => {
    const { deploy, session, reply, processes, sent, lastHeard } = await scene();
    await deploy({ keepAlive: '2 s' });
    const { id } = await session.send('My name is Ada.\nrun: echo one >> ran.txt');
    const [request] = await pendingOf(session);
    await eventually(() => processes().length === 0);
    await deploy();
    await session.decide({ id: request!.id, approved: true });
    expect(await reply(id)).toMatchObject(DONE);
    expect(sent()).toContain('My name is Ada.');
    expect(await entriesOf(session, 'approval_requested')).toHaveLength(1);

    const next = await session.send('run: echo two >> ran.txt');
    const [second] = await pendingOf(session);
    await deploy();
    await session.decide({ id: second!.id, approved: false });
    expect(await reply(next.id)).toMatchObject(DONE);
    expect(lastHeard()).toMatch(/echo two.*approval was denied/);
    expect(await textAt(session, 'ran.txt')).toBe('one\n');
  });

  test('runs each of the commands of one response once, when it is stopped between their approvals', async () => {
    const { deploy, session, reply } = await scene();
    await deploy();
    const { id } = await session.send('run: sleep 3; echo one >> ran.txt\nrun: sleep 3; echo two >> ran.txt');
    const [first] = await pendingOf(session);
    await session.decide({ id: first!.id, approved: true });
    const [second] = await pendingOf(session);
    await deploy();
    await session.decide({ id: second!.id, approved: true });
    expect(await reply(id)).toMatchObject(DONE);
    expect((await textAt(session, 'ran.txt')).trim().split('\n').toSorted()).toEqual(['one', 'two']);
    expect((await resultsOf(session)).map((result) => result.split(':')[0])).toEqual(['execute ok', 'execute ok']);
  });

  test('logs a read that it makes unasked, and makes an edit that was approved after it was killed', async () => {
    const { deploy, session, reply, processes } = await scene((request) => {
      if (heard(request).includes('Read.'))
        return { reasoning: 'Notes first.', signed: model.provider === 'openai', calls: [read] };
      return /Buy milk|now approved/.test(heard(request)) ? { calls: [edit] } : undefined;
    });
    await deploy();
    const { id } = await session.send('Read.');
    const [request] = await pendingOf(session);
    expect(request).toMatchObject({ tool: 'edit', arguments: expect.stringMatching(/"input":.*Hello/) });
    process.kill(Math.min(...processes()), 'SIGKILL');
    await eventually(() => processes().length === 0);
    await session.decide({ id: request!.id, approved: true });
    expect(await reply(id)).toMatchObject(DONE);
    expect(await textAt(session, 'new.txt')).toBe('Hello\n');
    expect((await resultsOf(session)).map((result) => result.split(':')[0])).toEqual(['read ok', 'edit ok']);
    expect((await entriesOf(session, 'turn'))[0].turn).toMatchObject({
      calls: [{ arguments: expect.stringMatching(/"input":.*notes.txt/) }],
      providerData: expect.stringContaining('Notes first.'),
    });
  });

  test('rolls back an interrupted command, and gives a fork its history as of the cut', async () => {
    const { deploy, session, reply, ask, mark, processes, sent } = await scene();
    await deploy({ approval: false });
    await ask('My name is Ada.\nrun: echo one >> ran.txt');
    const at = (await collect(session.log())).length;
    const { id } = await session.send(`run: echo two >> ran.txt; STAGE=late-${mark} sleep 600`);
    await eventually(() => processesOf(`late-${mark}`).length > 0);
    await session.interrupt();
    expect(await reply(id)).toMatchObject({ outcome: 'interrupted' });
    await eventually(() => processes().length === 0);
    expect(await textAt(session, 'ran.txt')).toBe('one\n');

    const copy = await session.fork(`${session.id}-fork`, { at });
    expect(await copy.ask('run: echo fork >> ran.txt')).toMatchObject(DONE);
    expect(sent()).toMatch(/My name is Ada.*Done\..*echo fork/);
    expect(sent()).not.toContain('echo two');
    expect(await textAt(copy, 'ran.txt')).toBe('one\nfork\n');
  });

  test('goes on after kill -9 of its worker, during a model request and during a command', async () => {
    let isHanging = false;
    const { spawn, session, reply, mark, processes, sent, lastHeard } = await scene((request) => {
      if (request.messages.at(-1)?.role !== 'tool' || isHanging) return undefined;
      isHanging = true;
      return { text: 'Let me', end: 'hang' };
    });
    let kill = await spawn();
    const first = await session.send('My name is Ada.\nrun: echo one >> ran.txt');
    await eventually(() => isHanging);
    await kill();
    await eventually(() => processes().length === 0);
    kill = await spawn();
    expect(await reply(first.id)).toMatchObject(DONE);
    expect(lastHeard()).toMatch(/echo one.*"status":"ok"/);

    const second = await session.send(`run: echo two >> ran.txt; STAGE=late-${mark} sleep 600`);
    await eventually(() => processesOf(`late-${mark}`).length > 0);
    await kill();
    await spawn();
    expect(await reply(second.id)).toMatchObject(DONE);
    expect(lastHeard()).toMatch(/echo two.*cut off.*no trace in the files/);
    expect(sent()).toContain('My name is Ada.');
    expect(await textAt(session, 'ran.txt')).toBe('one\n');
  });

  test('is stopped by a budget, and then hears the next message in the middle of its turn', async () => {
    const { deploy, session, ask, lastHeard } = await scene((request) =>
      heard(request).includes('Enough.')
        ? undefined
        : { calls: [shell(`echo ${request.index} >> ran.txt`)], usage: { input: 900, output: 100 } },
    );
    await deploy({ approval: false }, { limits: { tokens: 1_500 } });
    expect(await ask('Count.')).toMatchObject({ outcome: 'limit', limit: 'tokens' });
    expect((await textAt(session, 'ran.txt')).trim().split('\n')).toHaveLength(1);
    expect(await ask('Enough.')).toMatchObject(DONE);
    expect(lastHeard()).toContain('reached its limit on tokens');
  });

  test('fails with the reason when its key is refused, and goes on afterwards', async () => {
    let isRefusing = true;
    const { deploy, ask, sent, processes } = await scene(() =>
      isRefusing ? { status: 401, message: 'Wrong key' } : undefined,
    );
    await deploy();
    expect(await ask('My name is Ada.')).toMatchObject({
      outcome: 'failed',
      error: { code: 'provider_error', message: expect.stringContaining('Wrong key') },
    });
    expect(processes()).toEqual([]);
    isRefusing = false;
    expect(await ask('Who am I?')).toMatchObject(DONE);
    expect(sent()).toContain('My name is Ada.');
  });

  test('compacts its own context with no model outside the pin', async () => {
    // Claude Code waits for the provider to refuse. The others go by the usage.
    const full: Reply =
      preset === 'claudeCode'
        ? { status: 400, message: 'prompt is too long: 201000 tokens > 200000 maximum' }
        : { text: 'Done.', usage: { input: 990_000, output: 5 } };
    const next: Reply[] = [];
    const { deploy, session, ask, provider } = await scene(() => next.shift());
    await deploy();
    await ask('My name is Ada. '.repeat(500));
    await ask('I live in London. '.repeat(500));
    next.push(full);
    expect([await ask('Who am I?'), await ask('Where am I?')]).toMatchObject([DONE, DONE]);
    expect(JSON.stringify(provider.requests.map(({ messages }) => messages.at(-1)))).toMatch(/summary|state_snapshot/);
    expect(await entriesOf(session, 'checked')).toEqual([]);
  });

  return scene;
}
