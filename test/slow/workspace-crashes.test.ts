import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { concurrentTest, entriesOf, eventually, pendingOf, useWorld, type World } from '../support/world.js';
import { ask, bash, call, scratch, send, textAt, withStore } from '../workspace/agent.js';

useWorld();

/** Starts two worker processes that share only the store. The ledger says which of them did what. */
async function twoWorkers(world: World) {
  const { path: store, options } = withStore(world);
  const { directory } = options.workspaces;
  const ledger = join(scratch(), 'ledger');
  writeFileSync(ledger, '');
  const settings = JSON.stringify({ address: world.address, taskQueue: world.taskQueue, store, directory, ledger });
  const workers = [0, 1].map(() =>
    fork('test/workspace/worker-process.js', [settings], { execArgv: [], env: process.env }),
  );
  world.defer(() => workers.forEach((worker) => worker.kill('SIGKILL')));
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  const didBy = (what: string) =>
    Array.from(readFileSync(ledger, 'utf8').matchAll(new RegExp(`^(\\d+) ${what}$`, 'gm')), ([, pid]) =>
      workers.find((one) => one.pid === Number(pid))!,
    );
  const hasFile = (name: string) =>
    readdirSync(directory, { recursive: true }).some((path) => String(path).endsWith(name));
  return { didBy, hasFile };
}

for (const signal of ['SIGKILL', 'SIGSTOP'] as const) {
  concurrentTest(`after ${signal} in the middle of a command, its changes are made once`, async (world) => {
    const { didBy, hasFile } = await twoWorkers(world);
    const session = world.session();
    await ask(session, bash('echo one >> log'));
    const { id } = await send(session, bash('echo two >> log; touch begun; sleep 3; rm begun; echo three >> log'));
    await eventually(() => hasFile('begun'));
    const lost = didBy('bash').at(-1)!;
    lost.kill(signal);
    await eventually(() => didBy('bash').at(-1) !== lost);
    lost.kill('SIGCONT');
    await session.reply(id);

    expect(await ask(session, bash('echo four >> log; cat log'))).toBe('one\ntwo\nthree\nfour');
    const results = await entriesOf(session, 'result');
    expect(results.map(({ status }) => status)).toEqual(['ok', 'ok', 'ok']);
    expect(await Promise.all(results.map(({ offset }) => textAt(session, 'log', offset + 1)))).toEqual([
      'one\n',
      'one\ntwo\nthree\n',
      'one\ntwo\nthree\nfour\n',
    ]);
    expect(await world.taskFailures(session)).toEqual([]);
  });
}

concurrentTest("after a kill, an approval for a factory's tool runs nothing until it is given again", async (world) => {
  const { didBy } = await twoWorkers(world);
  const session = world.session();
  await ask(session, call('fix'));
  const { id } = await send(session, call('push'));
  const [first] = await pendingOf(session);
  const [lost] = didBy('fix');
  lost.kill('SIGKILL');
  await once(lost, 'exit');
  await session.decide({ id: first.id, approved: true });

  const second = await eventually(async () =>
    (await session.status()).pending.find((request) => request.id !== first.id),
  );
  expect([second.reason, didBy('push')]).toEqual([expect.stringContaining('has changed since'), []]);
  await session.decide({ id: second.id, approved: true });
  expect((await session.reply(id)).text).toMatch('started afresh');
  expect(didBy('push')).toHaveLength(1);
});
