// Deploys this checkout over each release, on a real server. Build first.
//
// The releases are built in a temporary folder. To keep them between runs, name a folder in LONGLOOP_RELEASES. To run only
// some states, list their names in LONGLOOP_STATES, with commas between them.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { after, describe, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import { startDevServer } from '../../dist/src/server/dev-server.js';
import { Cohort, rolledOver } from './cohort.js';
import { Deployment, until } from './deployment.js';
import { buildRelease } from './release.js';
import { Remote } from './remote.js';
import * as sinceWaits from './states-since-waits.js';
import { AT_REST, BLOCKED, DRAINED, KILLED, status } from './states.js';

/** The states that each release can leave. `overlaps` lets its workers finish their work beside the new ones. */
const RELEASES = {
  '0.1.0': { atRest: { ...AT_REST, ...BLOCKED }, drained: DRAINED, killed: KILLED },
  '0.2.0': {
    atRest: { ...AT_REST, ...BLOCKED, ...sinceWaits.AT_REST },
    drained: { ...DRAINED, ...sinceWaits.DRAINED },
    killed: { ...KILLED, ...sinceWaits.KILLED },
    overlaps: true,
  },
};
const LAST_RELEASE = '0.2.0';

const root = fileURLToPath(new URL('../..', import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), 'longloop-upgrade-'));
process.on('exit', () => rmSync(scratch, { recursive: true }));
// By default a run that rolls over within a second of its start waits out that second.
const server = await startDevServer({ dynamicConfig: { 'history.workflowIdReuseMinimalInterval': '0s' } });

async function prepare(version) {
  const checkout = version === 'new' ? root : resolve(process.env.LONGLOOP_RELEASES ?? scratch, `release-${version}`);
  if (version !== 'new') await buildRelease(root, version, checkout);
  const build = { checkout, address: server.address, bundle: join(scratch, `${version}.js`) };
  const client = await Remote.start(build);
  writeFileSync(build.bundle, await client.call('bundle'));
  if (version === 'new') await client.call('serveTeam');
  return { ...build, client };
}
const builds = {};
const buildOf = (version) => (builds[version] ??= prepare(version));
after(async () => {
  for (const { value } of await Promise.allSettled(Object.values(builds))) await value?.client.kill();
  await server.stop();
});

function scenario(release, title, name, run) {
  test(`${release}: ${title}`, { concurrency: 12, timeout: 900_000 }, async (t) => {
    const [old, current] = await Promise.all([buildOf(release), buildOf('new')]);
    const deployment = new Deployment({ old, new: current }, scratch, `${name}-${release}`);
    t.after(() => deployment.stop());
    await run(deployment, t);
  });
}

function cohortOf(deployment, states) {
  const wanted = process.env.LONGLOOP_STATES?.split(',');
  const chosen = Object.entries(states).filter(([name]) => wanted?.includes(name) ?? true);
  return new Cohort(deployment, Object.fromEntries(chosen));
}

/** Leaves the cohort's sessions in their states under one version, and returns that version's worker. */
async function leaveUnder(version, deployment, cohort) {
  const worker = await deployment.serve(version, { system: 'Unedited.' });
  await cohort.pin(version);
  await worker.drain();
  await deployment.serve(version, {}, worker);
  await cohort.leave(version);
  return worker;
}

function upgradesFrom(release) {
  const { atRest, drained, killed, overlaps } = RELEASES[release];

  scenario(release, 'sessions at rest go on under the new workers', 'rest', async (deployment, t) => {
    const cohort = cohortOf(deployment, { ...atRest, ...rolledOver(atRest) });
    const old = await leaveUnder('old', deployment, cohort);
    await old.drain();
    await cohort.meanwhile();
    await deployment.serve('new');
    await cohort.finish(t);
    await until('every session is listed as closed', async () => {
      const listed = await deployment.list('new');
      return cohort.ids.every((id) => listed.some((session) => session.id === id && session.state === 'closed'));
    });
  });

  scenario(release, 'work that a worker finishes as it stops is kept', 'drained', async (deployment, t) => {
    const cohort = cohortOf(deployment, drained);
    const old = await deployment.serve('old');
    await cohort.leave('old');
    await old.call('shutdown');
    if (!overlaps) {
      for (const id of cohort.ids) deployment.release(id);
      await old.call('stopped');
    }
    await deployment.serve('new');
    await cohort.finish(t);
  });

  scenario(release, 'work that dies with a worker is taken up by a new one', 'killed', async (deployment, t) => {
    const cohort = cohortOf(deployment, killed);
    const old = await deployment.serve('old');
    await cohort.leave('old');
    await old.kill();
    await deployment.serve('new');
    await cohort.finish(t);
  });
}

async function newClientOnOldWorkers(deployment) {
  const old = await deployment.serve('old');
  const ids = ['old', 'new'].map((client) => `begun-by-the-${client}-client`);
  await deployment.session('old', ids[0]).ask('hello');
  const sessions = ids.map((id) => deployment.session('new', id));
  const converse = async (session) => {
    assert.equal((await session.ask(`charge ${session.id}-charge`)).text, 'charged');
    for (const tools of ['pay', 'helper pay']) {
      const { id } = await session.send(`${tools} ${session.id}-${tools}`);
      const [request] = (await status(session, 'waiting')).pending;
      assert.deepEqual([request.kind, request.tool], ['approval', 'pay']);
      await session.decide({ id: request.id, approved: true });
      assert.equal((await session.reply(id)).text, 'paid');
    }
    assert.equal((await session.status()).state, 'idle');
  };
  await Promise.all(sessions.map(converse));

  await old.drain();
  await deployment.serve('new');
  for (const session of sessions) {
    assert.equal((await session.ask('hello')).text, 'heard');
    for (const job of ['charge', 'pay', 'helper pay'])
      assert.equal(deployment.effects(`${session.id}-${job}`).length, 1);
  }
}

/** A checkout whose rules are still the release's writes what the release does, so only then may its worker go on. */
async function oldWorkerOnNewSessions(deployment, t) {
  const old = await deployment.serve('old');
  const [upgraded, begun] = ['upgraded', 'begun'].map((name) => `${deployment.taskQueue}-${name}`);
  await deployment.session('old', upgraded).ask('hello');
  const oldRules = await deployment.patches(upgraded);
  await old.drain();

  const { idle, waiting, delegating } = AT_REST;
  const { question, 'activity-ended-meanwhile': work } = sinceWaits.AT_REST;
  const cohort = cohortOf(deployment, { waiting, delegating, question, work });
  const carried = new Cohort(deployment, rolledOver({ idle }));
  const current = await deployment.serve('new');
  await Promise.all([cohort.leave('new'), carried.leave('new')]);
  for (const id of [upgraded, begun]) await deployment.session('new', id).ask('hello again');
  const hasNewRules = !isDeepStrictEqual(await deployment.patches(begun), oldRules);
  await current.drain();

  await deployment.serve('old', {}, old);
  await cohort.meanwhile();
  const signalled = [upgraded, begun, ...carried.ids];
  for (const id of signalled)
    await deployment.workflow(id, 'signal', 'send', { id: 'late', text: `charge ${id}-late` });
  for (const id of signalled) {
    const hasRun = () => deployment.effects(`${id}-late`).length > 0;
    await until(`the old worker has met ${id}`, async () => hasRun() || (await deployment.hasFailedTask(id)));
    assert.ok(!(hasNewRules && hasRun()), `The old worker should have refused ${id}`);
  }
  await old.drain();

  await deployment.serve('new', {}, current);
  for (const id of signalled) {
    const session = deployment.session('new', id);
    assert.equal((await session.reply('late')).text, 'charged');
    assert.equal((await session.ask('hello')).text, 'heard');
    assert.equal(deployment.effects(`${id}-late`).length, 1);
  }
  await cohort.finish(t);
}

describe('an upgrade', { concurrency: 2 }, () => {
  for (const release of Object.keys(RELEASES).reverse()) upgradesFrom(release);
  scenario(LAST_RELEASE, 'a new client works with its workers', 'client', newClientOnOldWorkers);
  scenario(
    LAST_RELEASE,
    'its worker refuses sessions on newer rules, and loses nothing',
    'back',
    oldWorkerOnNewSessions,
  );
});
