import { AsyncLocalStorage } from 'node:async_hooks';
import vm from 'node:vm';
import { TestEnvironment } from 'jest-environment-node';
import runtime from 'jest-runtime';

// Jest refuses an `import()` from the moment that a test ends, although concurrent tests and their workers still run.
(runtime.default ?? runtime).prototype.leaveTestCode = () => {};

// Each test file loads libraries that make stores of their own. Until a store is disabled, it slows every promise of the
// process and keeps its file's modules in memory.
const stores = new Set();
const { run } = AsyncLocalStorage.prototype;
AsyncLocalStorage.prototype.run = function (...args) {
  stores.add(this);
  return run.apply(this, args);
};

/** Outlives a test file: see workflow-threads.ts. */
const idleWorkflowThreads = [];

/**
 * Jest's environment for Node, with an ordinary global object. Jest's own is a proxy behind an interceptor, which makes
 * every use of a global such as `Object` or `Math` slow.
 */
export default class Environment extends TestEnvironment {
  constructor(config, context) {
    const { createContext } = vm;
    vm.createContext = () => createContext(vm.constants.DONT_CONTEXTIFY);
    try {
      super(config, context);
    } finally {
      vm.createContext = createContext;
    }
    this.global.idleWorkflowThreads = idleWorkflowThreads;
  }

  async teardown() {
    for (const store of stores) store.disable();
    stores.clear();
    await super.teardown();
  }
}
