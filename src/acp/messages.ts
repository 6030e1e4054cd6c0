import { createInterface } from 'node:readline';
import type { AnyMessage, Stream } from '@agentclientprotocol/sdk';
import { z } from 'zod';
import { AgentError } from '../definition/loop/harness.js';
import type { SandboxProcess } from '../definition/loop/workspace.js';
import { safeText } from '../messages/text.js';
import { parseJson } from '../providers/pipeline/json.js';

const LINE_MB = 32;
const messageShape = z.union([
  z.object({ jsonrpc: z.literal('2.0'), method: z.string() }),
  z.object({ jsonrpc: z.literal('2.0'), id: z.union([z.string(), z.number()]) }),
]);

/** An agent's input and output as messages. The SDK's own reader passes over a line that is not one, and would wait for ever. */
export function messagesOf(
  { stdin, stdout }: SandboxProcess,
  onLine: () => void,
  onFault: (error: AgentError) => void,
): Stream {
  let unended = 0;
  stdout.on('data', (chunk: Buffer) => {
    unended = chunk.includes('\n') ? 0 : unended + chunk.length;
    if (unended > LINE_MB * 2 ** 20)
      onFault(new AgentError(`The agent wrote a line of more than ${LINE_MB} MB.`, true));
  });
  // Its exit says more than a broken pipe does.
  stdin.on('error', () => undefined);
  return {
    writable: new WritableStream({ write: (message) => void stdin.write(`${JSON.stringify(message)}\n`) }),
    readable: new ReadableStream({
      start(controller) {
        createInterface({ input: stdout, crlfDelay: Infinity }).on('line', (line) => {
          const message = parseJson(line.trim());
          if (messageShape.safeParse(message).success) controller.enqueue(message as AnyMessage);
          else if (line.trim() !== '')
            onFault(
              new AgentError(
                `The agent wrote something that is not ACP to its output: ${JSON.stringify(safeText(line, 200))}.`,
              ),
            );
          onLine();
        });
      },
    }),
  };
}
