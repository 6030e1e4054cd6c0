import { PassThrough, Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import busboy from 'busboy';
import type { FilePart } from '../files/attachments.js';
import { errorText } from '../messages/text.js';
import { HttpError } from './errors.js';

/** A post of `multipart/form-data`. Its files are still to be read, each to its end before the next. */
export interface Form {
  readonly fields: Readonly<Record<string, string>>;
  /** Undefined if it has none. */
  readonly files?: AsyncIterable<FilePart>;
}

type Item = FilePart | { readonly type: 'field'; readonly name: string; readonly value: string };

const MOST = { files: 20, fields: 8, parts: 40 };

export function isForm({ headers }: Request): boolean {
  return /^multipart\/form-data\s*;/i.test(headers.get('content-type') ?? '');
}

function badForm(problem: unknown): HttpError {
  return problem instanceof HttpError
    ? problem
    : new HttpError(400, 'invalid_input', `Invalid form: ${errorText(problem)}`);
}

async function* orBadForm<T>(items: AsyncIterable<T>): AsyncGenerator<T> {
  try {
    yield* items;
  } catch (error) {
    throw badForm(error);
  }
}

function itemsOf(request: Request, fieldSize: number): AsyncGenerator<Item> {
  const headers = { 'content-type': request.headers.get('content-type') ?? '' };
  const parser = busboy({ headers, defParamCharset: 'utf8', limits: { ...MOST, fieldSize } });
  const items = new PassThrough({ objectMode: true }).on('error', () => undefined);
  const refuse = (what: string): void => void items.destroy(new HttpError(413, 'too_large', what));
  parser.on('field', (name, value, { valueTruncated }) => {
    if (valueTruncated) refuse(`A field is over the limit of ${fieldSize} bytes.`);
    else items.write({ type: 'field', name, value } satisfies Item);
  });
  parser.on('file', (_field, stream, { filename, mimeType }) => {
    stream.on('error', () => undefined);
    // A browser sends a file input that was left empty as a file with no name.
    if (!filename) return void stream.resume();
    const known = mimeType === 'application/octet-stream' ? undefined : mimeType;
    items.write({ type: 'file', name: filename, mimeType: known, bytes: orBadForm(stream) } satisfies Item);
  });
  for (const limit of ['filesLimit', 'fieldsLimit', 'partsLimit']) {
    parser.on(limit, refuse.bind(null, `A form may have ${MOST.files} files and ${MOST.fields} fields.`));
  }
  // Cancelling the body would close the connection before a refusal could be sent.
  pipeline(Readable.from(request.body?.values({ preventCancel: true }) ?? []), parser).then(
    () => items.end(),
    (error: unknown) => items.destroy(badForm(error)),
  );
  return orBadForm<Item>(items);
}

/** Reads a form up to its first file. No file is held in memory, so the fields must come before the files. */
export async function readForm(request: Request, fieldSize: number): Promise<Form> {
  if (request.bodyUsed) throw new Error('`authorize` has used up the body of a form. Have it read `request.clone()`.');
  let items: AsyncGenerator<Item>;
  try {
    items = itemsOf(request, fieldSize);
  } catch (error) {
    throw badForm(error);
  }
  const fields = new Map<string, string>();
  let next = await items.next();
  for (; !next.done && next.value.type === 'field'; next = await items.next())
    fields.set(next.value.name, next.value.value);
  async function* files(): AsyncGenerator<FilePart> {
    for (; !next.done; next = await items.next()) {
      if (next.value.type === 'field')
        throw badForm(`the field ${JSON.stringify(next.value.name)} must come before the files.`);
      yield next.value;
    }
  }
  const given = [...fields].filter(([, value]) => value !== '');
  return { fields: Object.fromEntries(given), files: next.done ? undefined : files() };
}
