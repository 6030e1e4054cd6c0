import { createContext, Script } from 'node:vm';
import ignore from 'ignore';
import { z } from 'zod';
import type { FileInfo, Workspace } from '../../definition/loop/workspace.js';
import { byteLength } from '../../messages/text.js';
import { codeOf, printable } from '../names.js';
import { Pace } from '../pace.js';
import { counted, isBinary, linesOf, RESULT_BYTES, shortened } from './text.js';

const MOST_MATCHES = 200;
const LINE_BYTES = 300;
const LARGEST_FILE_BYTES = 16 * 1024 * 1024;
const SKIPPED = /(?:^|\/)(?:\.git|node_modules)$/;
/** A pattern can take for ever on one line. Only a script can be stopped, so the matching is done in one. */
const MATCHING = new Script('match()');
const MATCHING_MS = 2_000;

export const searchInput = z.object({
  pattern: z.string().min(1).describe('A JavaScript regular expression, which is tried on each line.'),
  path: z.string().optional().describe('A file or a folder to search. Default: the whole workspace.'),
  glob: z.string().optional().describe('Search only the files that match, such as *.ts or src/**/*.py.'),
  ignoreCase: z.boolean().optional(),
});

export const SEARCH_FILES =
  'Search the text of files, and get each matching line as path:line:text. It skips binary files and links, and also ' +
  '.git and node_modules unless path is in one.';

/** Gives the files, and the folders whose modes forbid listing them. */
async function* filesIn(workspace: Workspace, found: readonly FileInfo[]): AsyncGenerator<FileInfo> {
  for (const one of found) {
    if (one.type === 'file') yield one;
    if (one.type !== 'directory' || SKIPPED.test(one.path)) continue;
    if ((one.mode & 0o500) !== 0o500) yield one;
    else yield* filesIn(workspace, await workspace.list(one.path, { recursive: false }));
  }
}

function matcherFor(pattern: string, ignoreCase: boolean): (lines: readonly string[]) => number[] {
  const expression = new RegExp(pattern, ignoreCase ? 'i' : '');
  const context = createContext();
  return (lines) => {
    context.match = () => lines.flatMap((line, index) => (expression.test(line) ? index : []));
    try {
      return MATCHING.runInContext(context, { timeout: MATCHING_MS }) as number[];
    } catch (error) {
      if (codeOf(error) !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      throw new Error('The pattern takes too long to match. Use a simpler one, without nested repeats.', {
        cause: error,
      });
    }
  };
}

export async function searchFiles(
  { pattern, path = '.', glob, ignoreCase = false }: z.output<typeof searchInput>,
  workspace: Workspace,
): Promise<string> {
  const matching = matcherFor(pattern, ignoreCase);
  const wanted = glob ? ignore({ ignorecase: false, allowRelativePaths: true }).add(glob) : undefined;
  const inside = await workspace.list(path, { recursive: false }).catch(() => undefined);
  const pace = new Pace();
  const found: string[] = [];
  let [room, unread] = [RESULT_BYTES, 0];
  for await (const file of inside ? filesIn(workspace, inside) : [{ path, type: 'file', size: 0 }]) {
    if (pace.isDue) await pace.rest();
    if (inside && wanted && file.type === 'file' && !wanted.ignores(file.path)) continue;
    const reading = file.size > LARGEST_FILE_BYTES ? undefined : workspace.read(file.path);
    const bytes = await (inside ? reading?.catch(() => undefined) : reading);
    if (!bytes) unread += 1;
    if (!bytes || isBinary(bytes)) continue;
    const lines = linesOf(bytes);
    for (const index of matching(lines)) {
      const text = `${printable(file.path)}:${index + 1}:${shortened(lines[index] ?? '', LINE_BYTES)}`;
      if (found.length === MOST_MATCHES || (room -= byteLength(text) + 1) < 0)
        return [...found, '[There are more matches. Narrow the pattern, or give a path or a glob.]'].join('\n');
      found.push(text);
    }
  }
  const note = unread > 0 ? [`[Not searched: ${counted(unread, 'path')} too large or not readable. Use grep.]`] : [];
  return [...(found.length > 0 ? found : ['No line matches.']), ...note].join('\n');
}
