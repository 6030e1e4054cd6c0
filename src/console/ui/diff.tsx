import type { JSX } from 'preact';
import { useEffect, useMemo } from 'preact/hooks';
import type { Page } from '../../http/workspace-routes.js';
import { changeNote, type FileChange } from '../../client/read/file-changes.js';
import { plural } from '../lib/format.js';
import { useAnswer } from '../lib/hooks.js';
import { readDiff, type DiffOf } from '../lib/workspace-api.js';
import { Badge, type Tone } from './basics.js';
import { Exact } from './exact.js';

const CHANGE_TONE = { added: 'good', modified: 'busy', deleted: 'bad' } as const;
const LINE_CLASS: Partial<Record<string, string>> = { '+': 'added', '-': 'removed', '@': 'muted' };
/** Neighbouring lines that start with the same sign. Only a newline ends a line of a patch. */
const RUN = /([^\n])[^\n]*\n(?:\1[^\n]*\n)*/g;
const IN_GIT = /(?:^|\/)\.git(?:\/|$)/;
/** What every `git add` and `git commit` writes. Hooks and settings are not among these, so they count as any other file. */
const GIT_STORAGE =
  /(?:^|\/)\.git\/(?:index|objects\/[0-9a-f]{2}(?:\/[0-9a-f]{38,62})?|objects\/pack\/pack-[0-9a-f]+\.\w+)$/;

/** True of git's own compressed data, which no diff can show. */
function isGitStorage({ path, omitted, before, after }: FileChange): boolean {
  return GIT_STORAGE.test(path) && (omitted !== undefined || (after ?? before)?.type === 'directory');
}

function Patch({ patch }: { patch: string }): JSX.Element {
  const hunks = patch.slice(patch.indexOf('\n@@') + 1);
  return (
    <div class="source">
      {Array.from(hunks.matchAll(RUN), ([lines, sign = '']) => (
        <div class={LINE_CLASS[sign]}>
          <Exact text={lines} isSource />
        </div>
      ))}
    </div>
  );
}

function ChangeView({ change }: { change: FileChange }): JSX.Element {
  const note = changeNote(change);
  return (
    <div class="file-change">
      <p>
        <Badge tone={CHANGE_TONE[change.change]}>{change.change}</Badge>
        <strong class="mono">
          <Exact text={change.path} />
        </strong>
      </p>
      {note && (
        <p class={change.omitted ? 'omitted' : 'muted'}>
          <Exact text={note} />
        </p>
      )}
      {change.patch && <Patch patch={change.patch} />}
    </div>
  );
}

function standing(page: Page<FileChange> | undefined, error: Error | undefined): [string, Tone] {
  if (!page) return error ? ['The diff could not be loaded', 'bad'] : ['Loading the diff…', 'busy'];
  if (page.total === 0) return ['No changes', 'plain'];
  const unseen = page.total - page.items.filter((change) => !change.omitted || isGitStorage(change)).length;
  if (unseen > 0) return [`Incomplete: ${unseen} of ${plural(page.total, 'change')} not shown`, 'warn'];
  const inGit = page.items.filter(({ path }) => IN_GIT.test(path)).length;
  return [plural(page.total - inGit, 'change') + (inGit > 0 ? `, and ${inGit} in .git` : ''), 'plain'];
}

interface Props {
  readonly session: string;
  readonly of: DiffOf;
  readonly label: string;
  readonly onShown?: (isShown: boolean) => void;
}

/** The box has one height whatever it holds, so that no button moves when the diff arrives. */
export function Diff({ session, of, label, onShown }: Props): JSX.Element {
  const { value: page, error } = useAnswer((signal) => readDiff(session, of, signal), JSON.stringify([session, of]));
  const changes = useMemo(
    () => page?.items.filter((change) => !isGitStorage(change)).map((change) => <ChangeView change={change} />),
    [page],
  );
  useEffect(() => onShown?.(page !== undefined), [page]);
  const [status, tone] = standing(page, error);
  return (
    <div class="diff">
      <p role="status">
        <Badge tone={tone}>{status}</Badge>
        <span class="caption">{label}</span>
      </p>
      <div role="group" aria-label={label} aria-busy={!page && !error} tabIndex={0}>
        {!page && error && <p class="notice bad">{error.message}</p>}
        {page && tone === 'warn' && (
          <p class="notice warn">
            {page.next !== undefined && `Only the first ${page.next} are listed. `}
            “longloop diff” shows more, and “longloop checkout” gives every file.
          </p>
        )}
        {page?.items.some(isGitStorage) && (
          <p class="notice plain">
            These are the working files. Git's own objects have changed too, and cannot be shown, so a commit may hold
            other content.
          </p>
        )}
        {changes}
      </div>
    </div>
  );
}
