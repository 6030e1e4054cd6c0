// A saved run is two files: `<name>.json` or `<name>.json.gz` holds its history, and `<name>.log.gz` holds the log that
// the release made of that history, one record a line.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';

const HISTORY = /\.json(\.gz)?$/;

function readText(path) {
  return (path.endsWith('.gz') ? gunzipSync(readFileSync(path)) : readFileSync(path)).toString();
}

/** @returns {{ name: string, workflowId: string, history: any }[]} */
export function readRuns(folder, historyFromJSON) {
  return readdirSync(folder)
    .filter((file) => HISTORY.test(file))
    .map((file) => {
      const { workflowId, history } = JSON.parse(readText(join(folder, file)));
      return { name: file.replace(HISTORY, ''), workflowId, history: historyFromJSON(history) };
    });
}

export function logPath(folder, name) {
  return join(folder, `${name}.log.gz`);
}

/** @returns {string[]} */
export function readLog(folder, name) {
  return readText(logPath(folder, name)).split('\n').filter(Boolean);
}

/**
 * Replays runs, and gives for each name the error, if any, and the records that the workflow wrote. The records stay
 * JSON text, because the order of their keys counts.
 *
 * @returns {Promise<Map<string, { error?: Error, log: string[] }>>}
 */
export async function replay(Worker, workflowBundle, runs) {
  const replayed = new Map(runs.map(({ name }) => [name, { log: [] }]));
  const byRunId = new Map(
    runs.map(({ name, history }) => [
      history.events[0].workflowExecutionStartedEventAttributes.originalExecutionRunId,
      replayed.get(name),
    ]),
  );
  const keep = ({ runId }, _nonce, record) => void byRunId.get(runId).log.push(JSON.stringify(record));
  const ignored = { fn: () => {} };
  const sinks = {
    longloop: {
      origin: ignored,
      values: ignored,
      nudge: ignored,
      exchangeEnded: ignored,
      record: { fn: keep, callDuringReplay: true },
    },
  };
  // The SDK waits for ever on a history that has no task to replay, such as a new segment's.
  const hasTask = ({ history: { events } }) =>
    events.at(-1).workflowTaskStartedEventAttributes ??
    events.some((event) => event.workflowTaskCompletedEventAttributes);
  // It also runs the task that is due at the end of a history, which may ask for a marker.
  const options = { workflowBundle, sinks, activities: { publish: async (publication) => publication } };
  for await (const { runId, error } of Worker.runReplayHistories(options, runs.filter(hasTask))) {
    byRunId.get(runId).error = error;
  }
  return replayed;
}
