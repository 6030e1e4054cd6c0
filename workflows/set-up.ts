import { WORKSPACE_TEXT } from '../src/session/frozen/texts.js';
import { failExchange } from '../src/session/rules/step-rules.js';
import { DEFAULT_TOOL_SETTINGS } from '../src/session/state/settings.js';
import { CHECK, gaveUp, retries } from './activities.js';
import { guarded } from './guard.js';
import { settleAt } from './home.js';
import type { Run } from './run.js';

/** An attempt is repeated only if its worker was lost or it timed out. Each starts from an empty folder. */
const ATTEMPTS = 3;

/** Has a worker fill the session's workspace and make its first snapshot. If that fails, the next exchange tries again. */
export function setUp(run: Run): Promise<void> {
  const { state } = run;
  const { timeoutMs, heartbeatTimeoutMs: heartbeatTimeout } = DEFAULT_TOOL_SETTINGS;
  return guarded(run, 'setUp', {
    input: {},
    options: {
      ...CHECK,
      ...retries(ATTEMPTS),
      startToCloseTimeout: state.settings?.setupMs ?? timeoutMs,
      heartbeatTimeout,
    },
    onFailure: gaveUp(WORKSPACE_TEXT.setup, ATTEMPTS),
    conclude(outcome) {
      if (outcome.kind === 'failed') run.log(failExchange(state, outcome.error));
      if (outcome.kind !== 'set_up') return;
      const { snapshot, store, unkept, home } = outcome;
      run.log([{ type: 'workspace', snapshot, store, unkept }]);
      settleAt(run, home);
    },
  });
}
