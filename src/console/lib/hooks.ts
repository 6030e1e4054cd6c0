import { useEffect, useRef, useState } from 'preact/hooks';
import { sleep } from '../../browser/waiting.js';
import { isVisible } from './store.js';

const RETRY_MS = 2_000;
/** After each load we rest this many times as long as it took, so that a slow listing is not asked for all the time. */
const REST_FACTOR = 5;
const LONGEST_REST_MS = 30_000;

export interface Loaded<T> {
  /** The latest value, which stays while a newer one loads or fails. */
  readonly value?: T;
  readonly error?: Error;
  /** Loads again soon. Calls that come during a load are answered by one more. */
  readonly refresh: () => void;
}

/** Loads a value, again when `key` changes, and every `everyMs` while the tab is visible. It retries after an error. */
export function useLoaded<T>(load: (signal: AbortSignal) => Promise<T>, key: string, everyMs?: number): Loaded<T> {
  const [state, setState] = useState<{ key: string; value?: T; error?: Error }>({ key });
  const latest = useRef({ load, wake: (): void => undefined });
  latest.current.load = load;
  const visible = isVisible.use();

  useEffect(() => {
    if (!visible) return undefined;
    const stop = new AbortController();
    async function keepLoading(signal: AbortSignal): Promise<void> {
      while (!signal.aborted) {
        const woken = new Promise<void>((resolve) => (latest.current.wake = resolve));
        const began = performance.now();
        const result = await latest.current.load(signal).then(
          (value) => ({ value, error: undefined }),
          (error: unknown) => ({ error: error as Error }),
        );
        if (stop.signal.aborted) return;
        setState((old) => ({ ...(old.key === key && old), key, ...result }));
        const restMs = Math.min(REST_FACTOR * (performance.now() - began), LONGEST_REST_MS);
        const pauseMs = result.error ? RETRY_MS : everyMs && Math.max(everyMs, restMs);
        await Promise.race([woken, ...(pauseMs ? [sleep(pauseMs)] : [])]);
        await sleep(100);
      }
    }
    void keepLoading(stop.signal);
    return () => {
      stop.abort();
    };
  }, [key, visible]);

  const refresh = (): void => {
    latest.current.wake();
  };
  return { ...(state.key === key && state), refresh };
}

export interface Task {
  readonly isBusy: boolean;
  readonly error?: Error;
  /** Does nothing while earlier work runs, so that a double click is one command. */
  readonly run: (work: () => Promise<unknown>) => void;
}

export function useTask(): Task {
  const [state, setState] = useState<Omit<Task, 'run'>>({ isBusy: false });
  const isRunning = useRef(false);
  async function run(work: () => Promise<unknown>): Promise<void> {
    isRunning.current = true;
    setState({ isBusy: true });
    const error = await work().then(
      () => undefined,
      (thrown: unknown) => thrown as Error,
    );
    isRunning.current = false;
    setState({ isBusy: false, error });
  }
  return { ...state, run: (work) => void (isRunning.current || run(work)) };
}
