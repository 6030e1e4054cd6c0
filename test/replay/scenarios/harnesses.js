// A harness: the scripted agent of test/acp, in a sandbox, with a model on loopback behind its gateway.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** The events of Anthropic's stream. The model runs a command that it is told to, or that a note says is approved. */
function eventsFor({ messages, model }) {
  const told = messages
    .at(-1)
    .content.map(({ text = '' }) => text)
    .join('\n');
  const [, command] = /It is now approved.*\n.*?"command":"([^"]*)"/.exec(told) ?? /^run: (.*)$/m.exec(told) ?? [];
  const [content_block, delta] = command
    ? [
        { type: 'tool_use', id: `toolu_${messages.length}`, name: 'bash', input: {} },
        { type: 'input_json_delta', partial_json: JSON.stringify({ command }) },
      ]
    : [
        { type: 'text', text: '' },
        { type: 'text_delta', text: 'Done.' },
      ];
  return [
    { type: 'message_start', message: { role: 'assistant', model, content: [], usage: { input_tokens: 10 } } },
    { type: 'content_block_start', index: 0, content_block },
    { type: 'content_block_delta', index: 0, delta },
    { type: 'content_block_stop', index: 0 },
    { type: 'message_delta', delta: { stop_reason: command ? 'tool_use' : 'end_turn' }, usage: { output_tokens: 5 } },
    { type: 'message_stop' },
  ];
}

async function startModel() {
  const server = createServer(async (request, response) => {
    const events = eventsFor(await json(request));
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(''));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

/** One command is approved, one denied, and one approved on another worker. The last still waits for its approval. */
export async function harness(stage) {
  const { build } = stage;
  const [{ acpAgent }, { bubblewrap }] = await Promise.all(
    ['acp', 'workspace'].map((part) => build.load(`src/${part}/index.js`)),
  );
  await stage.useStore();
  const loop = build.defineLoop({
    name: 'agent',
    client: acpAgent({
      command: process.execPath,
      args: [pathOf('../../acp/scripted-agent.js')],
      env: { MODEL: '{model}' },
      gateway: { provider: 'anthropic', baseURL: await startModel(), apiKey: 'not-a-key' },
    }),
    model: { provider: 'anthropic', name: 'a' },
    workspace: {
      sandbox: bubblewrap({ readOnly: [pathOf('../../../node_modules'), pathOf('../../../package.json')] }),
    },
  });
  const deploy = () => stage.deploy({}, { loops: [loop] });
  const run = async (word, decide) => {
    const { id } = await stage.session.send(`run: echo ${word} >> words.txt`);
    await stage.pending();
    if (decide) await decide().then(() => stage.replied(id));
  };
  await deploy();
  await run('one', () => stage.decide({ approved: true }));
  await run('two', () => stage.decide({ approved: false, reason: 'Not that one.' }));
  await run('three', () => deploy().then(() => stage.decide({ approved: true })));
  await run('four');
}
