export { bubblewrap } from './sandboxes/bubblewrap.js';
export type { BubblewrapOptions } from './sandboxes/bubblewrap.js';
export { unconfined } from './sandboxes/unconfined.js';
export { virtualShell } from './sandboxes/virtual-shell.js';
export { workspaceTools } from './tools/index.js';
export type { WorkspaceToolsOptions } from './tools/index.js';
export { sandboxConformance } from './conformance.js';
export type {
  ExecOptions,
  ExecResult,
  FileInfo,
  Sandbox,
  SandboxCommand,
  SandboxProcess,
  Workspace,
  WorkspaceOptions,
} from '../definition/loop/workspace.js';
export type { FileChange } from './snapshots/diff.js';
export type { WorkspaceTree } from './tree.js';
