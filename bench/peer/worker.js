import { fileURLToPath } from 'node:url';
import { AiSdkPlugin } from '@temporalio/ai-sdk';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { serve } from '../../dist/bench/harness/serve.js';
import { ANSWER, firstRead, nextRead, pageText } from '../../dist/bench/workers/reading.js';

function turn({ prompt }) {
  const latest = prompt.at(-1);
  const next = latest.role === 'tool' ? nextRead(prompt.at(-2).content[0].input) : firstRead(latest.content[0].text);
  const part = next
    ? { type: 'tool-call', toolCallId: `call_${next.page}`, toolName: 'read', input: JSON.stringify(next) }
    : { type: 'text', text: ANSWER };
  return {
    content: [part],
    finishReason: { unified: next ? 'tool-calls' : 'stop' },
    usage: { inputTokens: { total: 512 * prompt.length }, outputTokens: { total: 20 } },
    warnings: [],
  };
}

// The AI SDK's own mock keeps every request, which would count against the peer.
const modelProvider = {
  specificationVersion: 'v4',
  languageModel: (modelId) => ({
    specificationVersion: 'v4',
    provider: 'bench',
    modelId,
    supportedUrls: {},
    doGenerate: async (request) => turn(request),
  }),
};

await serve(async ({ address, taskQueue }) => {
  const telemetryOptions = { logging: { filter: { core: 'ERROR', other: 'ERROR' } } };
  Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions });
  return Worker.create({
    plugins: [new AiSdkPlugin({ modelProvider })],
    connection: await NativeConnection.connect({ address }),
    taskQueue,
    workflowsPath: fileURLToPath(new URL('workflows.js', import.meta.url)),
    activities: { read: async ({ page }) => pageText(page) },
  });
});
