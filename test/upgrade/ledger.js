import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

/** The files through which the test and its workers share what has had an effect, and which slow work may end. */
export function ledgerIn(directory) {
  const path = join(directory, 'ledger');
  const isReleased = (task) => existsSync(join(directory, task));
  return {
    record: (task, key) => appendFileSync(path, `${JSON.stringify({ task, key })}\n`),
    /** The idempotency key of each time that this task had its effect. */
    effects(task) {
      const lines = readFileSync(path, { encoding: 'utf8', flag: 'a+' }).split('\n').slice(0, -1);
      return lines
        .map((line) => JSON.parse(line))
        .filter((line) => line.task === task)
        .map(({ key }) => key);
    },
    /** Lets the slow work on this task end. */
    release: (task) => writeFileSync(join(directory, task), ''),
    isReleased,
    async released(task) {
      while (!isReleased(task)) await sleep(50);
      return 'finished';
    },
  };
}
