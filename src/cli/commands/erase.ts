import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import type { NotErased } from '../../operations/erasure/elsewhere.js';
import type { Attribution } from '../../session/log/entries.js';
import { operateOn } from '../access.js';
import { EXIT, type ExitCode } from '../exit.js';
import { readText } from '../input.js';
import { addCommand, attributionOf, attributionOptions, fileOption, type OperatorOptions } from '../options.js';
import { oneLine } from '../render/safe-text.js';
import { note, withProgress } from '../render/terminal.js';
import { counted } from '../render/wording.js';

/** The text is never an argument, since arguments show in the shell's history and in the list of processes. */
async function readSecret(): Promise<string> {
  if (!process.stdin.isTTY) return (await readText('-')).trim();
  note('Type the text to erase, and press Enter. It will not be shown.');
  // With no output, the terminal echoes nothing.
  const readline = createInterface({ input: process.stdin, terminal: true });
  readline.on('SIGINT', () => process.kill(process.pid, 'SIGINT'));
  try {
    for await (const line of readline) return line.trim();
    return '';
  } finally {
    readline.close();
  }
}

function leftIn(place: NotErased): string {
  switch (place.kind) {
    case 'workflow':
      return `Not erased: your workflow ${place.id}, which a wait started.`;
    case 'session':
      return `Not erased: the session ${place.id}, from which this one was forked.`;
    case 'memory':
      return `Not erased: the key ${place.key} of the memory ${place.scope}, which someone else wrote.`;
    case 'file':
      return `Not searched: the attachment ${place.name}, at offset ${place.offset}.`;
  }
}

async function erase(id: string, options: OperatorOptions & Attribution & { attachment?: string }): Promise<ExitCode> {
  const { attachment } = options;
  const what = attachment === undefined ? { text: await readSecret() } : { attachment };
  return operateOn(id, options, 'workflows', async (session) => {
    const { count, notErased = [] } = await withProgress('Erasing', () =>
      session.erase({ ...what, ...attributionOf(options) }),
    );
    const ofText = count === 0 ? 'The log did not hold the text' : `Erased the text in ${counted(count, 'place')}`;
    const found = attachment === undefined ? ofText : `Erased the attachment ${attachment}`;
    note(oneLine(`${found}, and the earlier history of ${id} is deleted. Forks and providers keep their own copies.`));
    for (const place of notErased) note(oneLine(leftIn(place)));
    return EXIT.ok;
  });
}

export function addEraseCommand(program: Command): void {
  addCommand(program, {
    usage: 'erase <session>',
    summary: 'Remove a text or an attachment from all that a session has stored',
    details: 'It reads the text from stdin, or asks for it. White space around the text is ignored.',
    examples: ['erase ticket-42 --reason "Card number"', 'erase ticket-42 < secret.txt'],
    options: [
      (command) => command.option('--attachment <id>', 'erase this attachment, and no text'),
      attributionOptions,
      fileOption,
    ],
    run: erase,
  });
}
