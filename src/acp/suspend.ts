import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { AgentError } from '../definition/loop/harness.js';
import { codeOf } from '../workspace/names.js';

// Nothing may write to a folder while it is saved, and an agent's processes outlive a step. So they are suspended. Every
// process of a sandbox descends from its first, since orphans are handed to that one.

const SUSPEND_MS = 30_000;

interface Census {
  /** Each parent comes before its children. */
  readonly pids: readonly number[];
  readonly isStill: boolean;
  /** It differs from the last census's if any thread has run in between. */
  readonly mark: string;
}

/** A process may end at any moment. */
function unlessGone<T>(read: () => T, instead: T): T {
  try {
    return read();
  } catch (error) {
    if (['ENOENT', 'ESRCH'].includes(codeOf(error) ?? '')) return instead;
    throw error;
  }
}

function census(first: number): Census {
  const pids = [first];
  const threads: string[] = [];
  for (const pid of pids) {
    for (const thread of unlessGone(() => readdirSync(`/proc/${pid}/task`), [])) {
      const read = (name: string): string =>
        unlessGone(() => readFileSync(`/proc/${pid}/task/${thread}/${name}`, 'utf8'), '');
      const facts = read('status').match(/(?<=^State:\s).|(?<=ctxt_switches:\s)\d+/gm) ?? ['X'];
      threads.push([...facts, thread].join());
      pids.push(...read('children').split(' ').filter(Boolean).map(Number));
    }
  }
  // A parent that has called vfork cannot stop, and sleeps in state D until its stopped child goes on.
  return { pids, isStill: threads.every((facts) => /^[TtZXD]/.test(facts)), mark: threads.join(' ') };
}

function signalAll(pids: readonly number[], signal: NodeJS.Signals): void {
  for (const pid of pids) unlessGone(() => process.kill(pid, signal), true);
}

export interface Suspension {
  /** True if any of the processes has run, or ended, since they were suspended. */
  hasMoved(): boolean;
  /** True while a process lives that was started after they were suspended. */
  hasNewcomer(): boolean;
  resume(): void;
}

/** Stops a process and all its descendants. */
export async function suspend(first: number): Promise<Suspension> {
  const deadline = performance.now() + SUSPEND_MS;
  let [before, now] = [undefined as Census | undefined, census(first)];
  while (!now.isStill || now.mark !== before?.mark) {
    if (performance.now() > deadline) throw new AgentError("The agent's processes could not be suspended.");
    if (!now.isStill || !before) {
      signalAll(now.pids, 'SIGSTOP');
      await sleep(1);
    }
    [before, now] = [now, census(first)];
  }
  const { mark, pids } = now;
  return {
    hasMoved: () => census(first).mark !== mark,
    hasNewcomer: () => census(first).pids.some((pid) => !pids.includes(pid)),
    // Children go first, so that no shell sees one stopped and takes it for a job.
    resume: () => {
      signalAll(pids.toReversed(), 'SIGCONT');
    },
  };
}
