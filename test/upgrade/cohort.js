import assert from 'node:assert/strict';
import pMap from 'p-map';

const AT_ONCE = { concurrency: 4 };
/** More updates than the workers of this test let one run take. */
const UPDATES_TO_ROLL_OVER = 11;

/** The same states, each in a session that has rolled over since it came to be in it, unless its run `isCarried` already. */
export function rolledOver(states) {
  const open = Object.entries(states).filter(([, { isOver, isCarried }]) => !isOver && !isCarried);
  return Object.fromEntries(open.map(([name, state]) => [`${name}-carried`, { ...state, rollsOver: true }]));
}

/** What a status says of a session that does not move. It leaves out times, which may differ on replay. */
function standing({ state, mode, model, pending, waits = [], usage, queued, labels = [], drift }) {
  return {
    ...{ state, mode, model, usage, queued, labels, drift: drift?.fingerprint },
    pending: pending.map((one) => [one.id, one.kind, one.tool, one.arguments, one.question, one.reason, one.delegate]),
    waits: waits.map(({ id, kind, tool, event, type, background }) => [id, kind, tool, event, type, background]),
  };
}

/** The time of an entry may differ on replay, and a newer reader may add fields. */
function assertBeginsWith(log, earlier) {
  const fieldsOf = (entry, index) => Object.keys(earlier[index]).map((key) => key !== 'time' && entry[key]);
  assert.deepEqual(log.slice(0, earlier.length).map(fieldsOf), earlier.map(fieldsOf));
}

/** One session in each of some states. One version leaves them there, and the new client continues them. */
export class Cohort {
  #deployment;
  #members;

  constructor(deployment, states) {
    this.#deployment = deployment;
    this.#members = Object.entries(states).map(([name, state]) => ({
      name,
      state,
      id: `${deployment.taskQueue}-${name}`,
    }));
  }

  get ids() {
    return this.#members.map(({ id }) => id);
  }

  async pin(client) {
    await pMap(this.#members, (member) => member.state.pin?.(this.#session(client, member)), AT_ONCE);
  }

  /** Brings each session to its state through this client, and notes what it holds. */
  async leave(client) {
    const leave = async (member) => {
      const session = this.#session(client, member);
      member.noted = await member.state.leave(session, this.#deployment);
      if (member.state.rollsOver) await this.#rollOver(session);
      member.log = await session.log();
      member.status = await session.status();
      member.exported = await session.export();
    };
    await pMap(this.#members, leave, AT_ONCE);
  }

  /** Does what is to happen while no worker runs. */
  async meanwhile() {
    for (const member of this.#members) await member.state.meanwhile?.(member, this.#deployment);
  }

  /** Continues each session, as a subtest of `t`. */
  async finish(t) {
    await Promise.all(this.#members.map((member) => t.test(member.name, () => this.#finish(member))));
  }

  /** A run that has done no work yet takes all these updates and stays, but such a run began with the state carried. */
  async #rollOver(session) {
    for (let sent = 0; sent < UPDATES_TO_ROLL_OVER; sent += 1) {
      await session.interrupt({ id: 'none' });
    }
    const { runId, raw } = await this.#deployment.workflow(session.id, 'describe');
    assert.notEqual(runId, raw.workflowExecutionInfo.firstRunId, `${session.id} should have rolled over`);
  }

  async #finish(member) {
    const { id, state, noted, log, status, exported } = member;
    const session = this.#session('new', member);
    assertBeginsWith(await session.log(), log);
    if (!state.moves) {
      assert.deepEqual(standing(await session.status()), standing(status));
      assert.deepEqual(await session.export(), exported);
    }

    await state.finish(session, this.#deployment, noted);
    if (!state.isOver) {
      assert.equal((await session.ask(`charge ${id}-after`)).text, 'charged');
      assert.equal(this.#deployment.effects(`${id}-after`).length, 1);
      await session.close();
    }
    if (!state.rewrites) assertBeginsWith(await session.log(), log);
    if (!state.adopts) assert.deepEqual((await session.status()).fingerprints, status.fingerprints);
  }

  #session(client, { id, state: { loop, labels } }) {
    return this.#deployment.session(client, id, { loop, labels });
  }
}
