export { createLoopWorker, type LoopWorkerOptions } from './create-worker.js';
