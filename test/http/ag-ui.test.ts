import { randomUUID } from 'node:crypto';
import { HttpAgent } from '@ag-ui/client';
import { expect, test } from '@jest/globals';
import { InferenceError, UnknownOutcomeError, waitFor } from '../../src/index.js';
import { callsThenEchoes, entriesOf, gate, loopOf, toolOf, useWorld } from '../support/world.js';
import { serve, streaming } from './serve.js';

const world = useWorld();

function agentAt(url: string, threadId = `thread-${randomUUID()}`) {
  const agent = new HttpAgent({ url: `${url}/ag-ui`, threadId });
  const events: any[] = [];
  agent.subscribe({ onEvent: ({ event }) => void events.push(event) });
  /** Gives the run's last event. */
  const run = async (resume?: any[]) => (await agent.runAgent({ resume }), events.at(-1));
  return {
    agent,
    events,
    run,
    threadId,
    session: world.sessions.session(threadId),
    say: (content: any) => (agent.addMessage({ id: randomUUID(), role: 'user', content }), run()),
    said: () => agent.messages.map(({ role, content }: any) => `${role}: ${content ?? ''}`),
  };
}

test('text and reasoning stream, a failed attempt is taken back, and a failure is tried again and tells nothing', async () => {
  const [shown, thought] = [gate(), gate()];
  const client = streaming(
    async (say) => {
      say('Wrong.', 'reasoning');
      say('The total ');
      await shown.opened;
      throw new InferenceError('retryable', 'PRIVATE', { retryAfterMs: 1 });
    },
    async (say) => (say('Hm.', 'reasoning'), await thought.opened, say('42.')),
    (say) => say('From elsewhere.'),
    () => Promise.reject(new InferenceError('permanent', 'PRIVATE')),
    (say) => say('Better.'),
  );
  await world.addWorker(loopOf({ client, system: 'PRIVATE' }));
  const { agent, events, run, say, said, session } = agentAt((await serve(world)).url);
  agent.subscribe({
    onTextMessageContentEvent: () => shown.open(),
    onReasoningMessageContentEvent: ({ event }) => void (event.delta === 'Hm.' && thought.open()),
  });
  expect(await say('Add.')).toMatchObject({ type: 'RUN_FINISHED', outcome: { type: 'success' } });
  expect(said()).toEqual(['user: Add.', 'reasoning: ', 'reasoning: Hm.', 'assistant: 42.']);

  await session.ask('Another tab.');
  expect(await say('More.')).toMatchObject({ type: 'RUN_ERROR', message: expect.stringMatching(/^The reply failed/) });
  expect(await run()).toMatchObject({ outcome: { type: 'success' } });
  expect(said().slice(-4)).toEqual([
    'user: Another tab.',
    'assistant: From elsewhere.',
    'user: More.',
    'assistant: Better.',
  ]);
  expect(await entriesOf(session, 'message')).toHaveLength(3);
  expect(JSON.stringify(events)).not.toContain('PRIVATE');
});

test('an approval, a question and an unknown outcome are interrupts, which a new client resumes on a new server and worker', async () => {
  const paid: number[] = [];
  const tools = [
    toolOf('pay', ({ cents }) => (paid.push(cents), `paid ${cents}`), { approval: true }),
    toolOf('pick', () => waitFor({ question: 'Which?', choices: ['red'] })),
    toolOf('wire', () => Promise.reject(new UnknownOutcomeError('PRIVATE')), { onUnknownOutcome: 'hold' }),
  ];
  const pay = (cents: number) => ({ name: 'pay', arguments: { cents } });
  const loop = loopOf({ tools, script: callsThenEchoes(pay(5), pay(6), { name: 'pick' }, { name: 'wire' }) });
  await world.addWorker(loop);
  const first = agentAt((await serve(world)).url);
  const file = { type: 'document', source: { type: 'data', value: 'aGk=', mimeType: 'application/pdf' } };
  const { outcome } = await first.say([{ type: 'text', text: 'Go.' }, file]);
  const [, { toolCalls }] = first.agent.messages as any[];
  expect(outcome.interrupts).toMatchObject([
    { reason: 'tool_call', toolCallId: toolCalls[0].id, metadata: { input: { cents: 5 } } },
    { reason: 'tool_call' },
    { reason: 'input_required', message: 'Which?', responseSchema: { properties: { answer: { enum: ['red'] } } } },
    { reason: 'longloop:unknown_outcome' },
  ]);
  expect(await first.session.attachments()).toMatchObject([{ size: 2 }]);

  await world.deploy(loop);
  const allowed = ['read', 'decide', 'answer'];
  const api = await serve(world, { authorize: (_, { action }) => allowed.includes(action) && { actor: 'bo' } });
  const later = agentAt(api.url, first.threadId);
  expect((await later.run()).outcome).toEqual(outcome);
  const payloads = [{ approved: true, editedArgs: { cents: 4 } }, undefined, { answer: 'red' }, { result: 'wired' }];
  const resume = outcome.interrupts.map(({ id }: any, index: number) => {
    return { interruptId: id, status: payloads[index] ? 'resolved' : 'cancelled', payload: payloads[index] };
  });
  const post = (entries: unknown) => api.post('/ag-ui', { threadId: first.threadId, runId: 'r', resume: entries });
  expect((await post(resume)).status).toBe(403);
  expect((await post([{ ...resume[0], payload: { approved: 'yes' } }])).status).toBe(400);
  expect((await first.session.status()).pending).toHaveLength(4);

  allowed.push('settle');
  expect(await later.run(resume)).toMatchObject({ outcome: { type: 'success' } });
  expect(later.said().at(-1)).toMatch(/paid 4 \| .* \| red \| wired$/s);
  expect(later.events.filter(({ type }) => type === 'TOOL_CALL_RESULT')).toHaveLength(4);
  // The first client repeats the decisions, and learns what came of them.
  expect(await first.run(resume)).toMatchObject({ outcome: { type: 'success' } });
  expect([paid, first.said().slice(1)]).toEqual([[4], later.said().slice(1)]);
  expect(await entriesOf(first.session, 'decision')).toMatchObject([{ actor: 'bo' }, { actor: 'bo', approved: false }]);
  expect(JSON.stringify([first.events, later.events])).not.toContain('PRIVATE');
});

test('a message that is sent while an interrupt is open waits its turn, and an edit is a new message', async () => {
  const play = callsThenEchoes({ name: 'pay' });
  const script = (request: any) => /(?<=Say )\w+/.exec(JSON.stringify(request.messages.at(-1)))?.[0] ?? play(request);
  await world.addWorker(loopOf({ tools: [toolOf('pay', () => 'paid', { approval: true })], script }));
  const { url } = await serve(world);
  const { agent, run, say, said, session, threadId } = agentAt(url);
  const [{ id }] = (await say('Pay.')).outcome.interrupts;
  expect((await agentAt(url, threadId).say('Say one')).outcome.interrupts).toMatchObject([{ id }]);
  await run([{ interruptId: id, status: 'resolved', payload: { approved: true } }]);
  expect(said()).toEqual([
    'user: Pay.',
    'assistant: ',
    'tool: paid',
    'assistant: paid',
    'user: Say one',
    'assistant: one',
  ]);

  agent.setMessages([...agent.messages.slice(0, 4), { ...(agent.messages[4] as any), content: 'Say two' }]);
  await run();
  expect(said().slice(4)).toEqual([
    'user: Say one',
    'assistant: one',
    expect.stringMatching(/edited.*Say two/s),
    'assistant: two',
  ]);
  expect(await entriesOf(session, 'message')).toHaveLength(3);
});
