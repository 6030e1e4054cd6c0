import { DefaultLogger, type LogLevel } from '@temporalio/worker';
import { errorText } from '../../messages/text.js';
import { escapedJson } from './safe-text.js';

function loggable(_key: string, value: unknown): unknown {
  if (value instanceof Error) return errorText(value);
  return typeof value === 'bigint' ? String(value) : value;
}

/** Writes one JSON object a line to stderr. */
export function jsonLogger(level: LogLevel): DefaultLogger {
  return new DefaultLogger(level, ({ level, message, meta, timestampNanos }) => {
    const time = new Date(Number(timestampNanos / 1_000_000n)).toISOString();
    const own = { time, level: level.toLowerCase(), message };
    // A task token lets its holder complete the activity.
    const line = JSON.stringify({ ...own, ...meta, ...own, taskToken: undefined }, loggable);
    process.stderr.write(`${escapedJson(line)}\n`);
  });
}
