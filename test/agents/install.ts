import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';

const AGENTS = {
  geminiCli: { spec: '@google/gemini-cli@0.72.0', bin: 'gemini' },
  claudeCode: { spec: '@agentclientprotocol/claude-agent-acp@0.117.1', bin: 'claude-agent-acp' },
  codex: { spec: '@agentclientprotocol/codex-acp@2.13.0', bin: 'codex-acp' },
};
export type Preset = keyof typeof AGENTS;

/** Installs a real agent in the user's cache, unless it is there, and gives its program. */
export async function installAgent(preset: Preset): Promise<string> {
  const { spec, bin } = AGENTS[preset];
  const cache = process.env.XDG_CACHE_HOME || join(homedir(), '.cache');
  const prefix = resolve(cache, 'longloop', 'agents', spec.replace(/.*\//, ''));
  if (!existsSync(prefix)) {
    await mkdir(dirname(prefix), { recursive: true });
    const unfinished = await mkdtemp(`${prefix}-`);
    const flags = ['--prefix', unfinished, '--ignore-scripts', '--no-audit', '--no-fund', '--no-update-notifier'];
    await promisify(execFile)('npm', ['install', ...flags, spec], { cwd: unfinished });
    await rename(unfinished, prefix);
  }
  return join(prefix, 'node_modules', '.bin', bin);
}
