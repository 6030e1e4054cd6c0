import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { LogCache } from '../../src/store/log-cache.js';
import { itemsOf } from '../../src/client/read/transcript.js';
import { LongloopError, messageToJson, toolCall, toolResult, turnReplayToJson } from '../../src/index.js';
import { contextOf } from '../../src/context/context.js';
import { checkedConversation } from '../../src/session/log/imports.js';
import { readEntries } from '../../src/store/log-reader.js';
import { sealRecords } from '../../src/store/log-writer.js';
import { Segments } from '../../src/store/segments.js';
import { variedText } from '../support/history.js';
import { collect, entriesOf, eventually, loopOf, toolOf, useWorld } from '../support/world.js';

const world = useWorld();

/** Throws unless each call has one result, and each result its call. */
const checkPairing = (messages: any[]) =>
  checkedConversation(messages.map((message, index) => ({ where: `${index}`, json: messageToJson(message) })));

describe('a log in memory', () => {
  /** An imported past, then three exchanges with two calls each. Each message's text is its record's offset. */
  function wholeLog() {
    const records: any[] = [];
    const add = (entry: (mark: string) => object) => {
      const offset = records.length;
      records.push({ v: 1, offset, digest: `d${offset}`, time: 1, ...entry(`<${offset}>`) });
      return { offset, digest: `d${offset}` };
    };
    const calls = [toolCall('a', 'pay', '{}'), toolCall('b', 'pay', '{}')];
    const turn = (made: typeof calls) => (text: string) => {
      const replay = turnReplayToJson({ text, calls: made });
      return { type: 'turn', text, calls: made, replay, stop: 'answer' };
    };
    const imported = (message: (mark: string) => any) =>
      add((mark) => ({ type: 'imported', body: { value: messageToJson(message(mark)) } }));
    imported((text) => ({ role: 'assistant', turn: { text, calls } }));
    for (const { id } of calls) imported((mark) => toolResult(id, mark));
    for (const id of ['m1', 'm2', 'm3']) {
      const message = add((text) => ({ type: 'message', id, body: { value: { role: 'user', text } } }));
      add(() => ({ type: 'taken', id, message }));
      add(turn(calls));
      for (const call of [1, 0]) {
        const body = (mark: string) => ({ value: { message: messageToJson(toolResult(calls[call]!.id, mark)) } });
        add((mark) => ({ type: 'result', call, tool: 'pay', status: 'ok', body: body(mark) }));
      }
      add(turn([]));
    }
    return records;
  }

  async function sealedLog(records: any[], perSegment: number, lost: number[], edit = (json: string) => json) {
    const held: Buffer[] = [];
    const segments: any = {
      write: async (bytes: Buffer) => `${held.push(Buffer.from(edit(`${bytes}`))) - 1}`,
      async read(hash: string) {
        if (lost.includes(Number(hash))) throw Object.assign(new LongloopError('log_lost', 'Gone'), { segment: hash });
        return held[Number(hash)];
      },
      readAll: () => held.map((bytes, n) => ({ hash: `${n}`, bytes })).filter((_, n) => !lost.includes(n)),
    };
    let sealed: any = [];
    for (let from = 0; from < records.length; from += perSegment) {
      sealed = await sealRecords(segments, sealed, records.slice(from, from + perSegment) as any);
    }
    return {
      nonce: 'n',
      segments,
      readTail: async () => ({ nonce: 'n', length: records.length, sealed, records: [] }),
    };
  }

  test('reads as a valid conversation with all that remains, whichever segments are lost', async () => {
    const records = wholeLog();
    const property = fc.asyncProperty(fc.integer({ min: 1, max: 4 }), fc.array(fc.nat(20)), async (size, lost) => {
      const log = await sealedLog(records, size, lost);
      const isLost = (offset: number) => lost.includes(Math.floor(offset / size));
      const entries = await collect(readEntries(log, 0));
      expect(entries.map(({ offset, lost }) => [offset, !!lost])).toEqual(
        records.map(({ offset }) => [offset, isLost(offset)]),
      );

      const transcript = (await collect(itemsOf(readEntries(log, 0)))).map(({ message }) => message);
      checkPairing(transcript);
      const text = JSON.stringify(transcript);
      expect(text.includes('is lost')).toBe(records.some(({ offset }) => isLost(offset)));
      for (const { offset, type } of records) {
        const remains = type !== 'taken' && !isLost(offset) && !(type === 'message' && isLost(offset + 1));
        expect([offset, text.includes(`<${offset}>`)]).toEqual([offset, remains]);
      }

      const cache = new LogCache(1_000_000);
      // The second read finds the cache warm.
      for (let reads = 0; reads < 2; reads += 1) {
        const context = await cache.context(log, { from: 0, last: records.at(-1) }, 1_000);
        expect(contextOf(context.entries).map(({ message }) => message)).toEqual(transcript);
        const isReported = (offset: number) => context.lost.some(({ from, to }) => from <= offset && offset < to);
        expect(records.map(({ offset }) => isReported(offset))).toEqual(records.map(({ offset }) => isLost(offset)));
      }
      if (isLost(5)) await expect(cache.entry(log, records[5])).rejects.toMatchObject({ code: 'log_lost' });
    });
    await fc.assert(property, { seed: 11, numRuns: 100 });
  });

  test('may have fields that this release does not know, but not such a version', async () => {
    const read = async (from: string, to: string) =>
      collect(readEntries(await sealedLog(wholeLog(), 4, [], (json) => json.replaceAll(from, to)), 0));
    expect(await read('"v":1,', '"v":1,"new":true,')).toHaveLength(wholeLog().length);
    await expect(read('"v":1,"earlier"', '"v":2,"earlier"')).rejects.toMatchObject({ code: 'upgrade_needed' });
    await expect(read('"v":1,"offset"', '"v":2,"offset"')).rejects.toMatchObject({ code: 'upgrade_needed' });
  });
});

describe('a segment', () => {
  const statusOf = async (id: string) => (await world.client.workflow.getHandle(id).describe()).status.name;
  const segmentIds = (count: number) =>
    eventually(async () => {
      const ids = (await world.workflows('loopSegment')).map(({ workflowId }) => workflowId);
      return ids.length >= count && ids;
    }) as Promise<string[]>;

  test('that was terminated or cancelled is reopened by a read or a check, while its session is open', async () => {
    await world.deploy(loopOf());
    const session = world.session();
    await session.ask(variedText(600_000));
    const ids = await segmentIds(2);
    const stopBoth = async () => {
      await world.client.workflow.getHandle(ids[0]!).terminate();
      await world.client.workflow.getHandle(ids[1]!).cancel();
      await eventually(async () => (await statusOf(ids[1]!)) === 'CANCELLED');
    };
    const statuses = () => Promise.all(ids.map(statusOf));

    await stopBoth();
    expect(await session.transcript()).toHaveLength(2);
    expect(await statuses()).toEqual(['RUNNING', 'RUNNING']);

    const { nonce } = ((await world.handle(session).describe()).memo as any).longloop;
    const segments = new Segments(world.client, world.taskQueue, { session: session.id, nonce, checkMs: 1 });
    await stopBoth();
    expect(await segments.reopenClosed()).toBe(2);
    expect([await segments.reopenClosed(), await statuses()]).toEqual([0, ['RUNNING', 'RUNNING']]);

    await session.close();
    await stopBoth();
    expect(await session.transcript()).toHaveLength(2);
    expect([await segments.reopenClosed(), await statuses()]).toEqual([0, ['TERMINATED', 'CANCELLED']]);
  });

  test('that was terminated is reopened by its idle session, which nobody reads', async () => {
    await world.deploy(loopOf(), { housekeeping: { segmentCheckMs: 500 } });
    await world.session().ask(variedText(200_000));
    const [id] = await segmentIds(1);
    const { runId } = await world.client.workflow.getHandle(id!).describe();
    await world.client.workflow.getHandle(id!).terminate();

    await eventually(async () => (await statusOf(id!)) === 'RUNNING');
    expect((await world.client.workflow.getHandle(id!).describe()).runId).not.toBe(runId);
  });

  test('that is gone leaves a session that answers, compacts and forks, and says what it lost', async () => {
    const provider = await world.provider(({ index }) =>
      index === 0 ? { calls: [{ name: 'large' }, { name: 'medium' }] } : { text: 'Ok' },
    );
    const tools = [toolOf('large', () => variedText(200_000)), toolOf('medium', () => variedText(40_000))];
    const loop = loopOf({ client: provider.client('anthropic'), tools });
    await world.deploy(loop, { housekeeping: { rolloverEvents: 1 } });
    const session = world.session();
    await session.ask('First');
    await session.ask('Second');
    const ids = await segmentIds(2);
    for (const workflowId of ids) {
      await world.client.workflowService.deleteWorkflowExecution({
        namespace: 'default',
        workflowExecution: { workflowId },
      });
    }
    for (const id of ids)
      await eventually(() =>
        statusOf(id).then(
          () => false,
          () => true,
        ),
      );

    await world.deploy(loop);
    expect((await session.ask('Third')).text).toBe('Ok');
    expect(JSON.stringify(provider.requests.at(-1))).toContain('is lost');
    const logged = (await entriesOf(session, 'log_lost')).filter(({ lost }) => !lost);
    expect(ids).toEqual(expect.arrayContaining(logged.map(({ segment }) => segment)));
    expect(logged.length).toBeGreaterThan(0);

    const transcript = await session.transcript();
    const fork = await session.fork(`${session.id}-fork`);
    expect(await fork.transcript()).toEqual(transcript);
    await session.compact();
    for (const each of [session, fork]) expect((await each.ask('Fourth')).text).toBe('Ok');
    await session.close();
    const watched = (await collect(session.watch())).flatMap((event) => (event.type === 'entry' ? [event.entry] : []));
    expect(watched).toEqual(await entriesOf(session));
    expect(provider.requests.filter(({ rejected }) => rejected)).toEqual([]);
  });
});
