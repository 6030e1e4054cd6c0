import { z } from 'zod';
import { defineLoop, defineTool, type Loop, type Tool } from '../../src/index.js';
import { requestTokens } from '../../src/messages/estimate.js';
import { range } from '../harness/lists.js';
import { prose } from '../harness/prose.js';
import { report } from '../harness/serve.js';
import { readerOptions } from './loops.js';

function filler(number: number, deferred: boolean): Tool {
  return defineTool({
    name: `service_operation_${number}`,
    description: prose(`tool ${number}`, 200),
    input: z.object({ id: z.string().describe(prose(`id ${number}`, 60)), limit: z.int().optional() }),
    idempotent: number % 2 === 0,
    deferred,
    run: () => 'Done.',
  });
}

/** Both do the reader's job, and report the estimated tokens of a session's first request. */
export function deferringLoops(): Loop[] {
  const loop = (name: string, others: readonly Tool[]): Loop =>
    defineLoop({
      ...readerOptions,
      name,
      tools: [...readerOptions.tools, ...others],
      client: {
        infer(request, options) {
          if (request.messages.length === 1) report('request', requestTokens(request));
          return readerOptions.client.infer(request, options);
        },
      },
    });
  return [
    loop(
      'ten-tools',
      range(9).map((number) => filler(number, false)),
    ),
    loop(
      'thousand-tools',
      range(1_000).map((number) => filler(number, true)),
    ),
  ];
}
