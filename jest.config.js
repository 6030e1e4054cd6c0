const common = {
  roots: ['<rootDir>/test'],
  testEnvironment: './test/support/environment.js',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2023' } }] },
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
};

const withServer = {
  ...common,
  globalSetup: './test/support/global-setup.js',
  globalTeardown: './test/support/global-teardown.js',
};

/** The folders of `test` whose tests use no Temporal server. */
const UNIT = ['definition', 'mcp', 'messages', 'providers', 'rules'];

const testsIn = (folder) => `<rootDir>/test/${folder}/**/*.test.ts`;

export default {
  projects: [
    { ...common, displayName: 'unit', testMatch: UNIT.map(testsIn) },
    {
      ...withServer,
      displayName: 'server',
      testMatch: ['**/*.test.ts'],
      testPathIgnorePatterns: [
        `<rootDir>/test/(${[...UNIT, 'slow', 'browser', 'agents'].join('|')})/`,
        '[.]slow[.]test[.]ts$',
      ],
    },
    // Kills, freezes, floods and soaks, and the files of other folders whose tests take seconds each. `npm test` leaves out
    // this project and those below.
    { ...withServer, displayName: 'slow', testMatch: [testsIn('slow'), '**/*.slow.test.ts'] },
    // The console in Chromium, which must be installed.
    { ...withServer, displayName: 'browser', testMatch: [testsIn('browser')] },
    // The real coding agents, which the tests install in the user's cache. Each takes minutes.
    { ...withServer, displayName: 'agents', testMatch: [testsIn('agents')] },
  ],
  // One more than the two cores that the suite is sized for, since many tests wait on timeouts.
  maxWorkers: 3,
  // Jest never frees the ES modules of a test file, and collecting a large heap slows every later test.
  workerIdleMemoryLimit: '700MB',
  testTimeout: 120_000,
};
