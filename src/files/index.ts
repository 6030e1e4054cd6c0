export { directoryStore } from './directory.js';
export { s3Store, type S3StoreOptions } from './s3.js';
export type { ByteRange, Bytes, FileStore } from './store.js';
