import { randomBytes } from 'node:crypto';
import { directoryStore } from '../../src/files/index.js';
import { createHandler } from '../../src/http/index.js';
import { SessionClient } from '../../src/index.js';
import type { Lab } from '../harness/lab.js';
import { at, collect, range } from '../harness/lists.js';
import { importPast, LAST_STEPS, readLastPages } from '../harness/long-session.js';
import { executions, totalBytes } from '../harness/stored.js';
import { figure, MB, megabytes, seconds, target, times, type Row, type Table } from '../harness/table.js';

const WORD = 'Kowalczyk';

/** One page, and a comment of random text that brings it to about `bytes`. */
function scan(bytes: number): Buffer {
  const objects = [
    '<</Type/Catalog/Pages 2 0 R>>',
    '<</Type/Pages/Kids[3 0 R]/Count 1>>',
    '<</Type/Page/Parent 2 0 R>>',
  ];
  let text = `%PDF-1.4\n%${randomBytes(bytes * 0.75).toString('base64')}\n`;
  let table = 'xref\n0 4\n0000000000 65535 f \n';
  for (const [index, object] of objects.entries()) {
    table += `${String(text.length).padStart(10, '0')} 00000 n \n`;
    text += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  return Buffer.from(`${text}${table}trailer\n<</Size 4/Root 1 0 R>>\nstartxref\n${text.length}\n%%EOF\n`);
}

/** The same chat twice, with a scan in each message and with none, so that the difference is what the scans add. */
async function chatRows(lab: Lab, directory: string): Promise<Row[]> {
  const count = lab.size(200, 8);
  const chat = async (
    taskQueue: string,
    hasScans: boolean,
  ): Promise<{ stored: number; memories: number[]; page: number }> => {
    const worker = await lab.worker('longloop', { taskQueue, files: directory });
    const sessions = new SessionClient(lab.client, { taskQueue, files: directoryStore(directory), timeoutMs: 60_000 });
    const session = sessions.session(taskQueue, { loop: 'clerk' });
    const memories: number[] = [];
    for (const index of range(count)) {
      const files = hasScans ? [{ type: 'file', name: `invoice-${index}.pdf`, bytes: scan(5 * MB) } as const] : [];
      const reply = await session.ask([{ type: 'text', text: 'File this invoice.' }, ...files]);
      if (Number(reply.text) > 0 !== hasScans)
        throw new Error(`The model did not get its scan: ${JSON.stringify(reply)}`);
      if (index + 1 === count / 4 || index + 1 === count) memories.push(await worker.memory());
    }
    const handler = createHandler({ sessions, authorize: () => ({}) });
    const page = (await (await handler(new Request(`http://bench.test/chat/${session.id}`))).arrayBuffer()).byteLength;
    const stored = totalBytes(await executions(lab.client, taskQueue));
    await session.close();
    await lab.stopWorkers();
    return { stored, memories, page };
  };
  const [plain, { stored, memories, page }] = [await chat('files-plain', false), await chat('files-scans', true)];
  const growth = at(memories, 1) / at(memories, 0);
  return [
    [`All that Temporal stores, ${figure(count)} exchanges with a scan of 5 MB each`, megabytes(stored)],
    [
      'What the scans add to that',
      megabytes(stored - plain.stored),
      ...target('under 1 MB', stored - plain.stored < MB),
    ],
    [`Worker memory after ${figure(count / 4)} scans`, megabytes(at(memories, 0), 0)],
    [
      `Worker memory after ${figure(count)}`,
      `${megabytes(at(memories, 1), 0)}, ${times(growth)}`,
      ...target('at most 1.1 ×', growth <= 1.1),
    ],
    [
      'A page of that chat, with its default of 100 exchanges',
      `${figure(page / 1_000)} KB`,
      ...target('under 100 KB', page < 100_000),
    ],
  ];
}

async function recallRows(lab: Lab, directory: string): Promise<Row[]> {
  const taskQueue = 'files-recall';
  await lab.worker('longloop', { taskQueue, files: directory });
  const session = lab.sessions(taskQueue).session(taskQueue, { loop: 'recaller' });
  const steps = await importPast(lab, session, `Read the pages. They are from ${WORD}.`);
  await readLastPages(lab, session);
  await lab.stopWorkers();
  await lab.worker('longloop', { taskQueue, files: directory });

  const rows: Row[] = [];
  for (const which of ['on a new worker', 'again']) {
    const reply = await session.ask(`Find ${WORD}`);
    if (!reply.text.includes(`They are from ${WORD}`))
      throw new Error(`The word was not found: ${JSON.stringify(reply)}`);
    const entries = await collect(session.log({ last: 8 }));
    const result = entries.findLast(({ type }) => type === 'result');
    const turn = entries.findLast(({ type, offset }) => type === 'turn' && offset < (result?.offset ?? 0));
    const ms = (result?.time ?? NaN) - (turn?.time ?? NaN);
    rows.push([
      `\`recall\` finds a word in ${figure(steps)} steps, ${which}`,
      seconds(ms),
      ...target('under 2 s', ms < 2_000),
    ]);
  }
  await session.close();
  return rows;
}

export async function files(lab: Lab): Promise<Table> {
  const directory = lab.options.scratch.file('store');
  return {
    title: 'Files',
    method: `With a directory store. The long session is imported up to its last ${LAST_STEPS} steps, each with a result of 4 KB. A search is timed from the entry of its call to that of its result.`,
    head: ['Measure', 'Result', 'Target', 'Met'],
    rows: [...(await chatRows(lab, directory)), ...(await recallRows(lab, directory))],
  };
}
