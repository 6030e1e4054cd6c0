import { createWriteStream } from 'node:fs';
import { open, rename, rm } from 'node:fs/promises';
import { basename } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import type { Part } from '../../files/attachments.js';
import { sizeText } from '../../messages/attachments.js';
import { errorText } from '../../messages/text.js';
import { operate, operateOn } from '../access.js';
import { badInput, EXIT, type ExitCode } from '../exit.js';
import { addCommand, fileOption, jsonOption, offset, type OperatorOptions } from '../options.js';
import { oneLine } from '../render/safe-text.js';
import { note, print, printJson } from '../render/terminal.js';

const DAY_MS = 86_400_000;

export function attachOption(command: Command): Command {
  const more = (path: string, earlier: readonly string[] = []): string[] => [...earlier, path];
  return command.option('--attach <file>', 'attach a file; may be repeated', more);
}

/** Opens the files of `--attach` at once, so that a wrong path is refused before anything is sent. */
export async function attachedParts(paths: readonly string[] = []): Promise<Part[]> {
  const parts: Part[] = [];
  for (const path of paths) {
    const file = await open(path).catch((error: unknown) => {
      throw badInput(`Cannot attach ${path}: ${errorText(error)}`);
    });
    if ((await file.stat()).isDirectory()) throw badInput(`Cannot attach ${path}: it is a folder. Name its files.`);
    parts.push({ type: 'file', name: basename(path), bytes: file.createReadStream() });
  }
  return parts;
}

async function list(sessionId: string, options: OperatorOptions): Promise<ExitCode> {
  return operateOn(sessionId, options, 'log', async (session) => {
    const found = (await session.attachments()).map(({ id, name, mimeType, size }) => ({ id, name, mimeType, size }));
    if (options.json) printJson(found);
    else
      for (const { id, name, mimeType, size } of found)
        print(oneLine(`${id}  ${name}  ${mimeType}  ${sizeText(size)}`));
    return EXIT.ok;
  });
}

/** The path is always the operator's, never the attachment's own name, which its sender chose. */
async function save(sessionId: string, id: string, path: string, options: OperatorOptions): Promise<ExitCode> {
  if (path === '-' && process.stdout.isTTY)
    throw badInput('A file is not printed to a terminal. Give a path, or a pipe.');
  return operateOn(sessionId, options, 'log', async (session) => {
    const { stream } = await session.attachment(id);
    if (path === '-') return pipeline(stream(), process.stdout, { end: false }).then(() => EXIT.ok);
    // Half a file never has the name of the whole.
    const unfinished = `${path}.${process.pid}.unfinished`;
    try {
      await pipeline(stream(), createWriteStream(unfinished, { flags: 'wx' }));
      await rename(unfinished, path);
    } catch (error) {
      const { syscall, code = '' } = error as NodeJS.ErrnoException;
      if (!syscall) throw error;
      throw badInput(`Cannot write ${path} (${code}). Name a file in a folder that you can write to.`);
    } finally {
      await rm(unfinished, { force: true });
    }
    return EXIT.ok;
  });
}

async function sweep(options: OperatorOptions & { graceDays?: number }): Promise<ExitCode> {
  return operate(options, 'server', async ({ sessions }) => {
    const swept = await sessions.sweep({ graceMs: options.graceDays && options.graceDays * DAY_MS });
    if (options.json) printJson(swept);
    else
      print(
        `Removed the files of ${swept.sessions} sessions that are gone, and ${swept.objects} objects that no entry names.`,
      );
    if (swept.skipped > 0)
      note(`${swept.skipped} sessions could not be read, so their files stay. If they have a codec, add --file.`);
    return EXIT.ok;
  });
}

export function addFileCommands(program: Command): void {
  addCommand(program, {
    usage: 'attachments <session>',
    summary: "List a session's attachments",
    examples: ['attachments ticket-42'],
    options: [jsonOption('the list as JSON'), fileOption],
    run: list,
  });
  addCommand(program, {
    usage: 'save <session> <attachment> <path>',
    summary: 'Write an attachment to a file',
    details: 'The path "-" is stdout.',
    examples: ['save ticket-42 att_3_1 invoice.pdf'],
    options: [fileOption],
    run: save,
  });
  addCommand(program, {
    usage: 'sweep',
    summary: 'Remove from the file store what no session needs',
    details: 'Workers do this once a day by themselves.',
    examples: ['sweep --files s3://agents/files'],
    options: [
      (command) => command.option('--grace-days <number>', 'spare what is younger than this (default: 7)', offset),
      jsonOption('the counts as JSON'),
      fileOption,
    ],
    run: sweep,
  });
}
