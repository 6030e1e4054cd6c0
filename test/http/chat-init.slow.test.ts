// AI_SDK names another install of the SDK to test with. The package's test gives version 7, which needs a later Node than we do.
import { randomUUID } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { chatInit } from '../../src/browser/index.js';
import { InferenceError, waitFor } from '../../src/index.js';
import { callsThenEchoes, entriesOf, eventually, gate, loopOf, toolOf, useWorld } from '../support/world.js';
import { chatState, serve, streaming, textsOf } from './serve.js';

const { AbstractChat } = await import(process.env.AI_SDK ?? 'ai');
const world = useWorld();

async function open(api: string, id = `chat-${randomUUID()}`, options = {}) {
  const { messages, ...init } = await chatInit({ api, id, ...options });
  const chat = new AbstractChat({ ...init, state: chatState(messages) });
  const tools = () => chat.messages.flatMap(({ parts }: any) => parts.filter((part: any) => part.toolCallId));
  return Object.assign(chat, {
    init,
    tools,
    session: world.sessions.session(id),
    texts: () => textsOf(chat.messages),
    decide: (index: number, approved = true) =>
      chat.addToolApprovalResponse({ id: tools()[index].approval.id, approved }),
    settles: (last: string) => eventually(() => chat.status === 'ready' && chat.texts().at(-1) === last),
  });
}

test('each approval is posted by itself, while other calls of its turn are open, and a refused one can be given again', async () => {
  const [slow, paid] = [gate<string>(), [] as string[]];
  const tools = [toolOf('pay', ({ to }) => (paid.push(to), to), { approval: true }), toolOf('slow', () => slow.opened)];
  const pay = (to: string) => ({ name: 'pay', arguments: { to } });
  await world.addWorker(loopOf({ tools, script: callsThenEchoes(pay('a'), pay('b'), { name: 'slow' }) }));
  let mayDecide = false;
  const api = await serve(world, {
    authorize: (_, { action }) => (mayDecide || action !== 'decide') && { loop: 'agent' },
  });
  const chat = await open(api.url);
  void chat.sendMessage({ text: 'Pay.' });
  await eventually(() => chat.tools()[0]?.approval);
  await chat.decide(0);
  expect((await eventually(() => chat.error)).message).toContain('not allowed');
  expect(chat.tools()[0].state).toBe('approval-requested');

  mayDecide = true;
  await chat.decide(0);
  await eventually(() => paid.length === 1 && chat.tools()[1].approval);
  slow.open('done');
  await chat.decide(1);
  await chat.settles('a | b | done');
  expect([paid, chat.messages.length]).toEqual([['a', 'b'], 2]);
  expect(chat.tools().map(({ output }: any) => output)).toEqual(['a', 'b', 'done']);
});

test('messages that wait behind an approval are answered after it, and so is a question', async () => {
  const tools = [toolOf('pay', () => waitFor({ question: 'Sure?' }), { approval: true })];
  const play = callsThenEchoes({ name: 'pay' });
  const script = (request: any) => /(?<=Say )\w+/.exec(JSON.stringify(request.messages.at(-1)))?.[0] ?? play(request);
  await world.addWorker(loopOf({ tools, script }));
  const api = await serve(world);
  const first = await open(api.url);
  for (const text of ['Pay.', 'Say one']) await first.sendMessage({ text });
  const chat = await open(api.url, first.id);
  await chat.resumeStream();
  await chat.sendMessage({ text: 'Say two' });
  await chat.decide(0);
  const { data } = await eventually(
    () => chat.status === 'ready' && chat.messages[1].parts.find((part: any) => part.data),
  );
  await chat.init.answer({ id: data.id, answer: 'yes' });
  await chat.resumeStream();
  await chat.settles('onetwo');
  expect(chat.texts()).toEqual(['Pay.', 'yes', 'Say one', 'Say two', 'onetwo']);
  expect(await entriesOf(chat.session, 'message')).toHaveLength(3);
});

test('a reply goes on after a cut, and one that ended while the page was away is made whole', async () => {
  const [cut, away] = [gate(), gate()];
  const client = streaming(async (say) => {
    say('Once ');
    await cut.opened;
    say('upon ');
    await away.opened;
    say('a time.');
  });
  await world.addWorker(loopOf({ client }));
  const api = await serve(world);
  const chat = await open(api.url);
  void chat.sendMessage({ text: 'A story.' });
  await eventually(() => chat.texts()[1]);
  api.cut();
  cut.open();
  await eventually(() => chat.texts()[1] === 'Once upon ');
  await chat.stop();
  away.open();
  await chat.session.reply(chat.messages[0].id);
  await chat.resumeStream();
  await chat.resumeStream();
  expect([chat.status, chat.texts()]).toEqual(['ready', ['A story.', 'Once upon a time.']]);
});

test.each(['Once ', ''])('strict mode resumes twice at once, which doubles nothing after %j', async (before) => {
  const [begun, loaded] = [gate(), gate()];
  const client = streaming(async (say) => {
    say(before);
    begun.open();
    await loaded.opened;
    say('upon a time.');
  });
  await world.addWorker(loopOf({ client }));
  const session = world.session();
  await session.send('A story.');
  await begun.opened;
  const chat = await open((await serve(world)).url, session.id);
  const resumed = Promise.all([chat.resumeStream(), chat.resumeStream()]);
  if (before) await eventually(() => chat.texts()[1] === before);
  loaded.open();
  await resumed;
  expect([chat.status, chat.texts()]).toEqual(['ready', ['A story.', `${before}upon a time.`]]);
});

test('an edit and a regenerate are new messages that say so, and an edit ends the approval of the old wording', async () => {
  const asked: string[] = [];
  const script = ({ messages }: any) => {
    const said = JSON.stringify(messages.at(-1));
    if (asked.push(said) === 5) throw new InferenceError('permanent', 'Bad key.');
    return said.includes('Oslo') ? { calls: [{ name: 'ship' }] } : `Answer ${asked.length}`;
  };
  await world.addWorker(loopOf({ tools: [toolOf('ship', () => 'shipped', { approval: true })], script }));
  const api = await serve(world);
  const chat = await open(api.url);
  await chat.sendMessage({ text: 'To Oslo.' });
  const messageId = chat.messages[0].id;
  await chat.sendMessage({ text: 'To Bergen.', messageId });
  expect([chat.texts(), asked[1]]).toEqual([['To Bergen.', 'Answer 2'], expect.stringMatching(/edited.*Bergen/)]);
  expect(await entriesOf(chat.session, 'result')).toMatchObject([{ status: 'not_run' }]);
  await chat.sendMessage({ text: 'To Bergen.', messageId });
  expect(chat.texts()).toEqual(['To Bergen.', 'Answer 2']);

  await chat.regenerate();
  await chat.regenerate();
  expect([chat.texts(), asked[3]]).toEqual([['To Bergen.', 'Answer 4'], expect.stringMatching(/afresh.*Bergen/)]);
  await chat.regenerate();
  expect(chat.error.message).toMatch(/^The reply failed/);
  await chat.regenerate();
  expect([chat.status, chat.texts()]).toEqual(['ready', ['To Bergen.', 'Answer 6']]);
  expect(await entriesOf(chat.session, 'message')).toHaveLength(5);

  // The page drops a later message too, and with it the approval that the session waits for.
  await chat.sendMessage({ text: 'And one to Oslo.' });
  await chat.sendMessage({ text: 'To Bodø.', messageId });
  expect(chat.texts()).toEqual(['To Bodø.', 'Answer 8']);
});

test("a failed attempt's text is marked, or with version 7 removed", async () => {
  const shown = gate();
  const client = streaming(
    async (say) => {
      say('The total ');
      await shown.opened;
      throw new InferenceError('retryable', 'The connection broke.', { retryAfterMs: 1 });
    },
    (say) => say('The sum is 42.'),
  );
  await world.addWorker(loopOf({ client }));
  const chat = await open((await serve(world)).url, undefined, process.env.AI_SDK && { retriedText: 'reset' });
  void chat.sendMessage({ text: 'Add it up.' });
  await eventually(() => chat.texts()[1]);
  shown.open();
  await chat.settles(`${process.env.AI_SDK ? '' : 'The total …\n\n'}The sum is 42.`);
});
