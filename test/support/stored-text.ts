import { gunzipSync } from 'node:zlib';
import { readableText } from './history.js';
import { collect, type World } from './world.js';

/** The ids of the workflows on the test's task queue that hold a text, in their history or in a segment. */
export async function holdersOf(world: World, text: string): Promise<string[]> {
  const runs = await collect(world.client.workflow.list({ query: `TaskQueue = '${world.taskQueue}'` }));
  const holders = runs.map(async ({ workflowId, runId, type }) => {
    const history: any = await world.client.workflow
      .getHandle(workflowId, runId)
      .fetchHistory()
      .catch(() => undefined);
    const payloads = history?.events[0].workflowExecutionStartedEventAttributes.input.payloads;
    const stored = readableText(history) + (payloads && type === 'loopSegment' ? gunzipSync(payloads[1].data) : '');
    return stored.includes(text) ? [workflowId] : [];
  });
  return (await Promise.all(holders)).flat();
}
