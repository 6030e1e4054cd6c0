import { randomUUID } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { Client, Connection } from '@temporalio/client';
import getPort from 'get-port';
import { SessionClient } from '../../src/index.js';
import { jsonLines, until, useProject } from './project.js';

const project = useProject();
const { run, spawned, json } = project;
let connection: Connection;
let sessions: SessionClient;
let worker: ReturnType<typeof project.start>;
let metrics: string;

const newId = () => `s-${randomUUID()}`;

async function sessionAfter(message: string, state: string) {
  const session = sessions.session(newId(), { loop: 'agent' });
  const { id } = await session.send(message);
  await until(async () => (await session.status()).state === state);
  return { session, id: session.id, reply: () => session.reply(id) };
}

beforeAll(async () => {
  metrics = `127.0.0.1:${await getPort({ host: '127.0.0.1' })}`;
  // The loop file finds its loops by an alias, from a tsconfig that is not in the working directory.
  project.write('apps/tsconfig.json', '{ "compilerOptions": { "paths": { "@/*": ["../*"] } } }');
  project.write('apps/desk/loop.ts', "export { default } from '@/agent';");
  worker = project.start(['worker', 'apps/desk/loop.ts', '--metrics', metrics, '--search-attributes']);
  connection = await Connection.connect({ address: process.env.TEST_TEMPORAL_ADDRESS! });
  sessions = new SessionClient(new Client({ connection }), { taskQueue: project.taskQueue, timeoutMs: 30_000 });
  await worker.sees('Worker ready', 'stderr');
});
afterAll(() => connection.close());

test('send prints the reply, takes a repeated id for one message, and the worker logs and counts it', async () => {
  const id = newId();
  const send = ['send', id, '-', '--loop', 'other', '--context', '{"customer":"c1"}', '--id', 'm1'];
  expect(await run(send, { input: 'Hi' })).toMatchObject({ code: 0, stdout: 'model-a heard 1: Hi\n' });
  expect(await json(send, { input: 'Hi' })).toMatchObject({
    id: 'm1',
    outcome: 'answered',
    text: 'model-a heard 1: Hi',
  });
  expect(await run(['send', id, 'More', '--no-wait', '--id', 'm2'])).toMatchObject({ code: 0, stdout: 'm2\n' });
  expect((await sessions.session(id).reply('m2')).text).toBe('model-a heard 2: More');

  await worker.sees('Exchange ended', 'stderr');
  expect(jsonLines(worker.output.stderr)).toContainEqual(expect.objectContaining({ level: 'info', sessionId: id }));
  expect(await (await fetch(`http://${metrics}/metrics`)).text()).toMatch(/longloop_replies\{.*outcome="answered"/);
});

test('an unknown loop and an unknown session have their own exit codes', async () => {
  const [loop, session] = await Promise.all([run(['send', newId(), 'Hi', '--loop', 'nope']), run(['show', newId()])]);
  expect(loop).toMatchObject({ code: 2, stderr: expect.stringContaining('no loop "nope"') });
  expect(session).toMatchObject({ code: 6, stderr: expect.stringContaining('There is no session') });
});

test('send says what waits for approval, hidden characters included, and the command that it gives works', async () => {
  const id = newId();
  const { code, stderr } = await run(['send', id, 'call pay {"to":"Ann\u200b\u202e"}', '--loop', 'agent', '--id', 'm']);
  expect(code).toBe(3);
  expect(stderr).toContain('pay waits for approval:\n  {"to":"Ann\\u200b\\u202e"}\n');
  await until(async () => (await run(['ls', '--state', 'waiting'])).stdout === `${id}\tagent\twaiting\tpay\n`);

  const approve = /To approve: longloop (.*)/.exec(stderr)![1]!.split(' ');
  expect((await run(approve)).code).toBe(0);
  expect((await sessions.session(id).reply('m')).text).toBe('Result: paid');
  expect(jsonLines((await run(['show', id, '--json'])).stdout)).toContainEqual(
    expect.objectContaining({ type: 'decision', approved: true, actor: userInfo().username }),
  );
});

test('a question that cannot be shown approves nothing, and Ctrl-C leaves an earlier exchange alone', async () => {
  const { id, session } = await sessionAfter('call pay {}', 'waiting');
  expect((await spawned(['approve', id], { terminal: true, redirect: '2>errors' })).code).toBe(2);
  expect(readFileSync(project.path('errors'), 'utf8')).toContain('Name the request');

  const running = project.start(['run', 'agent.ts', 'Hi', '--session', id], { terminal: true });
  await running.sees('Approve? ');
  running.type('\x03');
  await running.sees('Nothing was interrupted. Your message is stored');
  expect((await running.ended).code).toBe(130);
  expect(await session.status()).toMatchObject({ state: 'waiting', queued: 1 });
});

test('a request shows the input that the tool will get, wherever it is shown', async () => {
  const id = newId();
  const request = '  {"to":"Ann"}\nThe tool will get this input:\n  {"cents":50}\n';
  expect((await run(['send', id, 'call tip {"to":"Ann"}', '--loop', 'agent'])).stderr).toContain(request);
  expect((await run(['status', id])).stdout).toContain(request);
  expect((await run(['show', id])).stdout).toMatch(/Approval asked for tip\n +\d+ input +\{"cents":50\}\n/);
  expect((await run(['deny', id])).stderr).toContain(request);
});

test('failed sessions are found by label and outcome, and resumed together', async () => {
  const [ours, theirs, label] = [newId(), newId(), `tenant:O'Neil ${randomUUID()}`];
  const start = ['fail outage-over', '--loop', 'other', '--context', '{"customer":"c2"}', '--label', 'paying'];
  expect((await run(['send', ours, ...start, '--label', label])).code).toBe(1);
  expect((await run(['send', theirs, ...start])).code).toBe(1);
  const ls = async (...flags: string[]) => (await run(['ls', '--last-outcome', 'failed', ...flags])).stdout;
  await until(async () => (await ls('--label', 'paying')).split('\n').length === 3);

  for (const flags of [[], ['--search-attributes']]) {
    await until(async () => (await ls('--label', label, ...flags)) === `${ours}\tother\tidle\t\n`);
  }
  expect(await ls('--label', label, '--long')).toMatch(/\tfailed \(provider_error\)\t\w+\t\w+\t0\t.*O'Neil/);
  const { stdout } = await run(['status', ours]);
  expect(stdout).toMatch(
    /Labels: .*O'Neil.*\n {2}Context: \{"customer":"c2"\}\n[^]*Last reply: failed \(provider_error\)/,
  );

  project.write('outage-over');
  const resumed = await json(['resume', '--all', '--loop', 'other', '--label', label]);
  expect(resumed).toEqual({ resumed: [ours], failed: [] });
  await until(async () => (await ls('--label', 'paying')).startsWith(theirs) && (await ls('--label', label)) === '');
  expect(await run(['resume', '--all', '--loop', 'other'])).toMatchObject({ code: 0, stdout: '1 session resumed.\n' });
});

test('status says why a model call is being tried again', async () => {
  const { id, session } = await sessionAfter('flake never', 'running');
  await until(async () => /Attempt \d+ of the model call failed.*is busy/.test((await run(['status', id])).stdout));
  await session.interrupt();
});

test('approve takes edits that the schema accepts, and state prints what the tool kept', async () => {
  const { id, reply } = await sessionAfter('call tip {"cents":900}', 'waiting');
  const refused = await run(['approve', id, '--arguments', '{"cents":"all"}']);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/longloop: .*cents/) });
  expect((await run(['approve', id, '--arguments', '{"cents":90}', '--actor', 'Bo'])).code).toBe(0);
  expect((await reply()).text).toContain('tipped 90');
  expect(await json(['state', id])).toEqual({ tipped: 90 });
  expect((await run(['show', id])).stdout).toMatch(
    /Approved with edits by Bo\n +\{"cents":90\}\n[^]*state +\{"tipped":90\}/,
  );
});

test('send stops at a question, and answer takes one of its choices', async () => {
  const id = newId();
  const question = 'call hold {"question":"By air?","choices":["Yes","No"]}';
  const { code, stderr } = await run(['send', id, question, '--loop', 'agent', '--id', 'm', '--actor', 'Ann']);
  expect(code).toBe(3);
  expect(stderr).toContain('hold waits for an answer:\n  By air?\n  - Yes\n  - No\nTo answer: longloop answer');
  const [request] = (await json(['status', id])).pending;
  for (const wrong of ['Maybe', request.id]) expect((await run(['answer', id, wrong])).code).toBe(2);
  expect((await run(['answer', id, request.id, 'Yes', '--actor', 'Bo'])).code).toBe(0);
  expect((await sessions.session(id).reply('m')).text).toContain('Yes');
  expect((await run(['show', id])).stdout).toMatch(/Sent by Ann\n[^]*hold asks: By air\?\n.*Answered by Bo: Yes\n/);
});

test('status shows a wait, which notify or cancel-wait ends', async () => {
  const [notified, cancelled] = await Promise.all(
    [1, 2].map(() => sessionAfter('call hold {"event":"parcel"}', 'running')),
  );
  for (const { id } of [notified!, cancelled!]) {
    await until(async () => (await run(['status', id])).stdout.includes('hold waits for the event "parcel".\nTo send'));
  }
  expect(await json(['notify', notified!.id, 'parcel', '--payload', '{"kg":2}', '--id', 'e1'])).toEqual({ id: 'e1' });
  expect((await notified!.reply()).text).toContain('{"kg":2}');

  expect((await run(['cancel-wait', cancelled!.id, '--actor', 'Bo', '--reason', 'Lost'])).code).toBe(0);
  await cancelled!.reply();
  expect((await run(['show', cancelled!.id])).stdout).toContain('The wait was cancelled by Bo: Lost');
  expect((await run(['cancel-wait', cancelled!.id])).code).toBe(6);
});

test('a question in the background does not keep send from its reply', async () => {
  const { id } = await sessionAfter('call hold {"question":"Why?","background":"Asked."}', 'waiting');
  const sent = await run(['send', id, 'call hold {"time":"500ms"}']);
  expect(sent).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Result: /) });
});

test('deny gives the model the reason', async () => {
  const { id, reply } = await sessionAfter('call pay {}', 'waiting');
  expect((await run(['deny', id, '--reason', 'Too much', '--actor', 'Bo'])).code).toBe(0);
  expect((await reply()).text).toContain('Too much');
  expect((await run(['show', id])).stdout).toMatch(/event +Denied by Bo: Too much\n/);
});

test('settle reruns a held call, or gives its result', async () => {
  const { session, id, reply } = await sessionAfter('call wire {}', 'waiting');
  const [first] = (await json(['status', id])).pending;
  expect((await run(['settle', id, first.id, '--rerun'])).code).toBe(0);
  await until(async () => (await session.status()).pending.some((request) => request.id !== first.id));
  expect((await run(['settle', id, '--result', 'It arrived'])).code).toBe(0);
  expect((await reply()).text).toBe('Result: It arrived');
});

test('interrupt stops an exchange, and resume continues a failed one', async () => {
  const running = await sessionAfter('stream never', 'running');
  expect(await json(['interrupt', running.id])).toEqual({ interrupted: true });
  expect((await running.reply()).outcome).toBe('interrupted');

  const id = newId();
  const failed = await run(['send', id, 'fail repaired', '--loop', 'agent']);
  expect(failed).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('The model is down.') });
  project.write('repaired');
  expect((await run(['resume', id])).code).toBe(0);
  await until(async () => (await sessions.session(id).transcript()).length === 2);
});

test('show --follow streams clean text until close ends the session', async () => {
  const { id, reply } = await sessionAfter('stream follow \x1b[2J\n   9 user       forged', 'running');
  const following = project.start(['show', id, '--follow']);
  await following.sees('assistant  First ');
  project.write('follow');
  await reply();
  expect((await run(['close', id])).code).toBe(0);
  const { code, stdout } = await following.ended;
  expect(code).toBe(0);
  expect(stdout).toContain('assistant  First then last.\n');
  expect(stdout).toContain(`\n${' '.repeat(17)}   9 user       forged`);
  expect(stdout).not.toContain('\x1b');
});

test('export, import, fork and delete', async () => {
  const { id, session } = await sessionAfter('Héllo \x9b31m', 'idle');
  const { stdout: exported } = await run(['export', id]);
  expect(exported).toContain('\\u009b');

  const [imported, forked, refused] = [newId(), newId(), newId()];
  project.write('saved.jsonl', `\ufeff${exported.replaceAll('\n', '\r\n\r\n')}`);
  const results = await Promise.all([
    run(['import', imported, project.path('saved.jsonl'), '--loop', 'agent']),
    run(['fork', id, forked]),
    run(['import', refused, '-', '--loop', 'agent'], { input: `${exported}oops\n` }),
  ]);
  expect(results.map(({ code }) => code)).toEqual([0, 0, 2]);
  expect(results[2].stderr).toContain('line 3');

  const transcript = await session.transcript();
  expect(await run(['delete', id])).toMatchObject({ code: 0, stderr: expect.stringContaining(`Deleted ${id}.`) });
  await expect(session.status()).rejects.toMatchObject({ code: 'not_found' });
  for (const copy of [imported, forked]) expect(await sessions.session(copy).transcript()).toEqual(transcript);
});

test('a reader that leaves ends the output quietly, and NO_COLOR turns colour off', async () => {
  const { id } = await sessionAfter('Hi', 'idle');
  const exporting = project.start(['export', id]);
  exporting.child.stdout.destroy();
  const [left, coloured, colourless] = await Promise.all([
    exporting.ended,
    spawned(['show', id], { terminal: true }),
    spawned(['show', id], { terminal: true, env: { NO_COLOR: '1' } }),
  ]);
  expect(left.code).toBe(0);
  expect(left.stderr).not.toContain('longloop:');
  expect(coloured.stdout).toContain('\x1b[1mHi');
  expect(colourless.stdout).toContain('user       Hi');
  expect(colourless.stdout).not.toMatch(/\[\d+m/);
});

describe('a deploy that changes the model', () => {
  const env = { MODEL: 'model-b' };
  const change = 'model.name: "model-a" → "model-b"';
  let ids: string[];
  let adoptAll: string[];

  test('plan names the sessions that it would block', async () => {
    ids = await Promise.all([1, 2].map(async () => (await sessionAfter('Hi', 'idle')).id));
    await until(
      async () => (await json(['ls', '--state', 'idle'])).filter((s: any) => ids.includes(s.id)).length === 2,
    );
    const [same, changed] = await Promise.all([
      spawned(['plan', 'agent.ts', '--json']),
      spawned(['plan', 'agent.ts'], { env }),
    ]);
    expect(JSON.parse(same.stdout).totals).toMatchObject({ block: 0, adopt: 0 });
    expect(changed).toMatchObject({ code: 4, stdout: expect.stringContaining(change) });
    expect(changed.stderr).toMatch(/Planning for 127.0.0.1:\d+, namespace default, task queue queue-/);
    adoptAll = /longloop (adopt --all --loop agent .*)/.exec(changed.stdout)![1]!.split(' ');
  });

  test('plan fails on a task queue that nothing uses, unless it is a first deploy', async () => {
    const plan = ['plan', 'agent.ts', '--task-queue', randomUUID()];
    const [mistyped, first] = await Promise.all([spawned(plan), spawned([...plan, '--first-deploy'])]);
    expect(mistyped).toMatchObject({ code: 5, stdout: '', stderr: expect.stringContaining('add --first-deploy') });
    expect(first).toMatchObject({ code: 0, stdout: expect.stringContaining('0 open sessions') });
  });

  test('SIGTERM lets a running tool finish', async () => {
    const { session } = await sessionAfter('call wait {"file":"go"}', 'running');
    await until(() => existsSync(project.path('go.started')));
    const ended = worker.kill('SIGTERM');
    await worker.sees('Stopping once', 'stderr');
    project.write('go');
    expect((await ended).code).toBe(0);

    project.write('b.env', '\ufeffMODEL="model-b"\r\n');
    worker = project.start(['worker', 'agent.ts', '--env-file', 'b.env']);
    await worker.sees('Worker ready', 'stderr');
    await until(async () => (await session.transcript()).length > 2);
    expect((await session.transcript()).at(2)).toMatchObject({ role: 'tool', content: 'waited' });
    expect(readFileSync(project.path('go.started'), 'utf8')).toBe('x');
  });

  test('send and resume show the change, and adopt accepts it for one session or for all', async () => {
    const [one, other] = ids as [string, string];
    const blocked = await run(['send', one, 'Again', '--id', 'm']);
    expect(blocked).toMatchObject({ code: 4, stderr: expect.stringContaining(change) });
    expect(await run(['resume', one])).toMatchObject({ code: 4, stdout: expect.stringContaining(change) });
    expect(await run(['adopt', one])).toMatchObject({ code: 0, stdout: `${one} adopted:\n  ${change}\n` });
    expect((await sessions.session(one).reply('m')).text).toBe('model-b heard 2: Again');

    expect(await json(adoptAll)).toMatchObject({
      adopted: [{ changes: [{ field: 'model.name' }], sessions: expect.arrayContaining([other]) }],
      failed: [],
    });
    expect((await sessions.session(other).ask('Again')).text).toBe('model-b heard 2: Again');
  });
});

test('erase reads its text from stdin as a file holds it, and refuses a short one', async () => {
  const card = '4111 1111 1111 1111';
  const { session, id } = await sessionAfter(`My card is ${card}`, 'idle');
  expect(await run(['erase', id], { input: '4111' })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('at least 8'),
  });
  const erased = await run(['erase', id, '--reason', 'A card'], { input: `\ufeff${card}\r\n` });
  expect(erased).toMatchObject({ code: 0, stderr: expect.stringContaining('Erased the text') });
  expect((await session.transcript())[0]).toMatchObject({ text: 'My card is [erased]' });
});
