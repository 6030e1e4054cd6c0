// The tools, checks and hooks that scenarios add to their loops. Each does what its input tells it to.
import { Buffer } from 'node:buffer';
import { script, until } from './stage.js';

/** A turn of 10 tokens costs a cent. */
export const priced = (name = 'a') => ({ provider: 'test', name, price: { input: 1_000, output: 1_000 } });

/** Puts a wait in the background. */
export const later = (wait) => ({ ...wait, background: 'It is set.' });

export const INVOICE = { type: 'file', name: 'invoice.txt', bytes: Buffer.from('Total: 12 EUR') };
/** A GIF of one pixel. */
export const PICTURE = { type: 'inlineImage', mimeType: 'image/gif', data: 'R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs=' };

export const OUTAGE = { fail: ['retryable', 'Overloaded.'] };

/**
 * `await` waits as its input's `wait` says. `poll` does too, and its `onWake` then waits `again`, or fails or hangs up if
 * told to. `note` and `tally` do the same as those two and also `set` the state. `order` is a `poll` that needs approval.
 */
function waitingTools(stage) {
  const { waitFor, UnknownOutcomeError } = stage.build;
  const run = ({ wait, set, fail }, options) => {
    if (set) options.setState(Object.fromEntries(Object.entries(set).map(([key, value]) => [key, value ?? undefined])));
    if (fail) throw new Error('No such order.');
    return wait ? waitFor(wait) : 'Noted.';
  };
  const onWake = ({ set, again, then }, wake, options) => {
    if (set) options.setState({ woken: wake.reason });
    if (again && wake.data !== 'again') return waitFor({ ...again, data: 'again' });
    if (then === 'fail') throw new Error('The payload is forged.');
    if (then === 'hang up') throw new UnknownOutcomeError('The bank hung up.');
    return wake;
  };
  return [
    stage.tool('await', run),
    stage.tool('poll', run, { onWake, onUnknownOutcome: 'hold' }),
    stage.tool('order', run, { onWake, approval: true }),
    stage.tool('note', run, { writesState: true }),
    stage.tool('tally', run, { onWake, writesState: true }),
  ];
}

/** The options of a loop that has the `waitingTools` and a state. */
export function waitingLoop(stage, ...tools) {
  const { z } = stage.build;
  const state = z.object({ count: z.number().default(0), text: z.string().optional(), woken: z.string().optional() });
  return { tools: [...waitingTools(stage), ...tools], state };
}

/** These options, and the same for the delegate. It may not share the tools that write to its parent's state. */
export function withHelper(options) {
  return {
    ...options,
    helper: { ...options, tools: options.tools.filter(({ name }) => !['note', 'tally'].includes(name)) },
  };
}

/** Calls and results get the verdict that the call's input has for them. Messages and answers get it by their first word. */
export function checks({ build: { defineCheck } }) {
  const byWord = ({ text }) => {
    const [word] = text.split(' ');
    if (word === 'Throw') throw new Error('The classifier is down.');
    return {
      Refuse: { refuse: 'Not allowed.' },
      Replace: { replace: 'Something else.' },
      Enlarge: { replace: 'x'.repeat(140_000) },
      Retry: { retry: 'Be polite.' },
    }[word];
  };
  return [
    defineCheck({ name: 'message', on: 'message', run: byWord }),
    defineCheck({ name: 'call', on: 'call', run: ({ input }) => input.onCall }),
    defineCheck({ name: 'result', on: 'result', run: (result) => result.input?.onResult ?? byWord(result) }),
    defineCheck({ name: 'answer', on: 'answer', run: byWord }),
  ];
}

/** Hooks that fail until `stage.released`, and then note what they are told in `told`. */
export function hooks(stage, told = []) {
  const hook = ({ id }) => {
    if (!stage.released) throw new Error('The chat is down.');
    told.push(id);
  };
  return { onReply: hook, onRequest: hook };
}

/** A workflow to wait for. A session that plays these turns once stands in for one of the application's own. */
export function job(stage, ...turns) {
  const input = { loop: 'agent', once: true, message: script(...turns) };
  return { workflow: { type: 'loopSession', taskQueue: stage.name, args: [input] } };
}

/** An activity to wait for, which `serveTeam` runs. */
export function chore(stage, type, options) {
  return { activity: { type, taskQueue: `${stage.name}-team`, ...options } };
}

export function serveTeam(stage) {
  const { Context } = stage.build.sdk.activity;
  return stage.serveTeam({
    echo: async (value) => value,
    large: async () => 'x'.repeat(70_000),
    fail: () => Promise.reject(new Error('The printer is jammed.')),
    async slow() {
      const context = Context.current();
      await until(() => {
        context.heartbeat();
        return stage.released || context.cancellationSignal.aborted;
      });
      return stage.released ? 'printed' : context.cancelled;
    },
  });
}

/** Picks the runs of sessions and their helpers, without segments and the workflows that stand in for a `job`. */
export function withoutJobs(runs) {
  return runs.filter(({ type, workflowId }) => type !== 'loopSegment' && !workflowId.startsWith('longloop-job-'));
}

/** Sends enough refused signals to force a rollover, whatever the session has in flight. */
export async function flood(stage) {
  await stage.rollOver(() => stage.handle.signal('send', { text: 'x'.repeat(1_000_000) }));
}

/** Settles when the promise is refused with this code, and throws otherwise. */
export async function refused(promise, code) {
  const error = await promise.then(
    () => new Error(`Expected ${code}, and the call succeeded.`),
    (reason) => reason,
  );
  if ((error.code ?? error.cause?.type) !== code) throw error;
}
