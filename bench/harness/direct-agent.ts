import { once } from 'node:events';
import { mkdirSync, mkdtempSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { client, ndJsonStream, PROTOCOL_VERSION, type NewSessionRequest } from '@agentclientprotocol/sdk';
import { geminiRecipe } from '../../src/acp/presets/gemini-cli.js';
import { findProgram } from '../../src/acp/program.js';
import { GATEWAY_URL, SOCKET, spawnAgent } from '../../src/acp/sandboxed.js';
import type { Model } from '../../src/messages/inference.js';
import { bubblewrap } from '../../src/workspace/index.js';

export interface DirectAgent {
  readonly sessionId: string;
  prompt(text: string): Promise<unknown>;
  stop(): Promise<void>;
}

/** Drives Gemini CLI with the ACP SDK alone, and allows all that it asks. Its sandbox has a plain pipe to the model. */
export async function startDirect(
  command: string,
  model: Model,
  url: string,
  folder: string,
  known?: string,
): Promise<DirectAgent> {
  const [dir, home] = [join(folder, 'workspace'), join(folder, 'home')];
  for (const path of [dir, home]) mkdirSync(path, { recursive: true });
  const launch = {
    sandbox: bubblewrap(),
    dir,
    home,
    scratch: mkdtempSync(`${folder}/`),
    mounts: [],
    model,
    system: '',
    needsPrices: false,
  };
  const pipe = createServer((inner) => {
    const outer = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => inner.destroy());
    inner
      .on('error', () => outer.destroy())
      .pipe(outer)
      .pipe(inner);
  });
  await once(pipe.listen(join(launch.scratch, SOCKET)), 'listening');

  const recipe = geminiRecipe({ model: model.name, helper: model.name, system: '', hostedTools: [] });
  const env = { ...recipe.env, GOOGLE_GEMINI_BASE_URL: GATEWAY_URL, GEMINI_API_KEY: 'none' };
  const stopped = new AbortController();
  const started = spawnAgent(launch, findProgram(command, recipe.args, ''), { ...recipe, env }, true, stopped.signal);
  started.stderr.resume();
  const { agent } = client({ name: 'bench' })
    .onRequest('session/request_permission', ({ params }) => ({
      outcome: {
        outcome: 'selected',
        optionId: params.options.find(({ kind }) => kind === 'allow_once')?.optionId ?? '',
      },
    }))
    .onNotification('session/update', () => undefined)
    .connect(ndJsonStream(Writable.toWeb(started.stdin), Readable.toWeb(started.stdout) as ReadableStream<Uint8Array>));
  await agent.request('initialize', { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} });
  const place: NewSessionRequest = { cwd: '/workspace', mcpServers: [] };
  if (known) await agent.request('session/load', { ...place, sessionId: known });
  const sessionId = known ?? (await agent.request('session/new', place)).sessionId;
  return {
    sessionId,
    prompt: (text) => agent.request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] }),
    async stop() {
      stopped.abort();
      await started.exited;
      pipe.close();
    },
  };
}
