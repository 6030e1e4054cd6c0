export { mcpServer } from './server.js';
export type { McpServer } from './server.js';
export type { McpServerOptions, McpToolsOptions } from './options.js';
