import { randomUUID } from 'node:crypto';
import type { Readable } from 'node:stream';
import type { CompletedPart, S3Client } from '@aws-sdk/client-s3';
import pMap from 'p-map';
import pTimeout from 'p-timeout';
import { z } from 'zod';
import { LongloopError, parseInput } from '../session/errors.js';
import {
  checkedFolder,
  checkedKey,
  inPiecesOf,
  isKey,
  keptId,
  type ByteRange,
  type Bytes,
  type FileStore,
} from './store.js';

export interface S3StoreOptions {
  /** An `S3Client` of `@aws-sdk/client-s3`. It has the region, the endpoint, the credentials and the retries. */
  readonly client: { send(command: never): Promise<unknown> };
  /** It must exist. */
  readonly bucket: string;
  /** The folder of the bucket that is the store. Default: the whole bucket. */
  readonly prefix?: string;
}

const optionsShape = z.strictObject({
  client: z.custom<S3Client>((client) => typeof (client as Partial<S3Client> | undefined)?.send === 'function', {
    error: 'expected an S3Client',
  }),
  bucket: z.string().min(1),
  prefix: z.string().optional(),
});

/** Anything larger is uploaded in parts of this size, so that a write holds two of them in memory at most. */
const PART_BYTES = 8 * 1024 * 1024;
/** The SDK waits for ever by default. */
const SILENCE_MS = 120_000;
const CONFLICT_TRIES = 5;
/** The metadata by which a writer recognises its own object. */
const WRITER = 'longloop-writer';

/** @internal */
export function loadS3(): Promise<typeof import('@aws-sdk/client-s3')> {
  return import('@aws-sdk/client-s3').catch((cause: unknown) => {
    throw new LongloopError('invalid_input', 'A file store on S3 needs a package: npm install @aws-sdk/client-s3', {
      cause,
    });
  });
}

function inTime(): { abortSignal: AbortSignal } {
  return { abortSignal: AbortSignal.timeout(SILENCE_MS) };
}

function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
}

function rangeHeader(range: ByteRange): string {
  // A header cannot ask for no bytes, so it asks for one, which tells whether the key exists.
  if (isEmpty(range)) return 'bytes=0-0';
  return 'last' in range ? `bytes=-${range.last}` : `bytes=${range.start}-${range.end - 1}`;
}

function isEmpty(range: ByteRange): boolean {
  return 'last' in range ? range.last <= 0 : range.end <= range.start;
}

async function* piecesIn(body: Readable | undefined): AsyncGenerator<Uint8Array> {
  if (!body) return;
  const pieces = body[Symbol.asyncIterator]() as AsyncIterator<Uint8Array, undefined>;
  try {
    for (;;) {
      const next = await pTimeout(pieces.next(), { milliseconds: SILENCE_MS, message: 'S3 stopped sending.' });
      if (next.done) return;
      yield next.value;
    }
  } finally {
    body.destroy();
  }
}

/** A file store in a bucket of S3, or of a server that is compatible with it and has conditional writes. */
export function s3Store(options: S3StoreOptions): FileStore {
  const { client, bucket: Bucket, prefix = '' } = parseInput('s3Store options', optionsShape, options);
  const root = prefix.replace(/^\/+|\/+$/g, '').replace(/.$/s, '$&/');

  async function upload(Key: string, bytes: Bytes, writer?: string): Promise<void> {
    const s3 = await loadS3();
    const Metadata = writer === undefined ? undefined : { [WRITER]: writer };
    const IfNoneMatch = writer === undefined ? undefined : '*';
    const parts = inPiecesOf(PART_BYTES, bytes);
    const first = (await parts.next()).value as Buffer | undefined;
    if (!first || first.length < PART_BYTES) {
      const put = new s3.PutObjectCommand({ Bucket, Key, Body: first ?? Buffer.alloc(0), Metadata, IfNoneMatch });
      // S3 answers 409 while another conditional write of the key is under way, whose outcome is not yet known.
      for (let tries = 1; ; tries += 1) {
        try {
          await client.send(put, inTime());
          return;
        } catch (error) {
          if (statusOf(error) !== 409 || tries === CONFLICT_TRIES) throw error;
        }
      }
    }

    const create = new s3.CreateMultipartUploadCommand({ Bucket, Key, Metadata, ChecksumAlgorithm: 'CRC32' });
    const at = { Bucket, Key, UploadId: (await client.send(create, inTime())).UploadId };
    try {
      const Parts: CompletedPart[] = [];
      const send = async (Body: Buffer): Promise<void> => {
        const PartNumber = Parts.length + 1;
        const part = new s3.UploadPartCommand({ ...at, PartNumber, Body, ChecksumAlgorithm: 'CRC32' });
        const { ETag, ChecksumCRC32 } = await client.send(part, inTime());
        Parts.push({ PartNumber, ETag, ChecksumCRC32 });
      };
      await send(first);
      for await (const part of parts) await send(part);
      const complete = new s3.CompleteMultipartUploadCommand({ ...at, MultipartUpload: { Parts }, IfNoneMatch });
      await client.send(complete, inTime());
    } catch (error) {
      await client.send(new s3.AbortMultipartUploadCommand(at), inTime()).catch(() => undefined);
      throw error;
    }
  }

  async function* allKeys(Prefix: string): AsyncGenerator<string> {
    const { ListObjectsV2Command } = await loadS3();
    let ContinuationToken: string | undefined;
    do {
      const page = await client.send(new ListObjectsV2Command({ Bucket, Prefix, ContinuationToken }), inTime());
      yield* (page.Contents ?? []).flatMap(({ Key }) => Key ?? []);
      ContinuationToken = page.NextContinuationToken;
    } while (ContinuationToken);
  }

  async function abortUploads(Prefix: string): Promise<void> {
    const s3 = await loadS3();
    for (let isMore = true; isMore;) {
      const page = await client.send(new s3.ListMultipartUploadsCommand({ Bucket, Prefix }), inTime());
      for (const { Key, UploadId } of page.Uploads ?? []) {
        const abort = new s3.AbortMultipartUploadCommand({ Bucket, Key, UploadId });
        await client.send(abort, inTime()).catch((error: unknown) => {
          if (statusOf(error) !== 404) throw error;
        });
      }
      isMore = !!page.IsTruncated && !!page.Uploads?.length;
    }
  }

  const store: FileStore = {
    id: () => keptId(store),

    async put(key, bytes) {
      await upload(root + checkedKey(key), bytes);
    },

    async putIfAbsent(key, bytes) {
      const Key = root + checkedKey(key);
      const writer = randomUUID();
      try {
        await upload(Key, bytes, writer);
        return true;
      } catch (error) {
        if (statusOf(error) !== 412) throw error;
        // The SDK repeats a request whose answer was lost, so the object that is in the way may be our own.
        const { HeadObjectCommand } = await loadS3();
        return (await client.send(new HeadObjectCommand({ Bucket, Key }), inTime())).Metadata?.[WRITER] === writer;
      }
    },

    async get(key, range) {
      const { GetObjectCommand } = await loadS3();
      const get = new GetObjectCommand({ Bucket, Key: root + checkedKey(key), Range: range && rangeHeader(range) });
      // The limit is on the wait for an answer. Reading a large body may rightly take longer.
      const waiting = new AbortController();
      const timer = setTimeout(waiting.abort.bind(waiting), SILENCE_MS);
      try {
        const body = (await client.send(get, { abortSignal: waiting.signal })).Body as Readable;
        if (!range || !isEmpty(range)) return piecesIn(body);
        body.resume();
        return piecesIn(undefined);
      } catch (error) {
        if (statusOf(error) === 416) return piecesIn(undefined);
        // A missing bucket is a 404 too, and says nothing about the key.
        if ((error as Error).name === 'NoSuchKey') return undefined;
        throw error;
      } finally {
        clearTimeout(timer);
      }
    },

    async *list(folder) {
      for await (const found of allKeys(root + checkedFolder(folder))) {
        if (isKey(found.slice(root.length))) yield found.slice(root.length);
      }
    },

    async delete(keyOrFolder) {
      const { DeleteObjectCommand } = await loadS3();
      const remove = (Key: string): Promise<unknown> => client.send(new DeleteObjectCommand({ Bucket, Key }), inTime());
      if (keyOrFolder.endsWith('/')) {
        await abortUploads(root + checkedFolder(keyOrFolder));
        await pMap(allKeys(root + keyOrFolder), remove, { concurrency: 16 });
      } else await remove(root + checkedKey(keyOrFolder));
    },
  };
  return store;
}
