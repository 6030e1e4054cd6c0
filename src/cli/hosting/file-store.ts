import { directoryStore } from '../../files/directory.js';
import { loadS3, s3Store } from '../../files/s3.js';
import type { FileStore } from '../../files/store.js';
import { badInput } from '../exit.js';

async function storeAt(location: string): Promise<FileStore> {
  const [, scheme, bucket, prefix] = /^([a-z][a-z\d+.-]+):\/\/([^/]*)(.*)$/is.exec(location) ?? [];
  if (scheme === undefined) return directoryStore(location);
  if (scheme.toLowerCase() !== 's3' || !/^[\w.-]+$/.test(bucket ?? '')) {
    throw badInput('--files and LONGLOOP_FILES take the path of a directory, or s3://bucket/prefix.');
  }
  const { S3Client } = await loadS3();
  // A server other than Amazon's seldom has a host name for each bucket.
  const forcePathStyle = !!(process.env.AWS_ENDPOINT_URL_S3 || process.env.AWS_ENDPOINT_URL);
  return s3Store({ client: new S3Client({ forcePathStyle }), bucket: bucket ?? '', prefix });
}

/** `--files` comes first, then the loop file's export, then the variable. With none, an embedded server brings its own. */
export async function chosenStore(flag: string | undefined, exported?: FileStore): Promise<FileStore | undefined> {
  if (flag !== undefined) return storeAt(flag);
  return exported ?? (process.env.LONGLOOP_FILES ? storeAt(process.env.LONGLOOP_FILES) : undefined);
}
