import { afterAll, expect, jest, test } from '@jest/globals';
import fc from 'fast-check';
import { Simulation } from '../rules/simulation.js';

const WEIGHTS = {
  finish: 200,
  answer: 20,
  send: 16,
  notify: 6,
  flood: 3,
  repeat: 6,
  work: 8,
  lose: 4,
  cancelWait: 2,
  late: 10,
  night: 2,
  interrupt: 3,
  resume: 3,
  compact: 2,
  deploy: 3,
  adopt: 10,
  outage: 6,
  erase: 5,
};
type Event = keyof Simulation['events'];
const event = fc.oneof(
  ...Object.entries(WEIGHTS).map(([name, weight]) => ({ arbitrary: fc.constant(name as Event), weight })),
);

let world: Simulation | undefined;
const clock = jest.spyOn(Date, 'now').mockImplementation(() => world?.now ?? 0);
afterAll(() => clock.mockRestore());

async function bringToRest(simulation: Simulation) {
  simulation.calm = true;
  await simulation.settle();
  const isAtRest = () => {
    const { ended, activities, localActivities, unfinishedHandlers } = simulation.sandbox;
    const open = simulation.state.calls.length + activities.size + localActivities.length + unfinishedHandlers;
    return ended || (simulation.status.state === 'idle' && open === 0);
  };
  for (let left = 150; !isAtRest(); left -= 1) {
    if (left === 0) throw new Error(`The session does not come to rest: ${JSON.stringify(simulation.status)}`);
    const others: Event[] = simulation.sandbox.activities.size > 0 ? [] : ['adopt', 'answer', 'cancelWait', 'night'];
    for (const name of [...others, 'finish', 'finish', 'finish'] as const) await simulation.happen(name);
  }
}

function expectEachEndsOnce({ records, accepted }: Simulation) {
  const calls = new Set<number>();
  const waits = new Set<string>();
  const expected = new Map([...accepted].map((id) => [id, 1]));
  const replies = new Map<string, number>();
  let last: readonly string[] = [];
  for (const record of records) {
    const { type, call, id } = record;
    if (['turn', 'taken', 'told', 'reply'].includes(type)) expect([...calls].filter((open) => open >= 0)).toEqual([]);
    if (type === 'turn') record.calls.forEach((_: unknown, index: number) => calls.add(index));
    if (type === 'waiting') expect(waits.size).toBeLessThan(waits.add(id).size);
    if (type === 'waiting' && record.wait.background) calls.add(-record.offset);
    if (record.lateWork) calls.add(call);
    if (type === 'wait_ended' && !record.late) expect(waits.delete(id)).toBe(true);
    if (type === 'result' || (type === 'late_result' && call)) expect(calls.delete(call)).toBe(true);
    if (type === 'late_result' && record.wait) expected.set(record.wait, 1);
    if (type === 'reply') last = record.ids;
    // Resuming withdraws the failed reply.
    const change = { reply: 1, resumed: -1 }[type as string];
    if (change) for (const one of last) replies.set(one, (replies.get(one) ?? 0) + change);
  }
  expect([...calls, ...waits]).toEqual([]);
  expect(replies).toEqual(expected);
}

function kindsOf({ type, call, late, lateWork, cause, edited, on, verdict, error, body }: any): string[] {
  const text = JSON.stringify(body ?? '');
  return [
    cause ?? type,
    late && `late ${type}`,
    edited !== undefined && 'edited',
    verdict && `${on} ${verdict}`,
    type === 'stopping' && error?.message.includes('patience') && 'out of patience',
    type === 'late_result' && !call && text.includes('of work') && 'late_result of work',
    lateWork && 'checked late work',
    text.includes('it was terminated') && 'lost delegate',
  ].filter(Boolean);
}

test('each call, wait and message ends once, no tool starts unapproved, twice or under drift, and the reader agrees', async () => {
  const seen = new Set<string>();
  const property = fc.asyncProperty(
    fc.array(event, { minLength: 30, maxLength: 300, size: 'max' }),
    fc.infiniteStream(fc.noBias(fc.nat())),
    fc.boolean(),
    async (events, numbers, closes) => {
      world = undefined;
      world = new Simulation((below) => numbers.next().value % below);
      await world.settle();
      for (const name of [...events, ...(closes ? ['close' as const] : [])]) await world.happen(name);
      await bringToRest(world);

      expectEachEndsOnce(world);
      expect(world.delivered).toEqual(world.delivered.toSorted((a, b) => a - b));
      for (const kind of [...world.seen, ...world.records.flatMap(kindsOf)]) seen.add(kind);
    },
  );
  await fc.assert(property, { seed: 20_261_225, numRuns: 200, endOnFailure: true });

  const rare = [
    ...['held', 'settled', 'attempt_lost', 'late result', 'late_result', 'told', 'edited', 'approval_withdrawn'],
    ...['blocked', 'unblocked', 'adopted', 'compaction', 'hidden', 'resumed', 'approval_waived', 'delegate_dismissed'],
    ...['time', 'event', 'answer', 'finished', 'timeout', 'cancelled', 'unknown'],
    ...['message refuse', 'call refuse', 'call ask', 'result replace', 'answer retry', 'unchecked_result'],
    ...[
      'paused',
      'out of patience',
      'erased',
      'misfitOf',
      'seal',
      'sealReceipts',
      'findReceipts',
      'detached',
      'attend',
    ],
    ...['wakes', 'checkChild', 'lost delegate', 'late_result of work', 'late wait_ended', 'checked late work'],
  ];
  expect(rare.filter((kind) => !seen.has(kind))).toEqual([]);
});
