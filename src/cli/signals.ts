import { EXIT } from './exit.js';

/**
 * Takes over SIGTERM and Ctrl-C, which then abort the signal so that the command can wind down. `interrupt` may claim a
 * Ctrl-C by returning true. One that comes while the command winds down ends the process at once.
 */
export function stopSignal(interrupt: () => boolean = () => false): AbortSignal {
  const stop = new AbortController();
  process.on('SIGTERM', () => {
    stop.abort();
  });
  process.on('SIGINT', () => {
    if (stop.signal.aborted) process.exit(EXIT.interrupted);
    if (!interrupt()) stop.abort();
  });
  return stop.signal;
}

export function whenAborted(signal: AbortSignal): Promise<undefined> {
  return new Promise((resolve) => {
    const done = (): void => {
      resolve(undefined);
    };
    if (signal.aborted) done();
    else signal.addEventListener('abort', done, { once: true });
  });
}
