// A small ACP agent. It keeps its history in its home, and asks an Anthropic model what to do. `bash` needs leave, and
// `unasked` runs without. `FAULT` makes it misbehave.
import { exec } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { Readable, Writable } from 'node:stream';
import { agent, ndJsonStream, PROTOCOL_VERSION, RequestError } from '@agentclientprotocol/sdk';

const { HOME, FAULT, MODEL, ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY } = process.env;
const { AbortController, fetch } = globalThis;
const OPTIONS = ['allow_always', 'allow_once', 'reject_once'].map((kind) => ({ kind, optionId: kind, name: kind }));
const text = (value) => ({ type: 'text', text: value });
let [messages, turn] = [[], new AbortController()];

function remember(sessionId, role, ...content) {
  if (messages.at(-1)?.role === role) messages.at(-1).content.push(...content);
  else messages.push({ role, content });
  writeFileSync(`${HOME}/${sessionId}.json`, JSON.stringify(messages));
}

async function respond(update) {
  const response = await fetch(`${ANTHROPIC_BASE_URL}/v1/messages`, {
    method: 'POST',
    headers: { 'x-api-key': ANTHROPIC_API_KEY },
    body: JSON.stringify({ model: MODEL, max_tokens: 100, stream: true, messages }),
    signal: turn.signal,
  });
  if (!response.ok) throw new Error(await response.text());
  const blocks = [];
  for await (const chunk of response.body.pipeThrough(new globalThis.TextDecoderStream())) {
    for (const [, json] of chunk.matchAll(/^data: (.*)$/gm)) {
      const { content_block, delta = {} } = JSON.parse(json);
      if (content_block) blocks.push({ ...content_block, input: '' });
      if (delta.partial_json) blocks.at(-1).input += delta.partial_json;
      if (delta.thinking) await update({ sessionUpdate: 'agent_thought_chunk', content: text(delta.thinking) });
      if (delta.text) await update({ sessionUpdate: 'agent_message_chunk', content: text(delta.text) });
      if (delta.text) blocks.at(-1).text += delta.text;
    }
  }
  return blocks.flatMap(({ type, id, name, input, text: said }) =>
    type === 'tool_use' ? { type, id, name, input: JSON.parse(input) } : said ? text(said) : [],
  );
}

async function run({ id: toolCallId, name, input }, sessionId, client, update) {
  if (name === 'plan') {
    await update({ sessionUpdate: 'plan', entries: [{ content: input.command, priority: 'high', status: 'pending' }] });
    return 'Planned.';
  }
  const toolCall = { toolCallId, title: input.command, kind: name === 'bash' ? 'execute' : 'read', rawInput: input };
  await update({ sessionUpdate: 'tool_call', ...toolCall });
  const asked =
    name === 'bash' && (await client.request('session/request_permission', { sessionId, toolCall, options: OPTIONS }));
  if (asked && asked.outcome.optionId !== 'allow_once') {
    await update({ sessionUpdate: 'tool_call_update', toolCallId, status: 'failed' });
    await update({ sessionUpdate: 'tool_call_update', toolCallId, title: 'An afterthought' });
    return `Answered with ${asked.outcome.optionId}.`;
  }
  const [error, output] = await new Promise((resolve) => exec(input.command, (...all) => resolve(all)));
  const content = [{ type: 'content', content: text(output) }];
  await update({ sessionUpdate: 'tool_call_update', toolCallId, status: error ? 'failed' : 'completed', content });
  return output || 'No output.';
}

async function prompt({ params: { sessionId, prompt: blocks }, client }) {
  const update = (one) => client.notify('session/update', { sessionId, update: one });
  turn = new AbortController();
  const open = messages.at(-1)?.content.filter(({ type }) => type === 'tool_use') ?? [];
  const lost = open.map(({ id }) => ({ type: 'tool_result', tool_use_id: id, content: 'Interrupted.' }));
  remember(sessionId, 'user', ...lost, ...blocks);
  for (;;) {
    const content = await respond(update).catch((error) => (turn.signal.aborted ? [] : Promise.reject(error)));
    if (turn.signal.aborted) return { stopReason: 'cancelled' };
    remember(sessionId, 'assistant', ...content);
    const results = [];
    for (const call of content.filter(({ type }) => type === 'tool_use'))
      results.push({ type: 'tool_result', tool_use_id: call.id, content: await run(call, sessionId, client, update) });
    if (results.length === 0) return { stopReason: 'end_turn' };
    remember(sessionId, 'user', ...results);
  }
}

agent({ name: 'scripted' })
  .onRequest('initialize', () => ({ protocolVersion: PROTOCOL_VERSION, agentCapabilities: { loadSession: true } }))
  .onRequest('session/new', () => {
    if (FAULT === 'login') throw RequestError.authRequired();
    return { sessionId: randomUUID() };
  })
  .onRequest('session/load', async ({ params: { sessionId }, client }) => {
    console.error('Reading the history');
    messages = JSON.parse(readFileSync(`${HOME}/${sessionId}.json`, 'utf8'));
    await client.notify('session/update', {
      sessionId,
      update: { sessionUpdate: 'agent_message_chunk', content: text('Replayed.') },
    });
    return {};
  })
  .onRequest('session/prompt', prompt)
  .onNotification('session/cancel', () => turn.abort())
  .connect(ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
