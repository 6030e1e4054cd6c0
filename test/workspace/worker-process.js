// A worker with a workspace and a factory, to be killed or frozen. Its model makes the calls that a message lists as JSON.
import { appendFileSync } from 'node:fs';
import { z } from 'zod';
import { defineLoop, defineToolFactory } from '../../dist/src/index.js';
import { scriptedClient } from '../../dist/src/testing/index.js';
import { bubblewrap, workspaceTools } from '../../dist/src/workspace/index.js';
import { serveWithFiles } from '../support/serve-with-files.js';

const { address, taskQueue, store, directory, ledger } = JSON.parse(process.argv[2]);
const record = (what) => appendFileSync(ledger, `${process.pid} ${what}\n`);
const declared = { description: 'A tool.', input: z.object({}) };

const clone = defineToolFactory({
  tools: { fix: declared, push: { ...declared, approval: true } },
  create: () => ({ tools: { fix: () => record('fix'), push: () => record('push') }, dispose: () => record('dispose') }),
});
const client = scriptedClient(({ messages }) => {
  const { text = '', content } = messages.at(-1).message;
  return text.startsWith('[') ? { calls: JSON.parse(text) } : (content ?? text);
});
const sandbox = bubblewrap();
const announced = { ...sandbox, spawn: (command) => (record(command.argv[0]), sandbox.spawn(command)) };
const loop = defineLoop({
  name: 'agent',
  client,
  model: { provider: 'test', name: 'model-a' },
  workspace: { sandbox: announced },
  tools: [workspaceTools(), clone],
});

await serveWithFiles(loop, { address, taskQueue, store, directory });
