/**
 * An assistant that reads a folder through the MCP filesystem server, hands research to a delegate that can only read,
 * and asks before it writes. It needs the package @modelcontextprotocol/server-filesystem.
 *
 *   AGENT_MODEL=anthropic/<model id> REPOSITORY=../my-project npx longloop chat examples/repository-assistant.ts
 *
 * `openai` and `google` work in the same way, each with its usual key variable. Any other provider is a Chat Completions
 * server at AGENT_BASE_URL, with AGENT_API_KEY if it wants one. REPOSITORY is the working directory by default. The model
 * can read every file in it, so keep secrets elsewhere.
 */
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { defineLoop, type InferenceClient } from 'longloop';
import { mcpServer } from 'longloop/mcp';
import { anthropic, google, openai, openaiCompatible } from 'longloop/providers';

const { env } = process;
const repository = resolve(env.REPOSITORY ?? '.');

function clientFor(provider: string): InferenceClient {
  if (provider === 'anthropic') return anthropic();
  if (provider === 'openai') return openai();
  if (provider === 'google') return google();
  if (env.AGENT_BASE_URL) return openaiCompatible({ baseURL: env.AGENT_BASE_URL, apiKey: env.AGENT_API_KEY });
  throw new Error(`Set AGENT_BASE_URL to the endpoint of "${provider}", such as http://localhost:11434/v1.`);
}

const [, provider, name] = /^(.+?)\/(.+)$/.exec(env.AGENT_MODEL ?? '') ?? [];
if (!provider || !name) throw new Error('Set AGENT_MODEL to <provider>/<model id>.');

// The server gets no environment, so no API key, and refuses any path outside the folder.
const files = mcpServer({
  name: 'files',
  command: process.execPath,
  args: [createRequire(import.meta.url).resolve('@modelcontextprotocol/server-filesystem/dist/index.js'), repository],
  stderr: 'ignore',
});
const reading = files.tools({
  allow: ['list_directory', 'search_files', 'read_text_file'],
  defaults: { idempotent: true, timeout: '1 min' },
});
const writing = files.tools({ allow: ['write_file', 'edit_file', 'create_directory'], defaults: { approval: true } });

const shared = {
  client: clientFor(provider),
  model: { provider, name },
  // The path is a fact and not policy: in the briefing, it can move without blocking any session.
  briefing: () => `The repository is at ${repository}.`,
};

const researcher = defineLoop({
  ...shared,
  name: 'researcher',
  description: 'Reads the repository to answer one question, and reports with file paths. It cannot change anything.',
  system: 'Answer the question from the files of the repository. Name the files that you rely on, and be brief.',
  tools: [reading],
  limits: { steps: 30 },
});

export default defineLoop({
  ...shared,
  name: 'repository-assistant',
  system:
    'You help with a code repository. Hand questions that take much reading to the researcher, several at once if ' +
    'they are independent. Read a file before you change it. A person approves each change, so keep changes small.',
  tools: [reading, writing],
  delegates: [researcher],
});
