import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/** Stands in for the host name and process id, which Temporal would otherwise write to history. */
export const IDENTITY = 'recorder';
const PATIENCE_MS = 60_000;

/** A turn that makes these calls. Each is a tool's name, or a name and its arguments. */
export function calling(...calls) {
  return { calls: calls.map((call) => [call].flat()).map(([name, input = {}]) => ({ name, arguments: input })) };
}

/** A message that tells the model which turns to play. After the last, the model answers "Done." */
export function script(...turns) {
  return JSON.stringify(turns);
}

/** A call that hands these turns to the delegate. */
export function delegating(...turns) {
  return ['helper', { task: script(...turns) }];
}

/** A call that waits with these options of `waitFor`. Its tool is in `waitingLoop`. */
export function waiting(wait) {
  return ['await', { wait }];
}

export function times(count, make) {
  return Array.from({ length: count }, (_, index) => make(index));
}

export function tokens(inputTokens) {
  return { inputTokens, outputTokens: 0, totalTokens: inputTokens };
}

export async function until(check) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(100)) {
    const found = await check();
    if (found) return found;
  }
  throw new Error(`This never became true: ${check}`);
}

/** One scenario's task queue, its worker, and its session, all of which have the scenario's name. */
export class Stage {
  /** By an activity's name, a function that runs in its place. It gets the function that runs the real one. */
  faults = {};
  /** The tool `wait` returns once this is true. */
  released = false;
  /** The runs that `freeze` has kept. */
  frozen;
  /** The file store and its folder, once `useStore` has made one. */
  files;
  filesFolder;
  #options;
  #worker;
  #running;
  #earlier;
  #team;

  constructor(options) {
    const { build, client, name } = options;
    this.#options = options;
    this.build = build;
    this.name = name;
    this.client = client;
    this.handle = client.workflow.getHandle(name);
    this.#connect();
  }

  #connect() {
    const { build, client, name, files } = this;
    this.sessions = new build.SessionClient(client, {
      taskQueue: name,
      timeoutMs: PATIENCE_MS,
      ...(files && { files }),
    });
    this.session = this.sessions.session(name, { loop: 'agent' });
  }

  /** Makes an empty folder, which the recorder removes. */
  folder() {
    return mkdtempSync(join(this.#options.scratch, 'folder-'));
  }

  /** Gives the scenario's workers and clients a file store, which is saved with its histories. */
  async useStore() {
    this.filesFolder = this.folder();
    this.files = (await this.build.load('src/files/index.js')).directoryStore(this.filesFolder);
    this.#connect();
  }

  tool(name, run, options) {
    const { defineTool, z } = this.build;
    // A loaded machine must not lose an attempt that the scenario did not ask it to.
    return defineTool({
      name,
      description: name,
      input: z.looseObject({}),
      heartbeatTimeout: '1 min',
      run,
      ...options,
    });
  }

  /** The loop `agent`. `tools` are added to the usual ones, and `helper` holds the same options for its delegate. */
  loop({ tools = [], helper, ...options } = {}) {
    const { defineLoop, UnknownOutcomeError } = this.build;
    const hangUp = () => Promise.reject(new UnknownOutcomeError('The bank hung up.'));
    const usual = [
      this.tool('look', ({ bytes = 4 }) => 'x'.repeat(bytes)),
      this.tool('wait', () => until(() => this.released)),
      this.tool('pay', () => 'paid', { approval: true }),
      this.tool('mail', hangUp),
      this.tool('wire', hangUp, { onUnknownOutcome: 'hold' }),
    ];
    const common = { client: this.model(), model: { provider: 'test', name: 'a' } };
    const delegates = helper && [
      defineLoop({
        ...common,
        name: 'helper',
        description: 'Helps.',
        ...helper,
        tools: [...usual, ...(helper.tools ?? [])],
      }),
    ];
    return defineLoop({ ...common, name: 'agent', tools: [...usual, ...tools], delegates, ...options });
  }

  /** Replaces the worker with one that has `this.loop(options)`. */
  async deploy(options, workerOptions) {
    await this.stop();
    const { build, connection, workflowBundle, name } = this.#options;
    const execute = (context) => (input, next) => {
      const real = () => next(input);
      return this.faults[context.info.activityType]?.(real, context) ?? real();
    };
    this.#worker = await build.createLoopWorker({
      loops: [this.loop(options)],
      taskQueue: name,
      identity: IDENTITY,
      interceptors: { activity: [(context) => ({ inbound: { execute: execute(context) } })] },
      connection,
      workflowBundle,
      ...(this.files && { files: this.files, workspaces: { directory: this.folder() } }),
      ...workerOptions,
    });
    this.#running = this.#worker.run();
  }

  /**
   * Like `deploy`, for a worker of the release before. It runs in a process of its own, so the options must be JSON. With
   * `waits: true`, its loop is a `waitingLoop`.
   */
  async deployEarlier(options, workerOptions) {
    const { earlier, address, name } = this.#options;
    if (!earlier) throw new Error('This scenario needs --earlier <built checkout of the release before>.');
    await this.stop();
    const settings = JSON.stringify({ address, name, options, workerOptions });
    this.#earlier = fork(new URL('earlier-worker.js', import.meta.url), [earlier, settings]);
    await once(this.#earlier, 'message');
  }

  /** Serves the application's own activities on the task queue `<name>-team`, until the scenario ends. */
  async serveTeam(activities) {
    const { build, connection, name } = this.#options;
    const options = { connection, taskQueue: `${name}-team`, identity: IDENTITY, activities };
    const worker = await build.sdk.worker.Worker.create({ ...options, maxHeartbeatThrottleInterval: 200 });
    this.#team = { worker, running: worker.run() };
  }

  get stopping() {
    return this.#worker.getState() !== 'RUNNING';
  }

  async stop() {
    if (this.#worker && !this.stopping) this.#worker.shutdown();
    await this.#running;
    if (this.#earlier?.kill('SIGKILL')) await once(this.#earlier, 'exit');
  }

  /** Keeps each run's history as it is now, whatever happens while the workers stop. */
  async freeze() {
    const withHistory = async (run) => ({
      ...run,
      history: await this.client.workflow.getHandle(run.workflowId, run.runId).fetchHistory(),
    });
    this.frozen = await Promise.all((await this.runs()).map(withHistory));
  }

  async end() {
    this.released = true;
    await this.stop();
    this.#team?.worker.shutdown();
    await this.#team?.running;
  }

  /** Leaves each attempt at an activity unanswered, as if its worker had died. Resolves when one has begun. */
  hang(activity) {
    const { CompleteAsyncError } = this.build.sdk.activity;
    return new Promise((resolve) => {
      this.faults[activity] = () => {
        resolve();
        return Promise.reject(new CompleteAsyncError());
      };
    });
  }

  /** Makes an activity fail for good, until the returned function is called. */
  break(activity) {
    const { ApplicationFailure } = this.build.sdk.activity;
    this.faults[activity] = () => Promise.reject(ApplicationFailure.nonRetryable('The disk is full.'));
    return () => (this.faults[activity] = undefined);
  }

  ask(...turns) {
    return this.session.ask(script(...turns), { signal: globalThis.AbortSignal.timeout(3 * PATIENCE_MS) });
  }

  /** Sends a script, does `work` while it plays, and waits for the reply. */
  async during(turns, work) {
    const { id } = await this.session.send(script(...turns));
    await work();
    await this.replied(id);
  }

  replied(id) {
    return until(() =>
      this.session.replyIfAny(id).catch((error) => {
        if (error.code !== 'not_found') throw error;
      }),
    );
  }

  status(check) {
    return until(async () => {
      const status = await this.session.status();
      return check(status) && status;
    });
  }

  async pending(count = 1) {
    return (await this.status(({ pending }) => pending.length >= count)).pending;
  }

  async waits(count = 1) {
    return (await this.status(({ waits }) => waits.length >= count)).waits;
  }

  idle() {
    return this.status(({ state }) => state === 'idle');
  }

  /** Waits until the log holds this many entries of a type. */
  entries(type, count = 1) {
    return until(async () => {
      const found = [];
      for await (const entry of this.session.log()) if (entry.type === type) found.push(entry);
      return found.length >= count && found;
    });
  }

  /** Does `step` until the session has rolled over. By default that is an update which logs nothing. */
  async rollOver(step = () => this.session.interrupt({ id: 'none' })) {
    const { runId } = await this.handle.describe();
    await until(async () => {
      await step();
      return (await this.handle.describe()).runId !== runId;
    });
  }

  async decide(decision) {
    const [{ id }] = await this.pending();
    await this.session.decide({ id, ...decision });
    return id;
  }

  /** Sends an update as a signal, the way a parent does. A refusal is then logged instead of returned. */
  forward(update, input) {
    return this.handle.signal('longloop.forward', { update, input });
  }

  /** Does `work`, and waits until the log has grown. */
  async logged(work) {
    const { length } = await this.session.status();
    await work();
    await this.status((status) => status.length > length);
  }

  toolStarted() {
    return until(async () => {
      const { pendingActivities } = (await this.handle.describe()).raw;
      return pendingActivities.some(
        ({ activityType, lastStartedTime }) => activityType.name === 'runTool' && lastStartedTime,
      );
    });
  }

  /** Starts a workflow as a caller without the library would. */
  start(workflowId, input) {
    return this.client.workflow.start('loopSession', { workflowId, taskQueue: this.name, args: [input] });
  }

  /** Every run on the task queue, oldest first. */
  async runs() {
    // Listings lag behind the server.
    await sleep(1_500);
    const runs = [];
    for await (const run of this.client.workflow.list({ query: `TaskQueue = '${this.name}'` })) runs.push(run);
    return runs.sort((a, b) => a.startTime - b.startTime);
  }

  /** The model that plays a `script`. */
  model() {
    const { scriptedClient, InferenceError } = this.build;
    return scriptedClient(({ messages }) => {
      const start = messages.findLastIndex(({ message }) => message.role === 'user' && /^\[[{"]/.test(message.text));
      const played = messages.slice(start).filter(({ message }) => message.role === 'assistant').length;
      const turn = (start < 0 ? undefined : JSON.parse(messages[start].message.text)[played]) ?? 'Done.';
      if (turn.fail) throw new InferenceError(...turn.fail);
      const text = turn.bytes ? 'x'.repeat(turn.bytes) : turn.text;
      return { usage: tokens(10), ...(typeof turn === 'string' ? { text: turn } : { ...turn, text }) };
    });
  }
}
