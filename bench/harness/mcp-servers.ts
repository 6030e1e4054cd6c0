import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { mcpServer } from '../../src/mcp/index.js';
import type { ToolDescription } from '../../src/messages/inference.js';
import type { Lab } from './lab.js';

const FOLDER = resolve(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'longloop', 'mcp-servers');
const REFERENCE = '@modelcontextprotocol/server';

/** Each one's package and command, by the prefix of its tools. */
export const SERVERS = {
  files: [`${REFERENCE}-filesystem@2026.8.31`, 'mcp-server-filesystem', FOLDER],
  github: [`${REFERENCE}-github@2025.4.8`, 'mcp-server-github'],
  gitlab: [`${REFERENCE}-gitlab@2025.4.25`, 'mcp-server-gitlab'],
  google: [`${REFERENCE}-google-maps@0.6.2`, 'mcp-server-google-maps'],
  graph: [`${REFERENCE}-memory@2026.8.31`, 'mcp-server-memory'],
  chat: [`${REFERENCE}-slack@2025.4.25`, 'mcp-server-slack'],
  notion: ['@notionhq/notion-mcp-server@2.5.2', 'notion-mcp-server'],
  playwright: ['@playwright/mcp@0.0.83', 'playwright-mcp'],
} as const;

/** Some do not start without these. No tool is called, so none is used. */
const SETTINGS = ['GITLAB_PERSONAL_ACCESS_TOKEN', 'GOOGLE_MAPS_API_KEY', 'SLACK_BOT_TOKEN', 'SLACK_TEAM_ID'];

const commandPath = (command: string): string => join(FOLDER, 'node_modules', '.bin', command);

async function install(): Promise<void> {
  const servers = Object.values(SERVERS);
  if (servers.every(([, command]) => existsSync(commandPath(command)))) return;
  console.error(`Installing MCP servers in ${FOLDER}. This happens once.`);
  const packages = servers.map(([name]) => name);
  await promisify(execFile)('npm', ['install', '--prefix', FOLDER, '--save-exact', '--ignore-scripts', ...packages]);
}

/** Starts each server, and gives the tools that a loop would take from them. */
export async function realTools(lab: Lab): Promise<Map<string, ToolDescription>> {
  await install();
  const env = Object.fromEntries(SETTINGS.map((name) => [name, 'unused']));
  const tools = new Map<string, ToolDescription>();
  for (const [name, [, command, ...args]] of Object.entries(SERVERS)) {
    const launch = { command: lab.options.node, args: [commandPath(command), ...args], env };
    const server = mcpServer({ name, ...launch, stderr: 'ignore', connectTimeout: '2 min' });
    const lease = server.tools({ prefix: `${name}_` }).lease();
    const listed = await lease.list('refuse').finally(() => lease.release());
    for (const { name, description, inputSchema } of listed) tools.set(name, { name, description, inputSchema });
  }
  return tools;
}
