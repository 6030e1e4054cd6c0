import { canonicalJson } from '../../messages/digest.js';
import type { Entry, LogRecord } from '../log/entries.js';
import { shortDigest } from './ids.js';

/**
 * Makes the next record of a log. The digest leaves out what may differ on replay: the time, and the wording of a refused
 * signal, which comes partly from the application's copy of zod.
 */
export function nextRecord(log: { length: number; digest: string }, entry: Entry, time: number): LogRecord {
  const digested = entry.type === 'signal_refused' ? { ...entry, error: entry.error.code } : entry;
  return { v: 1, offset: log.length, digest: shortDigest(`${log.digest}/${canonicalJson(digested)}`), time, ...entry };
}
