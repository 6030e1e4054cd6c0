import { z } from 'zod';
import type { Workspace } from '../../definition/loop/workspace.js';
import { RESULT_BYTES } from './text.js';

const DEFAULT_SECONDS = 120;
/** The time that a call keeps back from its own timeout, to report a command that was killed and to save its files. */
const SPARE_SHARE = 0.1;
/** The command comes on a pipe, since an argument may be only 128 KB long. Its two outputs are joined, to keep their order. */
const SHELL = ['bash', '-c', 'eval "$(cat)" 2>&1'];

export const bashInput = z.object({
  command: z.string().min(1),
  timeout: z.number().positive().optional().describe(`In seconds. Default: ${DEFAULT_SECONDS}.`),
});

export const BASH =
  'Run a bash command in the workspace, and get its output and exit code. Each command starts in the root of the ' +
  'workspace, in a new shell with no input. Only files in the workspace last: variables, /tmp and background processes ' +
  'end with the command. Long output is cut in the middle.';

export async function bash(
  { command, timeout = DEFAULT_SECONDS }: z.output<typeof bashInput>,
  workspace: Workspace,
  callTimeoutMs: number,
): Promise<string> {
  const longestMs = callTimeoutMs * (1 - SPARE_SHARE);
  const limitMs = Math.min(timeout * 1_000, longestMs);
  const options = { stdin: command, timeout: limitMs, maxOutputBytes: RESULT_BYTES };
  const { stdout, stderr, exitCode, timedOut, truncated } = await workspace.exec(SHELL, options);
  const output = Buffer.concat([stdout, stderr]).toString().replace(/\n$/, '');
  const wayOut =
    limitMs < longestMs ? `Give a timeout of up to ${longestMs / 1_000} s, or do less at once.` : 'Do less at once.';
  const notes = [
    truncated && '[To see all of the output, send it to a file and read that in parts.]',
    timedOut && `[The command was killed after ${limitMs / 1_000} s. What it had written to files is kept. ${wayOut}]`,
    !timedOut && exitCode !== 0 && `[Exit code ${exitCode}]`,
  ];
  return [output, ...notes].filter(Boolean).join('\n') || '[No output]';
}
