import type { FileChange } from '../../workspace/snapshots/diff.js';

export type { FileChange };
export type FileInfo = NonNullable<FileChange['after']>;

const OMITTED = { binary: 'binary, so its content is not shown', too_large: 'too large, so its content is not shown' };

function kindOf({ type, target, mode, size }: FileInfo): string {
  if (type === 'link') return `link to ${JSON.stringify(target)}`;
  return `${type === 'directory' ? 'folder' : size === 0 ? 'empty file' : 'file'} with mode ${mode.toString(8)}`;
}

/** Says what a change's patch does not: a link, a folder, a mode, or why there is no patch. It may hold a model's text. */
export function changeNote({ before, after, omitted }: FileChange): string {
  const kinds = new Set([before, after].flatMap((info) => (info ? [kindOf(info)] : [])));
  const isPlain = kinds.size === 1 && (!!(before && after) || kinds.has('file with mode 644'));
  return [!isPlain && [...kinds].join(', now '), omitted && OMITTED[omitted]].filter(Boolean).join('; ');
}
