export {
  decodeMessage,
  decodeTurn,
  decodeTurnReplay,
  messageToJson,
  turnReplayToJson,
  turnToJson,
} from './messages/codecs.js';
export { providerName, toolCall, toolResult } from './messages/values.js';
export type { Part } from './files/attachments.js';
export type { SweepOptions, Swept } from './operations/deletion/file-sweep.js';
export type {
  AssistantTurn,
  Attachment,
  Content,
  Json,
  Message,
  Progress,
  Provider,
  ToolCall,
  Usage,
} from './messages/values.js';
export type { Memory, MemoryEntry } from './messages/memory.js';
export { InferenceError } from './messages/inference.js';
export type {
  Citation,
  ContextMessage,
  InferenceClient,
  InferenceOptions,
  InferenceRequest,
  InferenceResult,
  Model,
  RequestLimits,
} from './messages/inference.js';

export { defineLoop } from './definition/loop/define-loop.js';
export type { BoundLoop, Loop } from './definition/loop/loop.js';
export {
  defineTool,
  UnknownOutcomeError,
  type Binding,
  type Tool,
  type ToolRunOptions,
} from './definition/tools/tool.js';
export { defineCheck, type Check } from './definition/policy/check.js';
export { defineToolFactory, type ToolFactory } from './definition/tools/tool-factory.js';
export { toolContent } from './definition/tools/tool-content.js';
export { waitFor, type Wake } from './definition/tools/wait.js';
export { defineRuntimeCatalog, type RuntimeCatalog } from './definition/runtimes/runtime-catalog.js';
export { runtimeIdentityDigest } from './definition/runtimes/runtime-identity.js';

export { SessionClient } from './client/session-client.js';
export type {
  AdoptAllOptions,
  AdoptAllResult,
  ResumeAllOptions,
  ResumeAllResult,
  SessionClientOptions,
} from './client/session-client.js';
export type {
  Answer,
  Decision,
  SendOptions,
  Session,
  SessionOptions,
  Settlement,
  WaitOptions,
} from './client/session.js';
export type { Notification } from './client/write/notifying.js';
export type { Deletion } from './operations/deletion/deletion.js';
export type { NotErased } from './operations/erasure/elsewhere.js';
export type { Erased, Erasure } from './operations/erasure/erasing.js';
export type { RehearseOptions } from './operations/rehearsal/options.js';
export type { ListOptions, SessionSummary } from './client/read/listing.js';
export type { Plan, PlanOptions } from './operations/plan/plan.js';
export type { Rehearsal } from './operations/rehearsal/report.js';
export type { ResultAfterClose } from './client/read/kept-results.js';
export type { WorkspaceAt } from './client/read/workspace.js';
export type { Parts } from './client/write/attaching.js';
export type { WatchEvent } from './client/read/watch.js';
export type { Attribution, Pending, Reply } from './session/log/entries.js';
export type { LogEntry } from './session/log/log-entry.js';
export type { Change, RuntimeChoice } from './session/state/pin.js';
export type { TextChange } from './session/log/policy-texts.js';
export type { Status } from './client/read/status.js';
export { DriftError, LongloopError } from './session/errors.js';
