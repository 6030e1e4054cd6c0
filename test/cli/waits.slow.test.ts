import { randomUUID } from 'node:crypto';
import { beforeAll, expect, test } from '@jest/globals';
import { jsonLines, until, useProject } from './project.js';

const project = useProject();
const { run, json } = project;

beforeAll(() => project.start(['worker', 'agent.ts']).sees('Worker ready', 'stderr'));

/** Starts a session whose model calls a tool, and waits until the call waits for something. */
async function waitingSession(tool: string, input: object) {
  const id = randomUUID();
  const send = ['send', id, `call ${tool} ${JSON.stringify(input)}`, '--loop', 'agent', '--id', 'm'];
  await run([...send, '--no-wait']);
  const open = await until(async () => {
    const { waits, pending } = await json(['status', id]);
    return waits[0] ?? pending[0];
  });
  return { id, open, reply: async () => (await run(send)).stdout };
}

test('notify ends a wait that status shows, and a bad payload is refused', async () => {
  const { id, open, reply } = await waitingSession('hold', { event: 'parcel' });
  expect((await run(['status', id])).stdout).toMatch(new RegExp(`"parcel".*cancel-wait ${id} ${open.id}`, 's'));
  expect((await run(['notify', id, 'parcel', '--payload', '{kg'])).code).toBe(2);
  const notify = ['notify', id, 'parcel', '--payload', '{"kg":2}', '--id', 'e1'];
  for (let sent = 0; sent < 2; sent += 1) expect(await run(notify)).toMatchObject({ code: 0, stdout: 'e1\n' });
  expect(await reply()).toBe('Result: {"kg":2}\n');
  expect(jsonLines((await run(['show', id, '--json'])).stdout).filter(({ type }) => type === 'notified')).toHaveLength(
    1,
  );
});

test('answer takes only one of the choices', async () => {
  const { id, open, reply } = await waitingSession('hold', { question: 'How?', choices: ['air', 'sea'] });
  expect(await run(['answer', id, open.id, 'rail'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('"sea"'),
  });
  expect((await run(['answer', id, open.id, 'air'])).code).toBe(0);
  expect(await reply()).toBe('Result: air\n');
});

test('cancel-wait tells the model why', async () => {
  const { id, open, reply } = await waitingSession('hold', { time: '3 days' });
  expect((await run(['cancel-wait', id, 'other'])).code).toBe(6);
  expect((await run(['cancel-wait', id, open.id, '--reason', 'Withdrawn'])).code).toBe(0);
  expect(await reply()).toBe('Result: The wait was cancelled: Withdrawn\n');
});

test('approve takes other arguments, and state shows what the tool stored', async () => {
  const { id, open, reply } = await waitingSession('tip', { cents: 900 });
  const approve = (edit: string) => run(['approve', id, open.id, '--arguments', edit]);
  expect(await approve('{"cents":"x"}')).toMatchObject({ code: 2, stderr: expect.stringContaining('cents') });
  expect((await approve('{"cents":5}')).code).toBe(0);
  expect(await reply()).toContain('tipped 5');
  expect(JSON.parse((await run(['state', id])).stdout)).toEqual({ tipped: 5 });
});

test('chat asks a question at the prompt, and shows an exchange that a background wait starts', async () => {
  const args = ['chat', 'agent.ts', '--session', randomUUID(), '--task-queue', randomUUID()];
  const chat = project.start(args, { terminal: true });
  await chat.sees('/exit leaves');
  chat.type('call hold {"question":"How?","choices":["air","sea"]}\r');
  await chat.sees('Answer: ');
  chat.type('rail\r');
  await chat.sees('must be one of');
  await chat.sees('Answer: ');
  chat.type('sea\r');
  await chat.sees('Result: sea');
  chat.type('call hold {"time":"1s","background":"Later."}\r');
  await chat.sees('Result: Later.');
  await chat.sees('heard 3: <call_outcome>');
  chat.type('/exit\r');
  expect((await chat.ended).code).toBe(0);
});
