import type { JSX } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Page } from '../../http/workspace-routes.js';
import { changeNote, type FileChange } from '../../client/read/file-changes.js';
import { plural } from '../lib/format.js';
import { readDiff, useFiles, type DiffOf } from '../lib/workspace-api.js';
import { Badge, type Tone } from './basics.js';
import { Exact } from './exact.js';

const CHANGE_TONE = { added: 'good', modified: 'busy', deleted: 'bad' } as const;
const LINE_CLASS: Partial<Record<string, string>> = { '+': 'added', '-': 'removed', '@': 'muted' };
/** Neighbouring lines that start with the same sign. Only a newline ends a line of a patch. */
const RUN = /([^\n])[^\n]*\n(?:\1[^\n]*\n)*/g;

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
  const unseen = page.total - page.items.filter(({ omitted }) => !omitted).length;
  const changes = plural(page.total, 'change');
  return unseen === 0 ? [changes, 'plain'] : [`Incomplete: ${unseen} of ${changes} not shown`, 'warn'];
}

/** The box has one height whatever it holds, so that no button moves when the diff arrives. */
export function Diff({ session, of, label }: { session: string; of: DiffOf; label: string }): JSX.Element {
  const { value: page, error } = useFiles((signal) => readDiff(session, of, signal), JSON.stringify([session, of]));
  const changes = useMemo(() => page?.items.map((change) => <ChangeView change={change} />), [page]);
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
        {changes}
      </div>
    </div>
  );
}
