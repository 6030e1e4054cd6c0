export { crashTest, type CrashCase, type CrashTestOptions } from './crash-test.js';
export { createTestEnvironment, type TestEnvironment, type TestEnvironmentOptions } from './environment.js';
export { CrashTestError, type CrashReport } from './report.js';
export { scriptedClient, type ScriptedTurn } from './scripted-client.js';
export { fileStoreSuite, type FileStoreCase } from './file-store-suite.js';
