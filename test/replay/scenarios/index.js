import * as calls from './calls.js';
import * as delegates from './delegates.js';
import * as deliveries from './deliveries.js';
import * as drift from './drift.js';
import * as files from './files.js';
import * as floods from './floods.js';
import * as harnesses from './harnesses.js';
import * as models from './models.js';
import * as people from './people.js';
import * as policy from './policy.js';
import * as refusals from './refusals.js';
import { STATE_SCENARIOS } from './states.js';
import * as storage from './storage.js';
import * as takeovers from './takeovers.js';
import * as thresholds from './thresholds.js';
import * as toolkit from './toolkit.js';
import * as waits from './waits.js';
import * as workspaces from './workspaces.js';

export const SCENARIOS = {
  ...files,
  ...workspaces,
  ...harnesses,
  ...toolkit,
  ...takeovers,
  ...thresholds,
  ...calls,
  ...delegates,
  ...drift,
  ...models,
  ...refusals,
  ...waits,
  ...people,
  ...policy,
  ...deliveries,
  ...storage,
  ...floods,
  ...STATE_SCENARIOS,
};
