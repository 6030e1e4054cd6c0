export { acpAgent } from './acp-agent.js';
export type { AcpAgentOptions } from './acp-agent.js';
export type { AgentRequest } from './harness.js';
export { claudeCode } from './presets/claude-code.js';
export { codex } from './presets/codex.js';
export { geminiCli } from './presets/gemini-cli.js';
export type { PresetOptions } from './presets/preset.js';
export type { Harness } from '../definition/loop/harness.js';
