export { recall } from './recall.js';
