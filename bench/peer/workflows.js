import { temporalProvider } from '@temporalio/ai-sdk/workflow';
import { proxyActivities } from '@temporalio/workflow';
import { generateText, stepCountIs, tool } from 'ai';
import { z } from 'zod';

const { read } = proxyActivities({ startToCloseTimeout: '1 minute' });

export async function reader({ system, description, prompt }) {
  const inputSchema = z.object({ page: z.int(), last: z.int() });
  const { text } = await generateText({
    model: temporalProvider.languageModel('scripted'),
    system,
    prompt,
    tools: { read: tool({ description, inputSchema, execute: (input) => read(input) }) },
    stopWhen: stepCountIs(2_000),
  });
  return text;
}
