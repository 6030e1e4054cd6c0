import { errorText } from '../messages/text.js';
import { LongloopError } from '../session/errors.js';

/** An object that the log names is gone or damaged, and the store is the right one. Waiting will not bring it back. */
export class LostObjectError extends LongloopError {
  /** Its key in the store. */
  readonly object: string;

  constructor(object: string, what: 'gone' | 'damaged') {
    super('log_lost', `A file of the session is ${what}: the file store held it as ${object}.`);
    this.object = object;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof LongloopError && 'object' in value;
  }
}

/** The store failed, or this process has not got the session's store. Nothing is lost, and a later try may succeed. */
export class StoreError extends LongloopError {
  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof LongloopError && ['store_unavailable', 'no_store'].includes(value.code);
  }
}

export function storeUnavailable(cause: unknown): StoreError {
  return new StoreError('store_unavailable', `The file store failed: ${errorText(cause)}`, { cause });
}

/** `found` is the id of the store that this process has, if it has one. */
export function wrongStore(wanted: string, found?: string): StoreError {
  const has = found === undefined ? 'has none' : `has another (${found})`;
  return new StoreError(
    'no_store',
    `The session keeps files in the store ${wanted}, and this process ${has}. Pass that store as \`files\`, or to the CLI as --files.`,
  );
}
