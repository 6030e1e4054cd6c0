export { fromAiSdk, type AiSdkModel, type AiSdkOptions } from './ai-sdk/client.js';
export { anthropic, type AnthropicOptions } from './anthropic/client.js';
export { google, type GoogleOptions } from './google/client.js';
export { openaiCompatible, type OpenAICompatibleOptions } from './openai-compatible/client.js';
export { openai, type OpenAIOptions } from './openai/client.js';
export type { TimeLimits } from './pipeline/time-limits.js';
