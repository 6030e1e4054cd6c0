/** Resolves after a time, or as soon as `signal` aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : ms);
    signal?.addEventListener('abort', wake);
  });
}

/** The pause before another try. It doubles with each, and is spread so that pages do not come back together. */
export function backOffMs(tries: number): number {
  return 250 * 2 ** Math.min(tries, 4) * (0.5 + Math.random() / 2);
}

/**
 * Runs `work` while the page is in view, and afresh when the network comes back. It gives a function that ends this.
 * A browser has only six connections to a host, so streams in hidden tabs would soon leave none for the visible one.
 */
export function whileInView(work: (signal: AbortSignal) => Promise<void>): () => void {
  const page = globalThis as Partial<EventTarget> & { readonly document?: EventTarget & { readonly hidden: boolean } };
  let running = new AbortController();
  const restart = (): void => {
    running.abort();
    running = new AbortController();
    if (!page.document?.hidden) void work(running.signal);
  };
  page.document?.addEventListener('visibilitychange', restart);
  page.addEventListener?.('online', restart);
  restart();
  return () => {
    page.document?.removeEventListener('visibilitychange', restart);
    page.removeEventListener?.('online', restart);
    running.abort();
  };
}
