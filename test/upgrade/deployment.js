import { Buffer } from 'node:buffer';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ledgerIn } from './ledger.js';
import { Remote } from './remote.js';

const PATIENCE_MS = 90_000;

export async function until(what, check) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(200)) {
    const found = await check();
    if (found) return found;
  }
  throw new Error(`Gave up waiting until ${what}.`);
}

/** One task queue, with the workers that serve it and the ledger of their effects. A version is `old` or `new`. */
export class Deployment {
  #builds;
  #directory;
  #workers = [];

  constructor(builds, scratch, taskQueue) {
    this.#builds = builds;
    this.taskQueue = taskQueue;
    this.#directory = join(scratch, taskQueue);
    mkdirSync(this.#directory);
    const { effects, release } = ledgerIn(this.#directory);
    Object.assign(this, { effects, release });
  }

  /** Starts a worker in a process of its own, or in that of a worker that has been drained. */
  async serve(version, options, drained) {
    const worker = drained ?? (await Remote.start(this.#builds[version]));
    this.#workers.push(worker);
    await worker.call('serve', {
      taskQueue: this.taskQueue,
      directory: this.#directory,
      system: 'Edited.',
      ...options,
    });
    return worker;
  }

  /** A session as that version's client sees it. */
  session(version, id, { loop = 'agent', ...options } = {}) {
    return this.#builds[version].client.session({ taskQueue: this.taskQueue, timeoutMs: PATIENCE_MS }, id, {
      loop,
      ...options,
    });
  }

  list(version) {
    return this.#builds[version].client.call('sessions', { taskQueue: this.taskQueue }, 'list');
  }

  /** Calls a method of Temporal's own handle. */
  workflow(id, method, ...args) {
    return this.#builds.new.client.call('workflow', id, method, ...args);
  }

  async hasFailedTask(id) {
    const { events } = await this.workflow(id, 'fetchHistory');
    return events.some((event) => event.workflowTaskFailedEventAttributes);
  }

  /** The ids of the patches in a session's current run, which say what rules it has taken. */
  async patches(id) {
    const { events } = await this.workflow(id, 'fetchHistory');
    return events
      .flatMap((event) => event.markerRecordedEventAttributes?.details['patch-data']?.payloads ?? [])
      .map(({ data }) => JSON.parse(Buffer.from(data, 'base64')).id);
  }

  async stop() {
    await Promise.all(this.#workers.map((worker) => worker.kill()));
  }
}
