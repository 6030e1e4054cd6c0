import { describe, expect, test } from '@jest/globals';
import { Client } from '@temporalio/client';
import { z } from 'zod';
import { InferenceError, SessionClient } from '../../src/index.js';
import { canonicalJson } from '../../src/messages/digest.js';
import { variedText } from '../support/history.js';
import { PROTOCOLS } from '../support/provider.js';
import { aborted, collect, entriesOf, eventually, loopOf, MODEL, toolOf, useWorld } from '../support/world.js';

// Jest refuses a dynamic import during concurrent tests, so these run one after another.
const world = useWorld();

const MODEL_B = { provider: 'test', name: 'model-b' };
const lastText = ({ messages }: any): string => messages.at(-1).message.text ?? '';
const call = (name: string, input: any = {}) => ({ calls: [{ name, arguments: input }] });

/** Starts a session for each name, which is also its one message, and waits until the listing has them. */
async function converse(names: string[], optionsOf = (_name: string) => ({})) {
  const sessions = names.map((name) =>
    world.sessions.session(`${name}-${world.taskQueue}`, { loop: 'agent', ...optionsOf(name) }),
  );
  await Promise.all(sessions.map((session, index) => session.send(names[index]!)));
  const settled = async () =>
    (await collect(world.sessions.list())).filter(({ state, lastReply }) => lastReply ?? state === 'waiting');
  await eventually(async () => (await settled()).length === names.length);
  return sessions;
}

describe('a rehearsal', () => {
  test('classes each turn, worst first, and runs no tool and writes to no session', async () => {
    let runs = 0;
    const input = z.object({ order: z.int(), note: z.string().optional() });
    const tools = [
      toolOf('look', () => (runs += 1), { input }),
      toolOf('pay', () => (runs += 1), { input, approval: true }),
    ];
    const look = call('look', { order: 1 });
    const fail =
      (kind: any, options = {}) =>
      () => {
        throw new InferenceError(kind, 'No.', options);
      };
    const cases: Record<string, [was: any, now: any, kind: string]> = {
      same: [look, call('look', '{ "note": null, "order": 1 }'), 'same_calls'],
      words: ['Hello.', 'Hi.', 'answer'],
      other: [look, call('look', { order: 2 }), 'other_arguments'],
      twice: [look, { calls: [...look.calls, ...look.calls] }, 'other_tools'],
      lazy: [look, 'Done.', 'answer_for_calls'],
      eager: ['Hello.', look, 'calls_for_answer'],
      typo: [look, call('look', { order: 'one' }), 'invalid'],
      invented: [look, call('steal'), 'invalid'],
      refused: [look, fail('permanent'), 'rejected'],
      filtered: ['Hello.', { stop: 'content_filter' }, 'rejected'],
      outage: [look, fail('retryable', { retryAfterMs: 1 }), 'failed'],
      broke: [look, fail('permanent', { quotaSpent: true }), 'failed'],
      pays: [call('pay', { order: 1 }), call('pay', { order: 9 }), 'other_arguments'],
    };
    const script = (request: any) => {
      const turn = cases[lastText(request)]?.[request.model.name === MODEL.name ? 0 : 1] ?? 'Finished.';
      return typeof turn === 'function' ? turn() : turn;
    };
    await world.deploy(loopOf({ script, tools }));
    const sessions = await converse(Object.keys(cases));
    const lengths = () =>
      Promise.all(sessions.map(async (session) => (await world.handle(session).describe()).historyLength));
    const [before, runsBefore] = [await lengths(), runs];

    const report = await world.sessions.rehearse({ loops: [loopOf({ script, tools, model: MODEL_B })], sample: 100 });
    const firsts = report.turns.filter(({ prompt }) => prompt.startsWith('[user]'));
    expect(Object.fromEntries(firsts.map(({ session, candidate }) => [session.split('-')[0], candidate.kind]))).toEqual(
      Object.fromEntries(Object.entries(cases).map(([name, [, , kind]]) => [name, kind])),
    );
    const [{ offset }] = await entriesOf(sessions.at(-1)!, 'turn');
    expect(report.turns.slice(0, 2)).toMatchObject([
      { session: sessions.at(-1)!.id, offset, candidate: { touchesApproval: true }, control: { kind: 'same_calls' } },
      { candidate: { kind: 'rejected', touchesApproval: false } },
    ]);
    expect(report).toMatchObject({
      candidate: { compared: 20, changed: 9, share: 0.45 },
      control: { compared: 22, share: 0 },
      notes: [],
    });
    expect(report.stopped).toBeUndefined();
    expect([await lengths(), runs]).toEqual([before, runsBefore]);
  });

  test('sends the requests that were recorded, through compactions and modes, and reads little', async () => {
    const requests: string[] = [];
    const script = (request: any) => {
      if (request.purpose === 'summary') return 'A summary.';
      requests.push(canonicalJson({ ...request, cacheKey: undefined, model: request.model.name }));
      return lastText(request) ? call('read') : 'Read.';
    };
    const options = {
      ...{ script, system: 'Old.', briefing: () => 'It is Monday.', limits: { resultBytes: 2_000 } },
      tools: [toolOf('read', () => variedText(12_000, 1))],
      modes: { terse: { instructions: 'Be terse.', model: MODEL_B } },
    };
    await world.deploy(loopOf(options), { housekeeping: { rolloverEvents: 60 } });
    const [session] = await converse(['first']);
    for (let count = 1; count < 36; count += 1) {
      if (count % 6 === 0) await session!.compact();
      if (count === 32) await session!.setMode('terse');
      await session!.ask(`Message ${count}`);
    }
    const recorded = requests.splice(0);

    const read = new Set<string>();
    const { connection } = world.client;
    const workflowService = new Proxy(connection.workflowService, {
      get: (service: any, name) => (request: any) => {
        if (name === 'getWorkflowExecutionHistory') read.add(request.execution.workflowId);
        return service[name](request);
      },
    });
    const counting = new Client({ connection: Object.assign(Object.create(connection), { workflowService }) });
    const sessions = new SessionClient(counting, { taskQueue: world.taskQueue, timeoutMs: 30_000 });
    const loops = [loopOf({ ...options, system: 'New.' })];
    const report = await world.sessions.rehearse({ loops });

    expect(report).toMatchObject({ candidate: { compared: 20, changed: 0 }, control: { compared: 20, changed: 0 } });
    const expected = recorded.slice(-20).flatMap((request) => [request, request.replace('"Old.', '"New.')]);
    expect(requests.sort()).toEqual(expected.sort());
    expect(requests.filter((request) => request.includes('Be terse.'))).toHaveLength(16);
    // A control would also read the first segment, which holds the old texts.
    await sessions.rehearse({ loops, control: false });
    const segments = await world.workflows('loopSegment');
    expect(read.size).toBeGreaterThan(0);
    expect(read.size).toBeLessThan(segments.length);
  });

  test('moves signed turns to every other provider, and takes a retained loop as the control', async () => {
    const provider = await world.provider(({ messages }) =>
      messages.at(-1)!.role === 'tool' ? { text: 'Seen.', signed: true } : { calls: [{ name: 'look' }], signed: true },
    );
    const tools = [toolOf('look', () => 'seen')];
    const old = loopOf({ client: provider.client('anthropic'), tools });
    await world.deploy(old);
    await converse(['one']);
    const signatures = provider.requests[1]!.messages.flatMap((message) => message.signatures);

    for (const protocol of PROTOCOLS) {
      const from = provider.requests.length;
      const loops = [loopOf({ client: provider.client(protocol), tools, model: { provider: protocol, name: 'new' } })];
      const report = await world.sessions.rehearse({ loops, retained: [old] });
      const kinds = { same_calls: 1, answer: 1 };
      expect(report).toMatchObject({
        candidate: { kinds },
        control: { kinds },
        recorded: { totalTokens: 30 },
        spent: { totalTokens: 60 },
      });
      const sent = (model: string) =>
        JSON.stringify(
          provider.requests
            .slice(from)
            .filter((request) => request.model === model)
            .map(({ body }) => body),
        );
      expect(sent('new')).not.toContain(signatures[0]);
      expect(sent(MODEL.name)).toContain(signatures[0]);

      const alone = await world.sessions.rehearse({ loops, sample: 1 });
      expect(alone.control).toBeUndefined();
      expect(alone.notes).toMatchObject([
        { text: expect.stringMatching(/No control: .*no client for the provider "test"/) },
      ]);
    }
  });

  test('samples by seed and label, keeps under its caps, and keeps what it has when stopped', async () => {
    let asked = 0;
    const usage = { inputTokens: 900, outputTokens: 100, totalTokens: 1_000 };
    const script = () => ((asked += 1), { text: 'Hello.', usage });
    const price = { input: 100, output: 100 };
    await world.deploy(loopOf({ script, model: { ...MODEL, price } }));
    const names = Array.from({ length: 12 }, (_, index) => `s${index}`);
    await converse(names, (name) => ({ labels: [name.length === 2 ? 'short' : 'long'], context: { name } }));
    const loops = [loopOf({ script, model: { ...MODEL_B, price } })];
    const rehearse = (options: any) => world.sessions.rehearse({ loops, control: false, ...options });
    const picked = async (options: any) => (await rehearse(options)).turns.map(({ session }) => session.split('-')[0]);

    const [one, again, other] = [
      await picked({ sample: 4 }),
      await picked({ sample: 4 }),
      await picked({ sample: 8, seed: 2 }),
    ];
    expect([one.length, other.length, again]).toEqual([4, 8, one]);
    expect(await picked({ labels: ['long'] })).toEqual(['s10', 's11']);

    asked = 0;
    const events: unknown[] = [];
    const capped = await rehearse({ onEstimate: (estimate: any) => events.push(asked, estimate) });
    expect(events).toMatchObject([0, { turns: 12, requests: 12, usage: { cost: 1.2 }, maxCost: 1 }]);
    expect(capped).toMatchObject({
      stopped: 'cap',
      spent: { cost: 1 },
      recorded: { cost: 1 },
      candidate: { compared: 10 },
    });
    expect(asked).toBe(10);
    const unpriced = await rehearse({ loops: [loopOf({ script, model: MODEL_B })], maxTokens: 2_500 });
    expect([unpriced.stopped, unpriced.spent]).toEqual([
      'cap',
      { inputTokens: 1_800, outputTokens: 200, totalTokens: 2_000 },
    ]);

    asked = 0;
    const stop = new AbortController();
    const stalling = loopOf({
      model: MODEL_B,
      script: (_request: any, { signal }: any) => (asked < 3 ? script() : aborted(signal)),
    });
    const onProgress = (done: number) => done === 3 && stop.abort();
    expect(await rehearse({ loops: [stalling], signal: stop.signal, onProgress })).toMatchObject({
      stopped: 'signal',
      candidate: { compared: 3 },
      estimate: { maxTokens: 500_000 },
    });

    const picky = loopOf({ script, model: MODEL_B, context: z.object({ name: z.literal('s0') }) });
    const partial = await rehearse({ loops: [picky] });
    expect([partial.turns.length, partial.notes.length]).toEqual([1, 11]);
    await expect(rehearse({ sample: 1_001 })).rejects.toMatchObject({ code: 'invalid_input' });
    await expect(rehearse({ loop: 'typo' })).rejects.toMatchObject({ code: 'unknown_loop' });
  });
});

test('a rehearsal counts the sessions that it leaves out, and takes neither a bad key nor a refusal for a saving', async () => {
  const usage = { inputTokens: 10, outputTokens: 1, totalTokens: 11 };
  await world.deploy(loopOf({ script: () => ({ text: 'Hello.', usage }) }));
  await converse(['fine', 'refused', 'locked', 'unfit'], (name) => ({ context: name }));
  const errors: any = { refused: 'The provider answered 400: No.', locked: 'The provider answered 401: Bad key.' };
  const script = (request: any) => {
    if (errors[lastText(request)]) throw new InferenceError('permanent', errors[lastText(request)]);
    return { text: 'Hi.', usage };
  };
  const context = z.string().refine((name) => name !== 'unfit');
  const report = await world.sessions.rehearse({ loops: [loopOf({ script, context, model: MODEL_B })] });
  expect(report).toMatchObject({
    estimate: { turns: 3, leftOut: 1 },
    candidate: { kinds: { answer: 1, rejected: 1, failed: 1 }, usage },
    control: { changed: 0 },
    recorded: usage,
  });
});
