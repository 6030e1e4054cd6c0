export { directoryStore } from './directory.js';
export type { ByteRange, Bytes, FileStore } from './store.js';
