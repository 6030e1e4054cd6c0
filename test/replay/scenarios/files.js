// Attachments, from each place that they can come from.
import { Buffer } from 'node:buffer';
import { INVOICE, PICTURE, waitingLoop } from '../parts.js';
import { calling, waiting } from '../stage.js';

/** The store keeps a file in chunks of 256 KB, so this one has two. */
const LEDGER = { type: 'file', name: 'ledger.csv', bytes: Buffer.from('1,2\n'.repeat(70_000)) };

async function attach(stage) {
  const { session, build } = stage;
  const { recall } = await build.load('src/toolkit/index.js');
  const draw = stage.tool('draw', () => build.toolContent([{ type: 'text', text: 'Drawn.' }, PICTURE]));
  await stage.deploy({ ...waitingLoop(stage, draw, recall()), compaction: false });
  await session.ask([{ type: 'text', text: 'Please file these.' }, INVOICE, LEDGER, PICTURE]);
  await session.notify({ event: 'mail', parts: [{ ...INVOICE, name: 'reminder.txt' }] });
  const [{ id }] = await session.attachments();
  await stage.ask(calling('draw', waiting({ event: 'mail' })), calling(['recall', { id }]));
}

export async function attachmentsInSegments(stage) {
  await attach(stage);
  return (runs) => runs;
}

/** The fork has its own copies, and one of them is erased. */
export async function attachments(stage) {
  await stage.useStore();
  await attach(stage);
  const fork = await stage.session.fork(`${stage.name}-fork`);
  await fork.ask('Go on.');
  await fork.erase({ attachment: (await fork.attachments())[1].id });
}
