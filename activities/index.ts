import { attempt, heartbeating } from './attempt.js';
import { compact } from './compact.js';
import type { Host } from './host.js';
import { checkDelegate, isOwnerGone, seal } from './housekeeping.js';
import { infer } from './infer.js';
import { probe, restore } from './restore.js';
import { readTask, runTool, screenCall } from './tools.js';

type Hosted<F> = F extends (host: Host, input: infer Input) => infer Output ? (input: Input) => Output : never;

/** The names are written to history. */
export interface Activities {
  restore: Hosted<typeof restore>;
  probe: Hosted<typeof probe>;
  infer: Hosted<typeof infer>;
  compact: Hosted<typeof compact>;
  screenCall: Hosted<typeof screenCall>;
  runTool: Hosted<typeof runTool>;
  readTask: Hosted<typeof readTask>;
  seal: Hosted<typeof seal>;
  checkDelegate: Hosted<typeof checkDelegate>;
  isOwnerGone: typeof isOwnerGone;
}

export function createActivities(host: Host): Activities {
  return {
    restore: heartbeating(restore.bind(null, host)),
    probe: heartbeating(probe.bind(null, host)),
    infer: attempt(infer.bind(null, host)),
    compact: attempt(compact.bind(null, host)),
    screenCall: heartbeating(screenCall.bind(null, host)),
    runTool: heartbeating(runTool.bind(null, host)),
    readTask: heartbeating(readTask.bind(null, host)),
    seal: heartbeating(seal.bind(null, host)),
    checkDelegate: heartbeating(checkDelegate.bind(null, host)),
    isOwnerGone: heartbeating(isOwnerGone),
  };
}
