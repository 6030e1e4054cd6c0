import type { JSX } from 'preact';
import type { FileInfo } from '../../client/read/file-changes.js';
import type { LogEntry } from '../../session/log/log-entry.js';
import { useAnswer } from '../lib/hooks.js';
import { fragment, hrefOf, parseRoute } from '../lib/route.js';
import { fileHref, listFiles, readText } from '../lib/workspace-api.js';
import { Loading, Problem } from '../ui/basics.js';
import { Diff } from '../ui/diff.js';
import { Clipped, Exact } from '../ui/exact.js';

/** A larger file is only offered for download. */
const SHOWN_BYTES = 1024 * 1024;
const SHOWN_AT_FIRST = 100_000;

interface Props {
  readonly id: string;
  readonly path: string;
  /** Changes when the files do. */
  readonly version?: number;
}

/** The address holds a path with JSON's escapes, since a name need not be UTF-8. */
function hrefIn(id: string, path: string, rest: { show?: 'file' | 'changes'; from?: string } = {}): string {
  return hrefOf('session', { id, tab: 'files', path: JSON.stringify(path).slice(1, -1), ...rest });
}

function pathIn(query: URLSearchParams): string {
  return JSON.parse(`"${query.get('path') ?? ''}"`) as string;
}

function FileRow({ id, file }: { id: string; file: FileInfo }): JSX.Element {
  const { path, type, size, mode, target = '' } = file;
  const name = <Exact text={path.replace(/^.*\//s, '') + (type === 'directory' ? '/' : '')} />;
  const href = size > SHOWN_BYTES ? fileHref(id, path) : hrefIn(id, path, type === 'file' ? { show: 'file' } : {});
  return (
    <tr>
      <th scope="row" class="mono">
        {type === 'link' ? (
          [name, <span class="muted"> links to </span>, <Exact text={target} />]
        ) : (
          <a href={href} target={size > SHOWN_BYTES ? '_blank' : undefined} data-item>
            {name}
          </a>
        )}
      </th>
      <td class="number muted">{type === 'file' && `${size.toLocaleString('en')} B`}</td>
      <td class="number muted">{type !== 'link' && mode.toString(8)}</td>
    </tr>
  );
}

function Folder({ id, path, version, from }: Props & { from: number }): JSX.Element {
  const key = JSON.stringify([path, from, version]);
  const { value: page, error } = useAnswer((signal) => listFiles(id, path, from, signal), key);
  if (!page) return error ? <Problem error={error} /> : <Loading />;
  if (page.total === 0) return <p class="muted">This folder is empty.</p>;
  return (
    <>
      <table class="files">
        {page.items.map((file) => (
          <FileRow key={file.path} id={id} file={file} />
        ))}
      </table>
      {page.next !== undefined && (
        <a href={hrefIn(id, path, { from: String(page.next) })}>Show more of the other {page.total - page.next}</a>
      )}
    </>
  );
}

function FileView({ id, path, version }: Props): JSX.Element {
  const { value: text, error } = useAnswer((signal) => readText(id, path, signal), JSON.stringify([path, version]));
  if (text === undefined) return error ? <Problem error={error} /> : <Loading />;
  if (!text) return <p class="muted">{text === null ? 'This file is not text.' : 'This file is empty.'}</p>;
  return (
    <div class="code source">
      <Clipped key={path} text={text} limit={SHOWN_AT_FIRST}>
        {(shown) => <Exact text={shown} isSource />}
      </Clipped>
    </div>
  );
}

/** The workspace as it is now: a folder, a file, or all that has changed. */
export function Files({ id, entries }: { id: string; entries: readonly LogEntry[] }): JSX.Element {
  const { query } = parseRoute(fragment.use());
  const [path, show] = [pathIn(query), query.get('show')];
  const version = entries.findLast((entry) => 'snapshot' in entry)?.offset;
  const names = path === '' ? [] : path.split('/');
  const crumbs = names.map((name, index) => [
    ' / ',
    index === names.length - 1 ? (
      <Exact text={name} />
    ) : (
      <a href={hrefIn(id, names.slice(0, index + 1).join('/'))}>
        <Exact text={name} />
      </a>
    ),
  ]);
  return (
    <section class="page workspace" aria-label="Files" tabIndex={0}>
      <header>
        <span class="mono">
          <a href={hrefIn(id, '')}>workspace</a>
          {crumbs}
        </span>
        {show === 'file' && (
          <a href={fileHref(id, path)} download>
            Download
          </a>
        )}
        {show === null && <a href={hrefIn(id, '', { show: 'changes' })}>All changes</a>}
      </header>
      {show === 'changes' && <Diff key={version} session={id} of={{}} label="Since the workspace was set up" />}
      {show === 'file' && <FileView id={id} path={path} version={version} />}
      {show === null && <Folder id={id} path={path} version={version} from={Number(query.get('from'))} />}
    </section>
  );
}
