export { loopSegment } from './loop-segment.js';
export { loopSession } from './loop-session.js';
export { runSession, type RunSessionInput } from './run-session.js';
