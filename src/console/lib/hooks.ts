import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { hasCode } from '../../browser/api.js';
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

/** Asking again would get the same answer. */
const FINAL = ['forbidden', 'not_found', 'invalid_input', 'too_large', 'no_store', 'log_lost'];

/** Loads a value like `useLoaded`, but does not retry a refusal. A value that has come stays. */
export function useAnswer<T>(load: (signal: AbortSignal) => Promise<T>, key: string): { value?: T; error?: Error } {
  const known = useMemo((): { value?: T } => ({}), [key]);
  const loaded = useLoaded(async (signal) => {
    try {
      known.value ??= await load(signal);
      return undefined;
    } catch (error) {
      if (hasCode(error, ...FINAL)) return error;
      throw error;
    }
  }, key);
  return { value: known.value, error: loaded.error ?? loaded.value };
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
