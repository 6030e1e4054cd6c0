export { loopDeliveries } from './loop-deliveries.js';
export { loopLateResult } from './loop-late-result.js';
export { loopSegment } from './loop-segment.js';
export { loopSession } from './loop-session.js';
export { loopWork } from './loop-work.js';
export { runSession, type RunSessionInput } from './run-session.js';
