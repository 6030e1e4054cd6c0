import { afterAll, expect, jest, test } from '@jest/globals';
import { InferenceError } from '../../src/messages/inference.js';
import { DEFAULT_HOUSEKEEPING } from '../../src/session/frozen/thresholds.js';
import { firstRoute, nextRoute } from '../../src/session/protocol/route.js';
import { loop, offerOf } from '../definition/fixtures.js';
import { Sandbox, workflowApi, type Activity } from './sandbox.js';

const HOUR = 3_600_000;
let [now, actions, nonce] = [0, 0, 0];

// What Temporal bills a workflow for, apart from activities and runs, which `outage` counts.
jest.unstable_mockModule('@temporalio/workflow', () => ({
  ...workflowApi,
  sleep: (ms: number) => (actions++, workflowApi.sleep(ms)),
  upsertMemo: (memo: unknown) => (actions++, workflowApi.upsertMemo(memo)),
  scheduleLocalActivity: (...args: [string, unknown[]]) => (actions++, workflowApi.scheduleLocalActivity(...args)),
  uuid4: () => `uuid-${nonce}`,
}));
const { loopSession } = await import('../../workflows/loop-session.js');
const clock = jest.spyOn(Date, 'now').mockImplementation(() => now);
afterAll(() => clock.mockRestore());

const offer = await offerOf(
  loop({ limits: { patience: '6 hours' }, fallbacks: [{ model: { provider: 'other', name: 'two' } }] }),
);
const settings = {
  limits: offer.resolve(null).limits,
  tools: [],
  housekeeping: DEFAULT_HOUSEKEEPING,
  digest: 'settings',
};
const TURN = { type: 'turn', mode: null, text: 'Back.', calls: [], replay: {}, stop: 'answer', signatures: [] };

function answerTo({ name, input }: Activity, endsAt: number) {
  if (name === 'restore')
    return {
      kind: 'restored',
      settings,
      pinned: input.pinned === '' ? { pin: offer.pin, mode: null } : undefined,
    };
  expect(name).toBe('infer');
  if (now >= endsAt) return { kind: 'turn', turn: TURN };
  // Each attempt is an action, and so is the heartbeat with which it hands its route to the next.
  actions += 2 * (input.attempts - 1);
  return { kind: 'failed', error: { code: 'provider_unavailable', message: 'Down.' } };
}

/** Runs the real workflow through an outage that begins with its message, on a clock that jumps to each timer. */
async function outage(endsAt: number) {
  [now, actions] = [0, 0];
  const id = `session-${++nonce}`;
  let reply: any;
  const world = {
    get now() {
      return now;
    },
    onActivity: () => void actions++,
    onRecord: (record: any) => void (record.type === 'reply' && (reply = record)),
    onChild: () => void actions++,
  };
  const startRun = (args: unknown[], more = {}) => {
    actions++;
    const run = new Sandbox({ workflowId: id, runId: id, firstExecutionRunId: id, unsafe: {}, ...more }, world);
    run.start(loopSession, args);
    return run;
  };
  let run = startRun([{ loop: 'support', message: 'Go' }]);
  for (await run.settle(); !reply; await run.settle()) {
    const [activity] = run.activities;
    const [timer] = [...run.timers].sort((a, b) => a.at - b.at);
    if (run.continued) run = startRun(run.continued, { memo: run.info.memo, continuedFromExecutionRunId: id });
    else if (activity) activity.resolve(answerTo(activity, endsAt));
    else {
      run.timers.delete(timer!);
      now = timer!.at;
      timer!.fire();
    }
  }
  return { ...reply, actions, time: now };
}

test('six hours of patience outlast an outage of three, in under 200 actions, and sessions come back spread out', async () => {
  const replies = [];
  for (let session = 0; session < 50; session++) replies.push(await outage(3 * HOUR));
  const delays = replies.map(({ time }) => time - 3 * HOUR);

  expect(new Set(replies.map(({ outcome }) => outcome))).toEqual(new Set(['answered']));
  expect(Math.max(...replies.map(({ actions }) => actions))).toBeLessThan(200);
  expect(Math.max(...delays)).toBeLessThanOrEqual(15 * 60_000);
  expect(new Set(delays.map((ms) => Math.floor(ms / 1_000))).size).toBeGreaterThan(40);
});

test('the last try is at the end of patience', async () => {
  expect(await outage(6 * HOUR)).toMatchObject({ outcome: 'answered', time: 6 * HOUR });
  expect(await outage(Infinity)).toMatchObject({
    outcome: 'failed',
    time: 6 * HOUR,
    error: { code: 'provider_unavailable' },
  });
});

test.each([
  [2, 8, [0, 0, 1, 1, 0, 0, 1, 1]],
  [3, 4, [0, 0, 1, 2]],
  [3, 3, [0, 1, 2]],
])('%d models share %d attempts, and each gets one at least', (models, attempts, expected) => {
  const routes = [firstRoute(0)];
  while (routes.length < attempts)
    routes.push(nextRoute(routes.at(-1)!, new InferenceError('retryable', ''), models, attempts - routes.length)!);
  expect(routes.map(({ index }) => index)).toEqual(expected);
});
